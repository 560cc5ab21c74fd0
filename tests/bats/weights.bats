#!/usr/bin/env bats
# cs-calls: stacks weighed in cycles and time, and the flame graph.

load helpers
load stacks

setup_file() {
	assemble_prog
}

weighed() {
	traced "${@:2}" | cs-calls --format=folded --weight="$1"
}

@test "a cycle count is shared among the instructions since the one before, in whole numbers" {
	same "$(weighed cycles 'start outer; atoms EENE; cycles 41; address outer+4; atoms E; cycles 7' \
		'recording cycles')" $'outer 17\nouter;inner 31'
}

@test "each CPU's cycles go to its own instructions, though a pause comes before the count" {
	same "$(weighed cycles 'start inner; timestamp; atoms N; exception irq inner+4; timestamp
		select cpu=1 tid=101; start deep; timestamp; atoms N; cycles 5; timestamp
		select cpu=0 tid=100; on inner+4; timestamp; atoms E; cycles 90; cycles 3' \
		'recording cycles; cpu 0; cpu 1')" $'[unknown] 3\ndeep 5\ninner 90'
}

@test "time is that in which traced code ran" {
	same "$(weighed time 'start outer; time 2000001000; timestamp; atoms EEN; time 2000001300; timestamp; exception irq inner+4
		on inner+4; time 2000009000; timestamp; atoms E; address outer+4; atoms E; time 2000009050; timestamp
		address handler; atoms E')" $'outer 125\nouter;inner 225'
}

# bats test_tags=slow
@test "cycles add up to cs-stat's total, over CPUs, inlined frames and resets" {
	needs jq
	record_flow --cycles --irq 300 --slice 2000 --repeat 2
	want=$(cs-stat --json run.cs | jq .cycles)
	((want > 0))
	same "$(cs-calls --format=folded --weight=cycles run.cs | total)" "$want"
	same "$(cs-calls --format=folded --weight=cycles --inline --tail-calls run.cs | total)" "$want"
	same "$(decode run.data --max-blocks 50 | cs-symbolize | cs-calls --format=folded --weight=cycles | total)" "$want"
}

@test "a weight that the trace lacks is refused, with the option that records it" {
	traced "$TO_REGISTER_CALL" 'recording no-timestamps' >run.cs
	run -1 cs-calls --format=folded --weight=cycles run.cs
	[[ $output == *'perf record -e cs_etm/cycacc/'* ]]
	run -1 cs-calls --format=folded --weight=time run.cs
	[[ $output == *'perf record -e cs_etm/timestamp/'* ]]
}

# boxes < SVG: each one's title, left edge and width.
boxes() {
	xmllint --xpath '//*[@id="boxes"]/*' - |
		sed -E 's|^<svg x="([0-9]+)[^ ]* y="[0-9]+" width="([0-9]+).*<title>(.*)</title>.*|\3 \1 \2|'
}

@test "a flame graph has a box for each stack, as wide as its weight" {
	needs xmllint
	traced "$TO_REGISTER_CALL; address deep; atoms EE; address outer+8; atoms E; address _start+4; atoms EE" |
		cs-calls --format=flamegraph >run.svg
	same "$(boxes <run.svg)" 'all (10 instructions, 100.00%) 0 100
_start (10 instructions, 100.00%) 0 100
outer (7 instructions, 70.00%) 0 70
deep (2 instructions, 20.00%) 0 20
inner (2 instructions, 20.00%) 20 20'
}

@test "names stay text in a flame graph, which says when the trace has gaps" {
	needs xmllint
	aarch64-linux-gnu-objcopy --redefine-sym inner=$'</text><script>a&b]]>\x01\xef\xbf\xbf' "$PROG" odd
	rec-text <<<'mmap odd; start outer; atoms EN; overflow; start outer; atoms E' >perf.data
	decode perf.data 2>losses | cs-symbolize | cs-calls --format=flamegraph >run.svg
	same "$(xmllint --xpath 'count(//*[local-name()="script"])' run.svg)" 1
	[[ $(xmllint --xpath 'string(//*[@id="boxes"]/*[3]/*[3])' run.svg) == '</text><script>a&b]]>\x01'* ]]
	grep -qF 'the trace has 1 gaps' run.svg
}
