#!/usr/bin/env bats
# cs-annotate: against what QEMU ran, what objdump lists, and trace that is spelled out.

load helpers
load listing

# built NAME COMPILER [OPTION...]: hot.c, traced and symbolized as NAME.cs.
built() {
	needs qemu-aarch64 qemu-arm "$2"
	"$2" -O2 -g -static "${@:3}" -o "$1" "$ROOT/fixtures/programs/hot.c"
	rec-run --irq 300 --cycles -o "$1" -- "./$1" >/dev/null
	decode "$1.data" | cs-symbolize >"$1.cs"
}

# counted NAME OBJDUMP FUNCTION: each instruction that objdump lists, with how often QEMU ran it.
counted() {
	"$2" -d --disassemble="$3" "$1" | awk '/^ *[0-9a-f]+:\t/ && !/\.(word|short)/ { print $1 }' | tr -d : |
		awk 'NR == FNR { ran[$2]++; next } { print "0x" $1, ran[$1] + 0 }' "$1.truth" -
}

@test "every instruction of a function has the count that QEMU gives it, in A64 and T32" {
	built wide aarch64-linux-gnu-gcc
	built thumb arm-linux-gnueabihf-gcc -mthumb
	for function in work main; do
		same "$(cs-annotate --json -S $function wide.cs | jq -r '"\(.address) \(.count)"')" \
			"$(counted wide aarch64-linux-gnu-objdump $function)"
		same "$(cs-annotate --json -S $function thumb.cs | jq -r '"\(.address) \(.count)"')" \
			"$(counted thumb arm-linux-gnueabihf-objdump $function)"
	done
	cs-annotate -S main wide.cs | grep -E '^ +0 +0 +[0-9a-f]+  bl '
	cs-annotate wide.cs | grep -F 'hot.c:29  if (i % 10)'
	same "$(cs-annotate --json -S work wide.cs | jq -s 'map(.cycles) | add')" \
		"$(cs-profile --json --weight=cycles wide.cs | jq 'select(.function == "work") | .cycles')"
}

@test "branches have their taken share, and cycles go to the instructions before their count" {
	traced 'start work; atoms N; cycles 2; atoms E; address work; cycles 9; atoms E; cycles 4
		atoms E; address work; atoms E; cycles 3' 'recording cycles'
	expect "$(cs-annotate -S work run.cs | squeeze)" <<-EOF
		work ($PROG): 10 instructions, 18 cycles
		count taken cycles address
		3 4 1014 nop
		3 66.67% 4 1018 cbz x0, #0x1024
		1 3 101c nop
		1 3 1020 nop
		2 4 1024 ret
	EOF
}

@test "streams add up, over any reset, and a packed stream needs no file" {
	record "$CALL"
	decode perf.data --max-blocks 1 | cs-symbolize >reset.cs
	cp "$PROG" gone
	rec-text <<<"mmap $PWD/gone buildid; start work; atoms E" | cs-demux | cs-order | cs-pack >packed.cs
	rm gone
	cs-decode packed.cs | cs-symbolize >short.cs
	same "$(cs-annotate --json short.cs | jq .count | xargs)" '1 1 0 0 0'
	same "$(cs-annotate --json -S work short.cs reset.cs | jq .count | xargs)" '2 2 1 1 1'
}

@test "a gap marks the counts, and a function that never ran is an error" {
	traced 'start work; atoms N; overflow; start work; atoms E'
	cs-annotate run.cs | grep 'at least 4 instructions; the trace has gaps'
	same "$(cs-annotate --json run.cs | jq .exact | uniq)" false
	refused 1 'no function called spin ran' cs-annotate -S work -S spin run.cs
	refused 1 'no function called work ran' cs-annotate -S work --binary=other run.cs
}
