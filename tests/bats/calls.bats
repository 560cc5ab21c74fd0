#!/usr/bin/env bats
# cs-calls: stacks of real programs whose source spells them out, and of spelled-out trace.

load helpers
load stacks

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	assemble_prog
	record_flow --irq 300 --slice 2000
}

RUN=$BATS_FILE_TMPDIR/run.cs

# recorded [REC-RUN OPTIONS] -- PROGRAM...: folded stacks, which must add up to the run.
recorded() {
	rec-run -o run "$@" >output
	decode run.data | cs-symbolize | cs-calls --format=folded >stacks
	same "$(total <stacks)" "$(wc -l <run.truth)"
}

# among NAMES < FOLDED: the distinct stacks that end in one of the names, with only those frames.
among() {
	sed 's/ [0-9]*$//' | awk -F ';' -v names="^($1)\$" '$NF ~ names {
		stack = ""
		for (i = 1; i <= NF; i++)
			if ($i ~ names)
				stack = stack (stack ? ";" : "") $i
		print stack
	}' | LC_ALL=C sort -u
}

# nested NAME DEPTH PREFIX: the stacks of a recursion.
nested() {
	local stack=$3 i
	for ((i = 0; i < $2; i++)); do stack+=";$1" && echo "$stack"; done
}

FLOW_NAMES='main|apply_all|fibonacci|is_even|is_odd|descend|on_signal'

flow_stacks() {
	echo main
	echo 'main;apply_all'
	nested fibonacci 12 'main;apply_all'
	printf '%s\n' 'main;apply_all;is_even' 'main;apply_all;is_odd'
	nested descend 21 main
	echo 'main;on_signal'
}

# bats test_tags=slow
@test "stacks hold through recursion, tail calls, longjmp and a signal, however it is traced" {
	for options in '--irq 50 --slice 300' '--per-thread --slice 500' '--trbe --timestamps dense' \
		'--return-stack --repeat 2 --relocate' '--exec --repeat 0'; do
		# shellcheck disable=SC2086 # the words are options
		recorded $options -- "$BATS_FILE_TMPDIR/flow" -- "$BATS_FILE_TMPDIR/flow"
		same "$(among "$FLOW_NAMES" <stacks)" "$(flow_stacks)"
		# The frames below main are the same before the longjmp and the signal as after.
		same "$(grep -o '.*;main[; ]' stacks | sed 's/.$//' | sort -u | wc -l)" 1
	done
}

@test "a dictionary that is reset again and again changes no stack" {
	cs-calls --format=folded "$RUN" >want
	decode "$BATS_FILE_TMPDIR/run.data" --max-blocks 20 | cs-symbolize | cs-calls --format=folded |
		diff want -
}

@test "stacks hold in Thumb code" {
	needs qemu-arm arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -O2 -mthumb -o thumb "$ROOT/fixtures/programs/flow.c"
	recorded -- ./thumb
	same "$(among "$FLOW_NAMES" <stacks)" "$(flow_stacks)"
}

@test "a PLT stub and the lazy resolver give way to the function" {
	cs-calls --format=folded "$RUN" >stacks
	same "$(grep -Eo ';main;(raise|gsignal)(@plt)? ' stacks | sed s/gsignal/raise/ | LC_ALL=C sort)" \
		$';main;raise \n;main;raise@plt '
	grep -q ';main;ld-linux' stacks
	run -1 grep -E '@plt;|;main;ld-linux.*;(raise|gsignal)' stacks
}

@test "a fault's handler sits on the faulting function, and can jump out" {
	recorded --step -- "$BATS_FILE_TMPDIR/flow" fault
	same "$(among 'main|store_nowhere|on_signal|exit' <stacks)" \
		$'exit\nmain\nmain;on_signal\nmain;store_nowhere\nmain;store_nowhere;on_signal'
}

# bats test_tags=slow
@test "a C++ exception unwinds to its cleanup and its handler, with symbols or without" {
	needs aarch64-linux-gnu-g++
	aarch64-linux-gnu-g++ -O2 -static-libstdc++ -o unwind "$ROOT/fixtures/programs/unwind.cc"
	names=(main catcher guarded thrower released caught compare afterwards)
	want='main
main;afterwards
main;catcher
main;catcher;caught
main;catcher;guarded
main;catcher;guarded;released
main;catcher;guarded;thrower
main;compare'
	recorded -- ./unwind
	same "$(among "$(IFS='|' && echo "${names[*]}")" <stacks)" "$want"
	grep -q ';main;catcher;caught ' stacks

	aarch64-linux-gnu-nm -C unwind | sed -En 's/^0*(.*) [Tt] ([a-z]*)(\(.*\))?$/s|bare+0x\1|\2|g/p' >rename
	aarch64-linux-gnu-strip -o bare unwind
	recorded -- ./bare
	same "$(sed -f rename stacks | among "$(IFS='|' && echo "${names[*]}")")" "$want"
}

@test "strobed trace adds up, and invents no caller" {
	recorded --strobe 150:400 --irq 500 -- "$BATS_FILE_TMPDIR/flow"
	among "$FLOW_NAMES" <stacks >seen
	grep -q 'fibonacci;fibonacci' seen
	flow_stacks >real
	while read -r stack; do grep -Eq "(^|;)$stack\$" real; done <seen
}

@test "once a pause has skipped code, a call before the next one is not taken for a caller" {
	call='on outer; atoms E; on handler; atoms E'
	same "$(folded "start _start; atoms E; $call")" $'_start 1\n_start;outer 1\n_start;outer;handler 1'
	same "$(folded "start inner; atoms N; $call")" $'handler 1\ninner 1\nouter 1'
}

@test "trace that starts deep in a stack finds the callers as it returns" {
	same "$(folded 'start inner+4; atoms E; address outer+4; atoms E; address handler; atoms E
		address outer+8; atoms E; address _start+4; atoms EEE')" \
		$'_start 2\n_start;outer 1\ninner 1\nouter 2\nouter;handler 1'
}

@test "a stack survives a pause that resumes where it stopped, and no other break" {
	kept=$'_start 1\n_start;outer 1\n_start;outer;inner 2'
	lost=$'_start 1\n_start;outer 1\n_start;outer;inner 1\ninner 1'
	same "$(folded 'start _start; atoms EEN; on inner+4; atoms E')" "$kept"
	same "$(folded 'start _start; atoms EEN; exception irq inner+4; on inner+4; atoms E')" "$kept"
	same "$(folded 'start _start; atoms EEN; on inner; atoms N')" "$lost"
	same "$(folded 'start _start; atoms EEN; overflow; start inner+4; atoms E')" "$lost"
	same "$(folded "start _start; atoms EEN; exception call inner+4; timestamp; flush
		comm other exec; mmap $PROG; start inner+4; timestamp; atoms E; timestamp")" "$lost"
}

@test "a stack survives a call into filtered or unreadable code, which may call back" {
	before='start _start; atoms EENE; address outer+4; atoms E'
	after='on outer+8; atoms E; address _start+4; atoms E'
	same "$(folded "$before; $after")" $'_start 2\n_start;outer 3\n_start;outer;inner 2'
	same "$(folded "$before; address 0x9000; atoms E; address handler; atoms E; address 0x9010
		atoms E; ${after/on/address}")" \
		$'_start 2\n_start;outer 3\n_start;outer;[unknown]+0x9000;handler 1\n_start;outer;inner 2'
}

@test "a signal returns through its restorer to a system call that is restarted" {
	same "$(folded 'start _start; atoms EEN; exception call inner+4
		on handler; atoms E; address restorer; exception call restorer+4
		on inner; atoms NE; address outer+4; atoms E')" '_start 1
_start;outer 2
_start;outer;inner 3
_start;outer;inner;handler 1
_start;outer;inner;restorer 1'
}

@test "the kernel's frames sit on what it interrupted, and follow each thread through a switch" {
	enter='exception irq inner; address vector+kernel context el=1; atoms EE'
	leave='atoms E; address vector+4+kernel; atoms E; address inner context el=0'
	same "$(folded "start _start; atoms EE; $enter
		context el=1 tid=101; atoms E; address vector+4+kernel; atoms E
		address outer context el=0 tid=101; atoms E; ${enter/el=1/el=1 tid=101}
		context el=1 tid=100; $leave; atoms N" "$AS_KERNEL" -k "$PROG")" \
		'_start 1
_start;outer 1
_start;outer;inner 1
_start;outer;inner;vector 2
_start;outer;inner;vector;serve 2
outer 1
outer;inner;vector 1
outer;inner;vector;serve 1
serve 1
vector 1'
}

@test "a trampoline that returns into the kernel's vector stays on what it interrupted" {
	for way_in in 'trampoline+kernel context el=1; atoms E' '0xfffffbfffddf6400 context el=1; atoms E'; do
		traced "start _start; atoms EE; exception irq inner; address $way_in; address vector+4+kernel
			atoms E; address inner context el=0; atoms N" "$AS_KERNEL" -k "$PROG" >run.cs
		same "$(cs-calls --format=folded run.cs | grep -v trampoline)" \
			$'_start 1\n_start;outer 1\n_start;outer;inner 1\n_start;outer;inner;vector 1'
	done
}

@test "user code has no kernel frame beneath it, though the way back to it cannot be read" {
	same "$(folded 'start _start; atoms EE; exception irq inner; address handler+kernel context el=1
		atoms E; address 0xfffffbfffddf6400; atoms E; address inner context el=0; atoms N' \
		"$AS_KERNEL" -k "$PROG")" \
		$'_start 1\n_start;outer 1\n_start;outer;inner 1\n_start;outer;inner;handler 1'
}

@test "a system call keeps its stack while it sleeps, and perf stops its trace" {
	same "$(folded 'start _start; atoms EEN; exception call inner+4
		address sleeper+kernel context el=1; atoms EEE
		on handler+kernel el=1; atoms E; address __schedule+8+kernel; atoms E
		address sleeper+4+kernel; atoms E; address inner+4 context el=0; atoms E' \
		"$AS_KERNEL" -k "$PROG")" '_start 1
_start;outer 1
_start;outer;inner 2
_start;outer;inner;sleeper 2
_start;outer;inner;sleeper;__schedule 2
_start;outer;inner;sleeper;__schedule;handler 1
_start;outer;inner;sleeper;__schedule;serve 1'
}

@test "a stack survives an instruction that the kernel emulates" {
	same "$(folded 'start _start; atoms EE; exception trap inner; on inner+4; atoms E')" \
		$'_start 1\n_start;outer 1\n_start;outer;inner 1'
}

@test "a cold part stands on its function, and gives way when it jumps back" {
	same "$(folded "$TO_REGISTER_CALL; address warm; atoms EEE; address warm.cold+4; atoms EE" |
		grep warm)" '_start;outer;warm 2
_start;outer;warm;warm.cold 2
_start;outer;warm;warm.cold;handler 1'
}

@test "--tail-calls keeps a caller until the return, and a circle of them does not pile up" {
	traced "$TO_REGISTER_CALL; address ping; atoms EEEEEENE; address outer+8; atoms E" >run.cs
	same "$(cs-calls --format=folded run.cs | grep p.ng)" $'_start;outer;ping 5\n_start;outer;pong 3'
	same "$(cs-calls --format=folded --tail-calls run.cs | grep -v inner)" \
		$'_start 1\n_start;outer 3\n_start;outer;ping 5\n_start;outer;ping;pong 3'
	cs-calls --format=folded --tail-calls "$RUN" >stacks
	grep -q ';is_even;is_odd \|;is_odd;is_even ' stacks
	run -1 grep -E '@plt;|;main;ld-linux.*;(raise|gsignal)' stacks
}

@test "--max-depth gives what ran above it to the last frame" {
	traced "$TO_REGISTER_CALL" >run.cs
	same "$(cs-calls --format=folded --max-depth=2 run.cs)" $'_start 1\n_start;outer 4'
	same "$(cs-calls --max-depth=2 run.cs | wc -l)" 2
}

@test "--inline gives each instruction the frames that addr2line does" {
	cat >inlined.c <<-'EOF'
		volatile int sink;
		static inline void leaf(int n) { sink = n; sink = sink * 3; }
		static inline void middle(int n) { sink++; leaf(n); if (n & 1) leaf(2); }
		__attribute__((noinline)) void top(void) { for (int i = 0; i < 9; i++) middle(sink + i); }
		void _start(void) { top(); __asm__ volatile("mov x0, 0; mov x8, 93; svc 0"); }
	EOF
	aarch64-linux-gnu-gcc -O2 -g -nostdlib -static -o inlined inlined.c
	rec-run -o run -- ./inlined
	decode run.data | cs-symbolize --lines | cs-calls --format=folded --inline | sed 's/^_start;//' >stacks
	grep -q '^top;middle;leaf ' stacks
	cut -d ' ' -f 2 run.truth | aarch64-linux-gnu-addr2line -afis -e inlined | awk '
		/^0x/ { if (stack) count[stack]++; stack = ""; next }
		!/:/ { stack = $1 (stack ? ";" stack : "") }
		END { count[stack]++; for (stack in count) print stack, count[stack] }' | sort | diff - <(sort stacks)
}

@test "threads that share a CPU keep their own stacks when they move to another" {
	same "$(folded 'start _start; timestamp; atoms EE; exception irq inner; timestamp
		select tid=101; on outer; timestamp; atoms E; exception irq inner; timestamp
		select cpu=1 tid=100; start inner; timestamp; atoms EEN; timestamp
		select tid=101; on inner; timestamp; atoms N; timestamp' 'cpu 0; cpu 1')" \
		$'_start 1\n_start;outer 1\n_start;outer;inner 3\nouter 1\nouter;inner 1'
}

@test "a deep recursion has every frame, and its callers outlast it" {
	traced 'start _start; atoms EENE; address outer+4; atoms E; address deep
		repeat 5000; atoms NE; end; atoms E; repeat 5000; atoms E; address deep+8; end
		atoms E; address outer+8; atoms E; address _start+4; atoms E' >run.cs
	cs-calls --format=folded run.cs >stacks
	same "$(awk -F ';' 'NF > most { most = NF } END { print most }' stacks)" 5003
	same "$(total <stacks)" 15009
	same "$(head -n 2 stacks)" $'_start 2\n_start;outer 3'
	cs-calls run.cs | grep -F ' [5002] deep' >deepest
}

@test "instructions with no path are counted, in no function" {
	traced 'start _start; atoms E; q 7 inner; atoms N' 'cpu 0 ete' >run.cs
	same "$(cs-calls --format=folded run.cs)" $'[unknown] 7\n_start 1\ninner 1'
	same "$(cs-profile run.cs | squeeze | sed -n 2p)" '7 77.78% 0 [unknown] [unknown]'
}

@test "the tree has a line for each entry, indented by its callers" {
	same "$(traced 'time 5000000000; start _start; timestamp; atoms EENE; address outer+4
		atoms E; address inner; atoms N; exception irq inner+4; on handler; timestamp; atoms E
		address restorer; exception call restorer+4' | cs-calls)" \
		'            prog     100     5.000000000: _start (already running)
            prog     100     5.000000000:   outer
            prog     100     5.000000000:     inner
            prog     100     5.000000000:     inner
            prog     100     5.000001000:       handler (signal)
            prog     100     5.000001000:       restorer (jump)'
}

@test "names stay text in every format" {
	needs jq
	aarch64-linux-gnu-objcopy --redefine-sym inner=$'a;b\n"\e[2J\xff' "$PROG" odd
	rec-text <<<'comm "x\n\x1b" exec; mmap odd; start outer; atoms EN' >perf.data
	decode perf.data | cs-symbolize >run.cs
	same "$(cs-calls --format=folded run.cs)" $'outer 1\nouter;a:b\\x0a"\\x1b[2J\\xff 1'
	same "$(cs-calls run.cs | awk 'END { print NR, $1, $NF }')" '2 x\x0a\x1b a;b\x0a"\x1b[2J\xff'
	cs-calls --format=timeline run.cs |
		jq -e 'any(.traceEvents[]; .name == "a;b\n\"\u001b[2J\ufffd")'
	cs-calls --format=backtrace run.cs >backtrace
	grep -F 'a;b\x0a"\x1b[2J\xff+0x0' backtrace
	run -1 grep $'\e' backtrace
}

@test "cs-calls names the stage that it lacks, and refuses an option that does not apply" {
	decode "$BATS_FILE_TMPDIR/run.data" >plain.cs
	run -1 cs-calls plain.cs
	[[ $output == *"put cs-symbolize before"* ]]
	cs-symbolize plain.cs >named.cs
	run -1 cs-calls --inline named.cs
	[[ $output == *"put cs-symbolize --lines before"* ]]
	for options in '--format=folded --clock=time' --weight=cycles --min-duration=1us --json --max-depth=0; do
		# shellcheck disable=SC2086 # the words are options
		run -2 cs-calls $options "$RUN"
	done
}
