#!/usr/bin/env bats
# What cs-decode makes of packets. The expected flow is read off the program in flow.bash.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load flow

# tells TEXT STORY [SETUP]
tells() {
	[[ -e prog ]] || loop prog
	same "$(story <<<"${3:-}; mmap prog; $1")" "$2"
}

@test "atoms follow calls, returns and conditional branches" {
	tells 'start main; atoms EE; address back; atoms EEE; address back; atoms N' \
		'main leaf back main leaf back <pause>'
	[[ ! -s stderr ]]
}

@test "an exception ends a range where it was taken, after a branch of either kind" {
	tells 'start back; atoms N; exception irq call; on call; exception call again' \
		'back <interrupt> <pause> call <syscall> <pause>'
	tells 'start main; atoms E; exception irq tail; on tail; atoms E; exception irq back target' \
		'main leaf <interrupt> <pause> tail <interrupt> <pause>'
}

@test "the return stack supplies the addresses that the trace leaves out" {
	tells 'start main; atoms EEEEEN' 'main leaf back main leaf back <pause>' 'recording return-stack'
}

@test "a return that finds the return stack empty is a gap up to the next address" {
	tells 'start leaf; atoms EEEE; address spin; atoms E' 'leaf <unsynced> spin <pause>' 'recording return-stack'
	tells 'start leaf; atoms E; exception irq back; address spin; atoms E' \
		'leaf <unsynced> <interrupt> spin <pause>' 'recording return-stack'
}

@test "cycle counts add the threshold, and events keep their place" {
	tells 'sync; info threshold=100; on spin; atoms E; cycles 103; trace-event 2; atoms E; cycles 9000' \
		'spin <cycles> <event> spin <cycles> <pause>' 'recording cycles'
	same "$(cs-print --records decoded | sed -n 's/^cycles.*=//p' | xargs)" '103 9000'
}

@test "an overflow is a gap, even as the last packet, and trace that is turned on again a pause" {
	tells 'start spin; atoms E; overflow; start main; atoms E; on spin; atoms E; overflow' \
		'spin <overflow> main <pause> spin <overflow>'
	grep -q '^cs-decode: 2 gaps .*overflowed$' stderr
}

@test "bytes before the first sync are a gap, but padding is not" {
	tells 'atoms EEEE; address main; start spin; atoms E' '<unsynced> spin <pause>'
	tells 'hex 707070; start spin; atoms E; ignore 9' 'spin <pause>' 'recording raw; cpu 0 ete'
}

@test "atoms between a sync and its address are placed only by a decoder that was running" {
	local sync='sync; info; atoms E; address spin context; atoms E'
	tells "start spin; atoms E; $sync" 'spin spin spin <pause>'
	tells "$sync" 'spin <pause>'
}

@test "a bad packet costs the trace up to the next sync" {
	tells 'start spin; atoms E; hex 08; atoms EE; start main; atoms E' 'spin <bad-packet> main <pause>'
}

@test "a megabyte of damage with syncs in it takes linear time" {
	loop prog
	rec-text >run.data <<<'mmap prog; repeat 30000; start spin; atoms E; hex 08; atoms E; end'
	same "$(decode run.data 2>/dev/null | cs-stat --json | jq .instructions)" 30000
}

@test "packets out of order are bad packets" {
	local after='atoms E; start main; atoms E; commit 1' unit='cpu 0 etm4 idr8=8'
	tells 'start spin; atoms E; address spin; mispredict; start main; atoms E' 'spin <bad-packet> main <pause>'
	tells "start spin; hex 0605; commit 1; $after" '<bad-packet> main <pause>' "$unit"
	tells "start spin; atoms E; exception irq spin; mispredict; commit 2; $after" '<bad-packet> main <pause>' "$unit"
}

@test "an address at the very top of memory, which OpenCSD would read wildly, is unreadable" {
	tells 'start again; atoms E; address 0xfffffffffffffffc; atoms E; start spin; atoms E' \
		'again <unreadable> spin <pause>'
}

@test "speculation is resolved before it is flow" {
	tells 'start back; atoms EE; cancel 1 mispredict; commit 1' 'back <pause>' 'cpu 0 etm4 idr8=8'
	same "$(cs-print --records decoded | grep -o 'taken=.*')" taken=false
}

@test "a Q element is a count with no path" {
	tells 'start main; q 20 spin; atoms E' '<no_path> spin <pause>' 'cpu 0 ete'
}

@test "unreadable code is a gap at each address that the trace gives" {
	tells 'start again; atoms E; address 0x7000; atoms NNE; address 0x8000; atoms E; address spin; atoms E' \
		'again <unreadable> <unreadable> spin <pause>'
	same "$(cs-print --records decoded | sed -n 's/^gap.*address=//p' | xargs)" '0x7000 0x8000'
}

@test "flow that the code cannot take is dropped up to the next address" {
	tells 'start main; atoms NEEE; address spin; atoms E' 'main <impossible> spin <pause>'
	tells 'start back; atoms N; address spin; atoms E' 'back <impossible> spin <pause>'
}

@test "data trace is a gap, and the other sources decode" {
	tells 'start main; atoms E; flush; select cpu=1; start spin; atoms E' '<no-metadata> spin <pause>' \
		'cpu 0 etm4 idr0=0x28000ebf configr=0x30847; cpu 1'
	grep -q 'CPU 0 (trace ID 0x10): it traces loads and stores' stderr
}

@test "status 3 is for trace of which nothing decoded, or any loss under --strict" {
	loop prog
	rec-text <<<'mmap prog; start spin; atoms E; overflow' | cs-demux | cs-order >lossy
	rec-text <<<'start 0x1000; atoms E' | cs-demux | cs-order >hopeless
	run -0 cs-decode -o out lossy
	run -3 cs-decode -o out --strict lossy
	run -3 --separate-stderr cs-decode -o out hopeless
	[[ $stderr == *'none of the trace was decoded'* ]]
}

@test "a branch in a Thumb IT block has the right size, taken or not" {
	needs arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -nostdlib -static -march=armv7-a -x assembler -o prog - <<-'EOF'
		.syntax unified; .thumb; .globl _start
		_start:	nop.w
			it	eq
			bxeq	lr
		rest:	nop
			b.w	_start
	EOF
	same "$(story <<<'mmap prog; start _start thumb aarch32; atoms NEE')" '_start rest _start <pause>'
	same "$(cs-print --ranges -F ip,end,count decoded | while read -r ip end count; do
		echo $((0x$end - 0x$ip))/"$count"
	done | xargs)" '8/3 6/2 8/3'
}

@test "ETMv3 and PTM, which give no exception level, run the host's process" {
	needs arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -nostdlib -static -marm -Wl,-Ttext=0x10000 -x assembler -o prog - \
		<<<'.globl _start; _start: nop; test: beq _start; spin: b spin'
	local sync='hex 000000000080' plain='etmcr=0'
	# An I-sync at 0x10000; then an atom for each instruction, of which the second fails its test.
	tells "$sync 08 01 00000100 c4 84" '_start test spin <pause>' "cpu 0 etm3 $plain"
	# An I-sync; then an N atom and an E atom.
	tells "$sync 08 00000100 01 86 84" '_start spin <pause>' "cpu 0 ptm $plain"
}
