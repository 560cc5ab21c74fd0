#!/usr/bin/env bats
# cs-calls on Cortex-M firmware: task switches, tail chains and resets.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -nostdlib -static -Wl,-Ttext=0x100,-e,one -x assembler -o firmware - <<-'EOF'
		.syntax unified; .thumb
		.macro function name, code:vararg
		.globl \name; .type \name, %function; .thumb_func; \name: 1: \code
		.endm
		function one, bl yield		@ 100
			b.n 1b			@ 104
		function two, bl yield		@ 106
			b.n 1b			@ 10a
		function yield, nop		@ 10c
			bx lr			@ 10e
		function systick, bx lr		@ 110
		function pendsv, bx lr		@ 112
	EOF
}

# stacks STATEMENTS: folded. Odd addresses are Thumb, and a handler's context has level 3.
stacks() {
	rec-text --bare=raw <<<"recording no-timestamps no-context; start 0x101 aarch32 no-ids; $1" >dump
	cs-demux --raw --framing none --core Cortex-M33 dump | cs-order |
		cs-decode --image "$BATS_FILE_TMPDIR/firmware" | cs-symbolize | tee run.cs | cs-calls --format=folded
}

# handler NUMBER FROM HANDLER: an exception, up to its handler's return.
handler() {
	echo "exception $1 $2; address $3 context el=3 aarch32 no-ids; atoms E; eret"
}

# switch FROM TO
switch() {
	echo "$(handler 14 "$1" 0x113); address $2 context aarch32 no-ids"
}

@test "a task has none of another's frames beneath it, and keeps its own while it waits" {
	same "$(stacks "atoms E; $(switch 0x10f 0x107); atoms EE; address 0x10b; $(switch 0x10b 0x10f)
		atoms E; address 0x105; atoms E")" 'one 2
one;yield 2
one;yield;pendsv 1
two 1
two;pendsv 1
two;yield 2'
	same "$(cs-calls run.cs | awk '$3 ~ /^(one|two)$/ { print $1, $3 }')" $':source0 one\n:source0/task1 two'
}

@test "tasks that wait at one address are told apart by where they return" {
	wait_together="atoms E; $(switch 0x10f 0x107); atoms E; $(switch 0x10f 0x10f); atoms E"
	waited=$'one;yield 1\none;yield;pendsv 1'
	same "$(stacks "$wait_together; address 0x105; atoms E" | grep -v '^two')" $'one 2\n'"$waited"$'\nyield 1'
	same "$(cs-calls run.cs | grep -c ' one')" 1
	same "$(stacks "$wait_together; address 0x10b; atoms E" | grep -v '^two;')" $'one 1\n'"$waited"$'\ntwo 2\nyield 1'
	same "$(cs-calls run.cs | grep -c ' two')" 1
}

@test "an interrupt that is no switch leaves the task as it is" {
	same "$(stacks "atoms E; $(switch 0x10f 0x107); atoms E; $(handler 15 0x10f 0x111)
		address 0x10f context aarch32 no-ids; atoms E" | grep -v ^one)" \
		$'two 1\ntwo;yield 2\ntwo;yield;systick 1'
}

@test "handlers that tail-chain are siblings" {
	same "$(stacks "atoms E; $(handler 15 0x10f 0x111); $(switch 0xffffffff 0x10f); atoms E")" \
		$'one 1\none;yield 2\none;yield;pendsv 1\none;yield;systick 1'
}

@test "a reset leaves no frame" {
	same "$(stacks 'atoms E; exception 1 0x10d; address 0x107 context aarch32 no-ids; atoms E')" $'one 1\ntwo 1'
}
