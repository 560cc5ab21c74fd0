#!/usr/bin/env bats
# cs-filter: each criterion, and the gaps that it leaves.

load helpers
load listing

# Four threads run one range each, a second apart: the range's address tells which were kept.
four_threads() {
	traced 'fork pid=100 tid=101; comm helper pid=100 tid=101; fork pid=200; comm other pid=200
		fork pid=200 tid=201 ppid=200 ptid=200
		select cpu=0 pid=100; start main; time 2000000000; timestamp; atoms E; time 2000000001; timestamp
		select cpu=1 pid=100 tid=101; start work; time 3000000000; timestamp; atoms E; time 3000000001; timestamp
		select cpu=9 pid=200; start hop; time 4000000000; timestamp; atoms E; time 4000000001; timestamp
		select cpu=0 pid=200 tid=201; start spin; time 5000000000; timestamp; atoms E; time 5000000001; timestamp' \
		'cpu 0; cpu 1; cpu 9'
}

kept() {
	cs-filter "$@" run.cs | cs-print --ranges -F sym | xargs
}

branches() {
	cs-filter "$@" run.cs | cs-print -F flags,ip,addr | squeeze
}

# Without its C library, the compiler prints only the name that it was asked for.
build_flow() {
	needs qemu-aarch64
	[[ -n ${CI:-} || -e $(aarch64-linux-gnu-gcc -print-file-name=crt1.o) ]] ||
		skip 'the C library for arm64 is not installed; make setup installs it'
	aarch64-linux-gnu-gcc -O2 -o flow "$ROOT/fixtures/programs/flow.c"
}

SYSTEM_CALL='start main; atoms EEE; address 0x1008; exception call 0x100c
	address vector context el=1; atoms E; address 0x100c context el=0; atoms E'

@test "CPUs, processes, threads and names select flow" {
	four_threads
	same "$(kept)" 'main work hop spin'
	same "$(kept -C 0)" 'main spin'
	same "$(kept --cpu 1-009)" 'work hop'
	same "$(kept --pid 200)" 'hop spin'
	same "$(kept --tid 100,201)" 'main spin'
	same "$(kept -c other)" 'hop spin'
	same "$(kept --comms helper,prog)" 'main work'
}

@test "a time span includes its ends, and either may be left out" {
	four_threads
	same "$(kept --time 3,4)" 'work hop'
	same "$(kept --time 3.000000001,)" 'hop spin'
	same "$(kept --time ,2.5)" main
	same "$(kept --time '2,2 4.5,5')" 'main spin'
}

@test "flow must meet every option, by any of its values" {
	four_threads
	same "$(kept --pid 200 -C 0)" spin
	same "$(kept --tid 100 --tid 101)" 'main work'
	same "$(kept --pid 100 -C 9)" ''
	same "$(cs-filter --pid 200 run.cs | cs-filter -C 0 | cs-print --ranges -F sym | xargs)" spin
}

@test "what is kept has its own thread, CPU and time" {
	four_threads
	for options in '--tid 201' '--tid 201 --last 1' '-S spin'; do
		# shellcheck disable=SC2086
		same "$(cs-filter $options run.cs | cs-print --ranges -F comm,pid,tid,cpu,time | squeeze)" \
			'other 200/201 [000] 5.000000:'
	done
}

@test "CPUs can be removed before ordering or decoding, which is no loss" {
	four_threads
	cs-demux perf.data | cs-filter -C 0 | cs-order | cs-decode --strict >early 2>messages
	cs-demux perf.data | cs-order | cs-filter -C 0 | tee ordered | cs-decode --strict >late 2>>messages
	for stream in early late; do
		same "$(cs-print --ranges -F tid,time,ip $stream | squeeze)" \
			$'100 2.000000: 1000\n201 5.000000: 102c'
		same "$(cs-stat --json $stream | jq -c '[.sources[] | [.bytes > 0, .gaps]]')" \
			'[[true,{}],[false,{"filtered":1}],[false,{"filtered":1}]]'
	done
	same "$(cs-print --packets ordered | cut -d ' ' -f 2 | sort -u)" cpu=0
	[[ ! -s messages ]]
}

@test "binaries are named by path or file name, and user and kernel by level" {
	traced "$SYSTEM_CALL"
	for option in --user "--dsos=$PROG" --binary=prog; do
		same "$(kept "$option")" 'main work work main main'
	done
	same "$(kept --kernel)" vector
	same "$(kept -d '[kernel.kallsyms]')" vector
	same "$(kept --user --kernel)" 'main work work main vector main'
	same "$(kept -d pro)" ''
}

@test "removed flow is a gap: the branch into it keeps its target, and none crosses it" {
	traced "$SYSTEM_CALL"
	expect "$(branches --user | tail -n 3)" <<-EOF
		tr end syscall 1008 => ffff800000002000
		tr strt 0 => 100c
		tr end call (ind) 100c => 0
	EOF
	expect "$(branches -S main | head -n 3)" <<-EOF
		tr strt 0 => 1000
		tr end call 1004 => 1014
		tr strt 0 => 1008
	EOF
	same "$(cs-filter -S main run.cs | cs-stat --json | jq -c '[.instructions, .gaps, .lost_bytes, .status]')" \
		'[4,{"filtered":2},0,0]'
}

@test "a function goes by its demangled or its linkage name" {
	aarch64-linux-gnu-objcopy --redefine-sym work=_Z4workIiiEvii "$PROG" mangled
	rec-text >perf.data <<<"mmap mangled; $CALL"
	decode perf.data | cs-symbolize >run.cs
	name=$(list --ranges -F sym | sed -n 2p)
	[[ $name == *'work<int, int>'* ]]
	same "$(kept --symbols "$name,hop")" "$name $name"
	same "$(kept -S _Z4workIiiEvii)" "$name $name"
}

@test "a gap stays, unless its thread is removed" {
	traced 'start main; atoms E; overflow; start spin; atoms E'
	gaps() { cs-filter "$@" run.cs | cs-stat --json | jq .gaps.overflow; }
	same "$(gaps -S spin)" 1
	same "$(gaps --tid 7)" null
}

@test "--last keeps a thread's last branches, and what follows them" {
	traced 'start 0x1010; atoms EEEE; address work; atoms N; exception data-fault 0x1020'
	expect "$(branches --last 2)" <<-EOF
		tr strt 0 => 1014
		jcc 1018 => 1024
		return 1024 => 1014
		tr end int 1020 => 0
	EOF
	same "$(branches --last 4)" "$(branches)"
	same "$(cs-filter --last 2 run.cs | cs-stat --json | jq -c .gaps)" '{"filtered":1}'
	same "$(cs-filter --last 4 run.cs | cs-stat --json | jq -c .gaps)" '{}'
	same "$(kept -S main --last 1)" main
}

# bats test_tags=slow
@test "on real programs that migrate, each filter keeps just the instructions that meet it" {
	build_flow
	rec-run --irq 300 --slice 2000 --repeat 2 --timestamps dense -o run -- ./flow >/dev/null
	decode run.data | cs-symbolize >run.cs
	same "$(cs-filter --tid 1001 run.cs | cs-print --itrace=i1 -F tid,ip | squeeze | cksum)" \
		"$(grep '^1001 ' run.truth | cksum)"

	ranges() { cs-print --ranges -F tid,cpu,time,ip,dso,end --ns "$@" | squeeze; }
	ranges run.cs >all
	cs-filter -C 2 run.cs | ranges | cmp - <(grep -F '[002]' all)
	cs-filter -d flow run.cs | ranges | cmp - <(grep -F '/flow)' all)

	taken() { cs-print --itrace=b -F tid,cpu,flags,ip "$@" | grep "^ *$tid " | grep -E 'j[mc]|[^s]call|return' | squeeze; }
	cs-filter --last 3000 run.cs >last.cs
	for tid in 1000 1001 1002; do
		taken last.cs | cmp - <(taken run.cs | tail -n 3000)
		ranges last.cs | grep "^$tid " >end
		grep "^$tid " all | tail -n "$(wc -l <end)" | cmp - end
	done
}

# bats test_tags=slow
@test "a dictionary that is reset changes nothing that is listed, counted or kept" {
	build_flow
	rec-run --irq 300 --slice 2000 --repeat 1 --timestamps dense -o run -- ./flow >/dev/null
	decode run.data | cs-symbolize >whole.cs
	decode run.data --max-blocks 100 | cs-symbolize >reset.cs
	cs-stat --json reset.cs | jq -e ".frames.reset > 0"
	same "$(cs-stat --json reset.cs | jq .instructions)" "$(wc -l <run.truth)"
	for filter in '' '-S main' '--last 2000'; do
		for view in --itrace=b '--itrace=bi9l4 -F +flags,+brstack,+insn'; do
			# shellcheck disable=SC2086
			cmp <(cs-filter $filter whole.cs | cs-print $view) <(cs-filter $filter reset.cs | cs-print $view)
		done
	done
}

@test "joined streams are filtered one by one, and the status is passed on" {
	traced "$CALL"
	head -c -16 run.cs >cut.cs
	refused 1 'cut short' cs-filter --last 1 run.cs cut.cs
	mv refused.out both.cs
	run -1 cs-print --ranges -F count both.cs
	same "$(xargs <<<"$output")" '2 3 1 2 3 1'
}

@test "a bad value is a usage error, and a stream of the wrong kind names the missing stage" {
	for option in --cpu=3-1 --cpu= --pid=x --tid=1,,2 --time=5 --time=2,1 '--comms=a,' --last=0 --last=4294967296; do
		refused 2 'is not' cs-filter "$option" /dev/null
	done
	record 'start main; atoms E' 'recording per-thread no-time no-timestamps'
	cs-demux perf.data | cs-order | tee ordered | cs-decode >decoded
	refused 1 'put cs-decode before' cs-filter --tid 1 ordered
	refused 1 'put cs-symbolize before' cs-filter -S main decoded
	refused 1 'no times' cs-filter --time 1,2 decoded
}
