#!/usr/bin/env bats
# Which thread ran, where the trace does not say: in a PID namespace the driver traces no context
# ID, though the metadata claims one. The programs a and b lie at the same addresses.

load helpers
load flow

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
	loop a a_
	loop b b_
}

MAPS='mmap a; mmap b pid=200'
SPIN='on a_spin no-ids; timestamp; atoms E; timestamp'

# whose [CS-DECODE OPTIONS] < TEXT: each range as COMM/TID.
whose() {
	rec-text >run.data
	decode run.data "$@" 2>stderr | cs-print --ranges -F comm,tid | awk '{ print $1 "/" $2 }' | xargs
}

@test "switch and ITRACE_START records name the threads of a chunk that the AUX record gives to one" {
	for begin in 'switch in' itrace-start 'switch in other=1'; do
		same "$(ran_as <<<"$MAPS; sync; info; $begin pid=200; $SPIN; switch out pid=200
			$begin pid=100; $SPIN; switch out pid=100; $begin pid=200; $SPIN")" \
			'200:b_spin 100:a_spin 200:b_spin'
	done
}

@test "each CPU of a shared sink has its own thread" {
	same "$(ran_as <<<"cpu 0; cpu 1; $MAPS; switch in pid=200 cpu=0; switch in pid=100 cpu=1
		select cpu=0; sync; info; $SPIN; select cpu=1 queue=0; sync; info; $SPIN")" \
		'200:b_spin 100:a_spin'
}

@test "a thread keeps its user code until it enters the kernel" {
	same "$(ran_as <<<"$MAPS; sync; info; switch in pid=200; $SPIN
		switch in pid=100; timestamp; atoms E; timestamp; $SPIN")" \
		'200:b_spin 200:b_spin 100:a_spin'
}

@test "a thread that only a switch record names joins its process" {
	same "$(ran_as <<<"$MAPS; switch in pid=200 tid=201; start a_spin tid=201; atoms E")" 201:b_spin
}

@test "the maps of processes outside the container, which all have ID 0, are not used" {
	same "$(ran_as <<<"$MAPS; comm outside pid=0; mmap b pid=0; sync; info
		switch in pid=0; $SPIN; switch in pid=100; $SPIN")" 100:a_spin
	grep 'ID 0.*record from the host' stderr
}

@test "with no timestamps, a chunk that two threads shared is given to neither" {
	same "$(ran_as <<<"recording no-timestamps; $MAPS; switch in pid=200; start a_spin no-ids; atoms E
		flush; switch in pid=100; start a_spin no-ids; atoms E; switch in pid=200
		on a_spin no-ids; atoms E")" 200:b_spin
	grep 'thread that is not known' stderr
}

@test "with no timestamps, a thread that came to a CPU after its exec runs the new program there" {
	same "$(ran_as <<<'recording no-timestamps; cpu 0; cpu 1; comm a exec; mmap a; comm b exec; mmap b
		select cpu=1; switch in; start a_spin; atoms E')" 100:b_spin
}

@test "with no timestamps, a thread that may have called exec on another CPU is not guessed at" {
	same "$(ran_as <<<'recording no-timestamps; comm a exec; mmap a; mmap a pid=200; comm b exec; mmap b
		start a_spin; atoms E; select tid=200 pid=200; start a_spin; atoms E')" 200:a_spin
	grep 'either of two mappings' stderr
}

@test "kernel code with context ID 0 is the idle task's" {
	loop kernel k_ -Wl,-Ttext=0xffff800008000000
	same "$(whose --image kernel <<<'comm busy; symbols kernel
		start k_spin el=1 tid=0; atoms E; on k_spin el=1; atoms E')" 'swapper/0 busy/100'
}

@test "a kernel-only trace with no times takes the name of the program that perf starts" {
	loop kernel k_ -Wl,-Ttext=0xffff800008000000
	same "$(whose --image kernel <<<'recording per-thread no-time no-timestamps no-context
		comm perf-exec; comm a exec; mmap a; symbols kernel; start k_spin el=1; atoms E')" a/100
}

@test "after a guest, EL0 is the host's again, unless the guest was interrupted there" {
	local guest='on 0xffff800008000000 el=1; atoms E' user='address a_spin context el=0; atoms E'
	local host='recording vmid user-only; mmap a; start a_call; exception call a_again'
	same "$(ran_as <<<"$host; $guest; on a_spin; atoms E")" '100:a_call 100:a_spin'
	same "$(ran_as <<<"$host; $guest; $user; on a_spin; atoms E; on a_again; atoms E")" \
		'100:a_call 100:a_again'
}

# bats test_tags=slow
@test "real programs in a container are exact, with any sinks and with a clock that must be fitted" {
	needs qemu-aarch64
	install -D "$ROOT/fixtures/demo/bin/demo" root/bin/demo
	for options in '--sinks 1' '--sinks 4 --vmid' --trbe '--sinks 2 --unrelated-clock'; do
		# shellcheck disable=SC2086 # several options
		rec-run --container $options --repeat 3 --relocate --slice 3000 --symfs "$PWD/root" -o run \
			-- root/bin/demo </dev/null >/dev/null
		executed run.data --symfs root | cmp - run.truth
	done
}
