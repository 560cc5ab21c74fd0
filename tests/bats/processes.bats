#!/usr/bin/env bats
# Whose code a piece of trace runs. The programs a and b lie at the same addresses.

load helpers
load flow

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
	loop a a_
	loop b b_
}

# Two timestamps, so that the piece lies between the records around it.
SPIN='start a_spin; timestamp; atoms E; timestamp'

@test "exec, and a mapping that replaces another, change the code at their time" {
	for change in 'comm b exec; mmap b' 'mmap b'; do
		same "$(ran_as <<<"comm a exec; mmap a; $SPIN; $change; $SPIN")" '100:a_spin 100:b_spin'
	done
}

@test "a mapping that covers part of another leaves the rest" {
	same "$(ran_as <<<"mmap a; mmap b start=a_spin size=4 pgoff=a_spin&0xffff; $SPIN
		start a_leaf; atoms E")" '100:b_spin 100:a_leaf'
}

@test "a PID that is used again does not keep its maps" {
	same "$(ran_as <<<"mmap a; mmap b pid=50; $SPIN; exit; fork pid=100 ppid=50 ptid=50; $SPIN")" \
		'100:a_spin 100:b_spin'
}

@test "a child inherits the maps, and a thread shares them" {
	same "$(ran_as <<<"mmap a; fork pid=101; fork pid=100 tid=102; mmap b
		select pid=101 tid=101; $SPIN; select pid=100 tid=102; $SPIN")" '101:a_spin 102:b_spin'
}

@test "maps outlive the exit" {
	same "$(ran_as <<<"mmap a; exit; $SPIN")" 100:a_spin
}

@test "an exec between two timestamps takes effect at the entry point" {
	same "$(ran_as <<<'comm a exec; mmap a; timestamp; start _start; timestamp; atoms E
		on a_call; exception call a_again; comm b exec; mmap b
		on _start; atoms EE; timestamp')" '100:_start 100:a_call 100:_start 100:b_main'
}

@test "an mmap between two timestamps takes effect after the system call" {
	same "$(ran_as <<<'mmap a; start a_call; timestamp; exception call a_again; mmap b
		on a_again; atoms E; timestamp')" '100:a_call 100:b_again'
}

@test "code that either of two mappings may have held is a gap" {
	same "$(ran_as <<<'recording no-timestamps; mmap a; start a_spin; atoms E; flush
		start a_call; exception call a_again; mmap b; on a_spin; atoms E')" 100:a_spin
	grep -q 'either of two mappings' stderr
}

@test "the PID is in the VMID field under a kernel at EL2, even when both fields are traced" {
	local maps='mmap a; mmap b pid=200; start a_spin cid=100 vmid=200; atoms E'
	same "$(ran_as <<<"cpu 0 etm4 configr=0x88c1; $maps")" 200:b_spin
	same "$(ran_as <<<"cpu 0 etm4 configr=0x08c1; $maps")" 100:a_spin
}

@test "without context IDs, switch records name the thread" {
	same "$(ran_as <<<"recording no-context; mmap a; mmap b pid=200
		switch in pid=200; $SPIN; switch in pid=100; $SPIN")" '200:b_spin 100:a_spin'
}

@test "sources that run other code at one address do not share a lookup" {
	assemble b <<<'.globl _start; _start: b_long: .fill 20, 4, 0xd503201f; b b_long'
	loop kernel k_ -Wl,-Ttext=0xffff800008000000
	rec-text >run.data <<-EOF
		cpu 0; cpu 1; cpu 2; mmap a; mmap b pid=200; symbols kernel
		repeat 3
			select cpu=0 tid=100; start a_main; atoms E; timestamp
			select cpu=1 tid=200; start a_main; atoms E; timestamp
			select cpu=2 tid=100; start k_main el=1; atoms E; timestamp
		end
	EOF
	for threads in 1 3; do
		same "$(decode run.data --image kernel -j $threads | cs-print --ranges -F count | xargs)" \
			'2 20 2 2 20 2 2 20 2'
	done
}

@test "a process's code is not read for the kernel" {
	same "$(ran_as <<<'mmap a; start a_spin; atoms E; on a_spin el=1; atoms E')" 100:a_spin
	grep -q 'no map names' stderr
}

@test "a child and its parent do not see each other's later maps" {
	same "$(ran_as <<<"mmap a; fork pid=101; fork pid=102; mmap b pid=101
		mmap b start=a_leaf size=8 pgoff=a_leaf&0xffff; timestamp
		select pid=101 tid=101; $SPIN; select pid=102 tid=102; $SPIN; start a_leaf; atoms E
		select pid=100 tid=100; $SPIN; start a_leaf; atoms E")" \
		'101:b_spin 102:a_spin 102:a_leaf 100:a_spin 100:b_leaf'
}

@test "with no timestamps, what another thread maps is in doubt for the whole chunk" {
	same "$(ran_as <<<'recording no-timestamps; mmap a; fork pid=100 tid=101
		start a_spin; atoms E; flush; mmap b pid=100 tid=101; start a_spin; atoms E')" 100:a_spin
	grep -q 'either of two mappings' stderr
}

@test "sets of maps that share their nodes agree with plain arrays" {
	for seed in 1 2 3; do maps-test $seed; done
}

@test "forks share their parent's maps, which may come in ascending order" {
	needs time
	rec-text >run.data <<<"mmap a; repeat 4000; mmap /lib addr=0x7000000000+i*0x10000 size=0x1000; end
		repeat 4000; fork pid=1000+i; mmap /own pid=1000+i addr=0x6000000000 size=0x1000; end
		select pid=4999 tid=4999; $SPIN"
	cs-demux run.data | cs-order >ordered
	command time -f %M -o peak cs-decode -j 1 ordered >decoded
	same "$(cs-print --ranges -F tid decoded | xargs)" 4999
	# Copies would take 600 MiB.
	[[ -n ${CS_VARIANT:-} ]] || (($(<peak) < 64 * 1024))
}

@test "a thread other than the first that calls exec runs the new program under either ID" {
	same "$(ran_as <<<"mmap a; fork pid=100 tid=101; fork pid=100 tid=102; select tid=102; $SPIN
		exit tid=101; exit tid=100; comm b exec tid=100; mmap b tid=100; $SPIN
		select tid=100; $SPIN")" '102:a_spin 102:b_spin 100:b_spin'
}

@test "with no timestamps, a BPF program that was replaced within the chunk is not guessed at" {
	local at=0xffff800080100000
	same "$(ran_as <<<"recording no-timestamps
		ksymbol bpf_prog_1_one $at code=c0035fd6; start $at el=1; atoms E
		ksymbol bpf_prog_2_two $at code=1f2003d5c0035fd6; flush; start $at el=1; atoms E")" \
		100:bpf_prog_2_two
	grep -q 'either of two mappings' stderr
}

@test "a process that no record announced keeps its maps in every shard while it runs" {
	rec-text >run.data <<<"mmap a; exit; select tid=101
		repeat 6; time now+1000000000; start a_spin; timestamp; repeat 100; atoms EEE; end; flush; round; end"
	mkdir shards
	cs-demux run.data | cs-order | cs-split --size 100 -o shards >names
	(($(wc -l <names) > 3))
	same "$(xargs -n 1 cs-decode <names | cs-print --ranges -F tid | uniq -c | xargs)" '1800 101'
}

# bats test_tags=slow
@test "the maps of processes that have exited take bounded memory" {
	needs time
	rec-text --pipe <<<"repeat 4000; select pid=1000+i tid=1000+i; mmap a
		repeat 500 j; mmap /lib addr=0x7000000000+j*0x10000 size=0x1000; end
		$SPIN; exit; flush; round; end" | cs-demux | cs-order |
		command time -f %M -o peak cs-decode -j 1 | cs-stat --json >report
	grep -q '^{"instructions": \?4000,' report
	# All of them would take 160 MiB.
	[[ -n ${CS_VARIANT:-} ]] || (($(<peak) < 110 * 1024))
}
