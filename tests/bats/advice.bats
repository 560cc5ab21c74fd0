#!/usr/bin/env bats
# Each remedy that cs-stat gives is followed here, and the loss must go.

load helpers
load flow
load images

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
	needs jq
	loop a a_
	loop b b_
}

SPIN='start a_spin; timestamp; atoms E; timestamp'

# report [CS-DECODE OPTIONS]: decodes run.data with cs-order's options in $ORDER.
report() {
	# shellcheck disable=SC2086 # no option, or several
	cs-demux run.data | cs-order ${ORDER:-} | cs-decode "$@" >run.cs || (($? == 3))
	cs-stat run.cs >text || (($? == 3))
	cs-stat --json run.cs >json || (($? == 3))
}

# advises REMEDY [CS-DECODE OPTIONS]
advises() {
	report "${@:2}"
	grep -F -- "$1" text || same "$(cat text)" "$1"
}

# whole INSTRUCTIONS [CS-DECODE OPTIONS]
whole() {
	report "${@:2}"
	same "$(jq -c '[.instructions, .gaps, .losses, .causes]' json)" "[$1,{},{},[]]"
}

@test "--symfs DIR, for a program that is not at its path" {
	rec-text >run.data <<<"mmap /opt/a elf=a buildid; $SPIN"
	advises 'try --symfs DIR'
	install -D a root/opt/a
	whole 1 --symfs root
}

@test "--image FILE@ADDRESS, for code that no map names" {
	for thread in 'comm a' ''; do
		rec-text >run.data <<<"$thread; symbols a addr=0x70000; $SPIN"
		advises 'try --image FILE@ADDRESS'
		whole 1 --image a@70000
	done
}

@test "-k VMLINUX and --guestvmlinux, each only for a kernel that is missing" {
	kernel vmlinux
	rec-text >run.data <<<"symbols vmlinux; $(handled)"
	advises 'try -k VMLINUX'
	report -k vmlinux
	same "$(jq -c .gaps json)" '{}'
	rec-text >run.data <<<"recording vmid; symbols vmlinux; $(handled)"
	advises 'try --guestvmlinux FILE' -k vmlinux
	report --guestvmlinux vmlinux
	same "$(jq -c .gaps json)" '{}'
	rec-text >run.data <<<"$(kernel_map vmlinux 0); $(handled); on 0xffff000000001000 el=1; atoms E"
	report -k vmlinux
	same "$(jq -c '[.gaps, (.causes[].advice | test("VMLINUX"))]' json)" '[{"unreadable":1},false]'
}

@test "--kcore, for a kernel that patched itself" {
	kernel vmlinux
	rec-text >run.data <<<"$(kernel_map vmlinux 0); start vector el=1; timestamp; atoms NE"
	advises 'record with perf record --kcore' -k vmlinux
	assemble running -Wl,-Ttext="$(address vmlinux vector)",-e,0 <<<'cbz x0, .; b .'
	kcore_of running "0x$(address vmlinux vector)" >kcore
	whole 2 -k vmlinux --kcore kcore
	run ! grep 'build ID' text
}

@test "--buildid-mmap, to find a file that is not the one that ran" {
	assemble other <<<'.globl _start; _start: b _start'
	assemble ran <<<'.globl _start; _start: cbz x0, _start; b _start'
	install -D other root/opt/ran
	rec-text --pipe >run.data <<<'mmap /opt/ran elf=ran; start _start; atoms NE'
	advises '--buildid-mmap, to find the wrong file' --symfs root
	rec-text --pipe >run.data <<<'mmap /opt/ran elf=ran buildid; start _start; atoms NE'
	advises 'root/opt/ran has another build ID' --symfs root
	cp ran root/opt/ran
	whole 2 --symfs root
	same "$(jq -c '.images[] | [.status, .advice]' json)" '["verified",null]'
}

@test "-Wl,--build-id, for a file that has none to record" {
	loop a a_ -Wl,--build-id=none
	rec-text >run.data <<<"mmap a; $SPIN"
	advises 'link it with -Wl,--build-id'
	loop a a_
	rec-text >run.data <<<"mmap a buildid; $SPIN"
	whole 1
	same "$(jq -c '.images[].advice' json)" null
}

@test "timestamps on perf's clock, for an address that was mapped again" {
	local ran='mmap a; start a_call; timestamp; exception call a_again; timestamp; mmap b
		on a_spin; timestamp; atoms E; timestamp'
	rec-text >run.data <<<"recording no-timestamps; ${ran//timestamp/ignore}"
	advises 'record with timestamps'
	rec-text >run.data <<<"recording per-thread no-timestamps; ${ran//timestamp/ignore}"
	advises 'record without --per-thread'
	rec-text >run.data <<<"$ran"
	ORDER=--clock=trace advises "leave out cs-order's --clock=trace"
	whole 2
}

@test "timestamps, for threads that only switch records tell apart" {
	local ran='mmap a; mmap b pid=200; switch in; start a_spin no-ids; timestamp; atoms E; timestamp
		switch in pid=200; on a_spin no-ids; timestamp; atoms E; timestamp'
	rec-text >run.data <<<"recording no-timestamps; ${ran//timestamp/ignore}"
	advises 'not known; record with timestamps'
	rec-text >run.data <<<"$ran"
	whole 2
}

@test "recording from the host, for a process outside the container" {
	rec-text >run.data <<<"select pid=0 tid=0; mmap a; switch in; ${SPIN/a_spin/a_spin no-ids}"
	advises 'record from the host'
	rec-text >run.data <<<"select pid=700 tid=700; mmap a; switch in; $SPIN"
	whole 1
}

@test "larger buffers, for the map or the trace that perf had no room for" {
	rec-text >run.data <<<"comm a; lost 1; symbols a; $SPIN"
	advises "no map names; enlarge perf's buffer for records"
	rec-text >run.data <<<"comm a; mmap a; $SPIN; flush truncated; $SPIN"
	advises "enlarge perf's buffer for trace"
	rec-text >run.data <<<"comm a; mmap a; $SPIN; flush; $SPIN"
	whole 2
}

@test "a wider --window, for trace that came late" {
	rec-text >run.data <<-EOF
		cpu 0; cpu 1; mmap a time=1
		repeat 7; start a_spin; timestamp i*1000000000+2; atoms E; flush time=i*1000000000+9; round; end
		select cpu=1; start a_spin; timestamp 5; atoms E; flush time=9000000000
	EOF
	ORDER='--window 2s' advises 'widen cs-order --window'
	ORDER='--window 10s' whole 8
}

@test "the recording machine's build-ID cache, for the vdso" {
	export HOME=$PWD
	rec-text >run.data <<<"mmap [vdso] elf=a buildid; $SPIN"
	advises "try --buildid-dir DIR with the recording machine's"
	install -D a "$(by_build_id cache a)/vdso"
	whole 1 --buildid-dir cache
}

@test "--buildid-mmap and then perf buildid-cache, for a program that ran from a memfd" {
	needs perf
	export HOME=$PWD
	rec-text >run.data <<<"mmap \"/memfd:a (deleted)\" elf=a; $SPIN"
	advises 'for a program, record with perf record --buildid-mmap'
	rec-text >run.data <<<"mmap \"/memfd:a (deleted)\" elf=a buildid; $SPIN"
	advises 'perf buildid-cache -a FILE'
	timeout 60 perf buildid-cache -a a
	whole 1
}

@test "a jitdump, for code in anonymous memory" {
	local code=0x7000000000 ran='start 0x7000000000; timestamp; atoms E; timestamp'
	rec-text >run.data <<<"mmap //anon addr=$code size=0x1000; $ran"
	advises 'have the compiler write a jitdump'
	{
		little_endian 4 0x4a695444 1 40 183 0 100 0 0 0 0 # the header
		little_endian 4 0 68 0 0 100 100                  # a JIT_CODE_LOAD
		little_endian 8 $code $code 8 1
		printf 'jit\0'
		little_endian 4 0xd503201f 0xd65f03c0
	} >jit-100.dump
	rec-text >run.data <<<"mmap //anon addr=$code size=0x1000; mmap $PWD/jit-100.dump addr=0x7100000000; $ran"
	whole 2
}

@test "a file and not a pipe, for a BPF program" {
	local ran='ksymbol bpf_prog_1_one 0xffff800080100000 code=1f2003d5c0035fd6
		start 0xffff800080100000 el=1; timestamp; atoms E; timestamp'
	rec-text --pipe >run.data <<<"$ran"
	advises 'to a file and not a pipe'
	rec-text >run.data <<<"$ran"
	whole 2
}

@test "no larger buffer is advised, and not all is called decoded, where a sink repeated itself" {
	rec-text >run.data <<<"mmap a; $SPIN; flush; stale; flush; $SPIN"
	report
	same "$(jq -c '[.gaps.truncated, .losses.repeated > 0, .decoded_share < 1]' json)" '[1,true,true]'
	run ! grep enlarge text
}
