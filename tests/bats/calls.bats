#!/usr/bin/env bats
# cs-calls: stacks of real programs whose source spells them out, and of spelled-out trace.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc qemu-aarch64
	assemble prog <<-'EOF'
		.macro function name, code:vararg
		.globl "\name"; .type "\name", %function; "\name": \code
		.endm
		function _start, bl outer
			b _start
		.size _start, .-_start
		function outer, bl inner
			blr x1
			ret
		.size outer, .-outer
		function inner, cbz x0, inner
			ret
		.size inner, .-inner
		function deep, cbz x0, 1f
			bl deep
		1:	ret
		.size deep, .-deep
		function handler, ret
		.size handler, .-handler
		function restorer, svc #0
			nop
		.size restorer, .-restorer
		function vector, bl serve
			eret
		.size vector, .-vector
		function serve, isb
			ret
		.size serve, .-serve
	EOF
	aarch64-linux-gnu-gcc -O2 -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run --irq 300 --slice 2000 -o run -- ./flow >/dev/null
	decode run.data | cs-symbolize >run.cs
}

PROG=$BATS_FILE_TMPDIR/prog
RUN=$BATS_FILE_TMPDIR/run.cs
TRUTH=$BATS_FILE_TMPDIR/run.truth

# traced STATEMENTS [SETUP [CS-DECODE OPTIONS]]: the symbolized stream of prog under that trace.
traced() {
	rec-text <<<"${2:-}; comm prog exec; mmap $PROG; fork pid=100 tid=101; $1" >perf.data
	decode perf.data "${@:3}" 2>losses | cs-symbolize
}

folded() {
	traced "$@" | cs-calls --format=folded
}

# recorded [REC-RUN OPTIONS] -- PROGRAM...: folded stacks, which must add up to the run.
recorded() {
	rec-run -o run "$@" >output
	decode run.data | cs-symbolize | cs-calls --format=folded >stacks
	same "$(awk '{ sum += $NF } END { print sum }' stacks)" "$(wc -l <run.truth)"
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
		context el=1 tid=100; $leave; atoms N" "let kernel 0xffff800000000000
		mmap [kernel.kallsyms]_start kernel elf=$PROG base=kernel start=_start pgoff=_start size=4096" \
		-k "$PROG")" \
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
	same "$(awk '{ sum += $NF } END { print sum }' stacks)" 15009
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

# nests < TIMELINE: in each thread, time never decreases and every E ends the latest B. No B and E
# share a time, since speedscope would reorder them.
nests() {
	jq -r '.traceEvents[] | select(.ph == "B" or .ph == "E") | [.tid, .ph, .ts, .name] | @tsv' | awk -F '\t' '
		$3 < time[$1] || ($3 == time[$1] && $2 != phase[$1]) { bad = 1 }
		{ time[$1] = $3; phase[$1] = $2 }
		$2 == "B" { open[$1, ++depth[$1]] = $4; total++ }
		$2 == "E" { if (open[$1, depth[$1]--] != $4) bad = 1; total-- }
		END { exit bad || total || !NR }'
}

@test "a timeline nests and names its threads, even when inputs repeat or are cut" {
	needs jq
	cs-calls --format=timeline "$RUN" "$RUN" >twice.json
	nests <twice.json
	same "$(jq -r '.traceEvents[] | select(.name == "thread_name" and .tid == 1000) | .args.name' twice.json)" flow
	same "$(grep -c '"B".*"fibonacci"' twice.json)" 930
	head -c -16 "$RUN" >cut.cs
	run -1 --separate-stderr cs-calls --format=timeline cut.cs
	nests <<<"$output"
}

@test "a timeline is in microseconds, or in instructions when there are no timestamps" {
	needs jq
	events='[.traceEvents[] | select(.ph == "B" or .ph == "E") | "\(.ph) \(.name) \(.ts + 0)"] | join(", ")'
	same "$(traced 'time 2000000000 step=1500; start outer; timestamp; atoms E; timestamp; atoms NE
		address outer+4; timestamp; atoms E; timestamp' |
		cs-calls --format=timeline | jq -r "$events")" \
		'B outer 2000000, B inner 2000001.5, E inner 2000003, E outer 2000003'
	same "$(traced 'start outer; atoms EENE; address outer+4; atoms E' 'recording no-timestamps' |
		cs-calls --format=timeline | jq -r "$events")" \
		'B outer 0, B inner 0.001, E inner 0.004, E outer 0.005'
	same "$(cs-calls --format=timeline --clock=instructions "$RUN" |
		jq '.traceEvents[-1].ts * 1000 | round')" "$(wc -l <"$TRUTH")"
}

@test "names stay text in every format" {
	needs jq
	aarch64-linux-gnu-objcopy --redefine-sym inner=$'a;b\n"\e[2J\xff' "$PROG" odd
	rec-text <<<'comm "x\n\x1b" exec; mmap odd; start outer; atoms EN' >perf.data
	decode perf.data | cs-symbolize >run.cs
	same "$(cs-calls --format=folded run.cs)" $'outer 1\nouter;a:b\\x0a"\\x1b[2J\\xff 1'
	same "$(cs-calls run.cs | awk 'END { print NR, $1, $NF }')" '2 x\x0a\x1b a;b\x0a"\x1b[2J\xff'
	cs-calls --format=timeline run.cs |
		jq -e '.traceEvents[-2].name == "a;b\n\"\u001b[2J\ufffd"'
}

@test "cs-calls names the stage that it lacks, and refuses an option that does not apply" {
	decode "$BATS_FILE_TMPDIR/run.data" >plain.cs
	run -1 cs-calls plain.cs
	[[ $output == *"put cs-symbolize before"* ]]
	run -2 cs-calls --format=folded --clock=time "$RUN"
}
