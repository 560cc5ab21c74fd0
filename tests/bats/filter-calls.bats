#!/usr/bin/env bats
# cs-filter and call stacks: --call, and the callers of what is kept.

load helpers
load stacks

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	assemble_prog
	record_flow --irq 300 --slice 2000 --timestamps dense --repeat 3
	decode run.data --max-blocks 60 | cs-symbolize --lines >reset.cs
}

RUN=$BATS_FILE_TMPDIR/run.cs

# added [CS-CALLS OPTIONS] < STREAMS
added() {
	cs-calls --format=folded "$@" | LC_ALL=C sort
}

# inner runs for 2, 3 and 4 instructions; the second time, an interrupt's signal is handled in it.
three_calls() {
	local rest='address outer+4; atoms E; address ping; atoms EENE; address outer+8; atoms E
		address _start+4; atoms E'
	traced "start _start; atoms EENE; $rest; atoms EEEN; exception irq inner+4; on handler; atoms E
		address restorer; exception call restorer+4; on inner+4; atoms E; $rest; atoms EEEENE; $rest" >run.cs
}

@test "--call keeps the Nth call with all beneath it, on its callers" {
	three_calls
	same "$(cs-filter --call inner:1 run.cs | added)" '_start;outer;inner 2'
	same "$(cs-filter --call inner:2 run.cs | added)" \
		$'_start;outer;inner 3\n_start;outer;inner;handler 1\n_start;outer;inner;restorer 1'
	same "$(cs-filter --call inner:1,inner:3 run.cs | added)" '_start;outer;inner 6'
	same "$(cs-filter --call inner run.cs | added | total)" 11
	same "$(cs-filter --call pong:2 run.cs | added --tail-calls)" '_start;outer;ping;pong 1'
	same "$(cs-filter --call inner:6 run.cs run.cs | added)" '_start;outer;inner 4'
}

@test "a call that is kept whole is not marked as having a gap" {
	needs jq
	three_calls
	marked() { cs-calls --format=timeline | jq -r '[.traceEvents[] | select(.args.gap).name] | unique | join(" ")'; }
	same "$(cs-filter --call inner run.cs | marked)" '_start outer'
	same "$(cs-filter -S inner run.cs | marked)" '_start inner outer'
}

@test "what is kept has its own share of a cycle count" {
	needs jq
	traced 'start outer; atoms EENE; address outer+4; atoms E; cycles 50; address handler; atoms E' \
		'recording cycles' >run.cs
	same "$(cs-filter --call inner:1 run.cs | cs-stat --json | jq .cycles)" 30
	same "$(cs-filter -S outer run.cs | added --weight=cycles)" 'outer 20'
}

@test "what matches nothing is reported, and is no failure" {
	three_calls
	said() { cs-filter "$@" -o kept.cs run.cs 2>&1; }
	same "$(said -S inner,nosuch)" "cs-filter: no flow matches the function 'nosuch'"
	same "$(said -d libnone.so)" "cs-filter: no flow matches the binary 'libnone.so'"
	same "$(said -c other)" "cs-filter: no flow matches the thread name 'other'"
	same "$(said --call inner:4)" "cs-filter: no flow matches call 4 of 'inner', which has 3 calls"
	same "$(said --tid 7)" 'cs-filter: no flow matches the options, so nothing is kept'
	same "$(said -S inner -d prog -c prog --call outer:1 --tid 100)" ''
	run -2 cs-filter --call inner:0 run.cs
}

# bats test_tags=slow
@test "the parts of a trace have the stacks of the whole, across resets and a second filter" {
	middle=$(cs-print --ns -F time "$RUN" | awk '{ time[NR] = $1 } END { print time[int(NR / 2)] }' | tr -d :)
	cs-print --records "$BATS_FILE_TMPDIR/reset.cs" | awk '/^reset/ { reset = 1 } reset && /^step/ { n++ } END { exit !n }'
	for options in --inline --tail-calls; do
		added "$options" <"$RUN" >whole
		for stream in "$RUN" "$BATS_FILE_TMPDIR/reset.cs"; do
			{ cs-filter -C 0,1 "$stream" && cs-filter -C 2,3 "$stream"; } | added "$options" | diff whole -
			cs-filter --time "$middle," "$stream" | added "$options" | cut -d ' ' -f 1 >late
			grep -q ';main;' late
			run -1 grep -vxFf <(cut -d ' ' -f 1 whole) late
			cs-filter -d flow "$stream" | cs-filter -S fibonacci | added "$options" >kept
			grep -q ';main;.*fibonacci' kept
			run -1 grep -vxFf whole kept
		done
	done
}

@test "callers survive a filter that comes before cs-symbolize" {
	decode "$BATS_FILE_TMPDIR/run.data" | cs-filter -d flow | cs-symbolize | added | grep 'fibonacci ' >kept
	added <"$RUN" | grep 'fibonacci ' | diff - kept
}

@test "kernel code keeps the user stack that entered it" {
	traced 'start _start; atoms EE; exception irq inner; address vector+kernel context el=1; atoms EEE
		address vector+4+kernel; atoms E; address inner context el=0; atoms NE; address outer+4
		exception irq outer+4; address vector+kernel context el=1; atoms E' "$AS_KERNEL" -k "$PROG" >run.cs
	same "$(cs-filter --kernel run.cs | added)" "$(added <run.cs | grep vector)"
	same "$(cs-filter --user run.cs | added)" "$(added <run.cs | grep -v vector)"
}

@test "--last keeps the whole backtrace" {
	same "$(cs-filter --last 3 "$RUN" | cs-calls --format=backtrace)" "$(cs-calls --format=backtrace "$RUN")"
}

# bats test_tags=slow
@test "--last gives the same when its temporary file is trimmed on the way" {
	traced 'start _start; atoms EE; repeat 4000000; atoms EE; timestamp; end; atoms NE; address outer+4; atoms E' >run.cs
	same "$(cs-filter --last 1000 run.cs | added)" $'_start;outer 1\n_start;outer;inner 1000'
	TMPDIR=/nowhere run -1 --separate-stderr cs-filter --last 1 -o kept.cs run.cs
	# shellcheck disable=SC2154 # bats sets it
	[[ $stderr == *'/nowhere'* ]]
}
