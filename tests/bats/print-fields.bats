#!/usr/bin/env bats
# cs-print's fields that follow a thread, and its lines of sideband, on trace that is spelled out.

load helpers
load listing

@test "flags tell an indirect call or jump from a direct one" {
	traced 'start main; atoms E; on 0x100c; atoms E; address hop; atoms E; address spin; atoms EE'
	same "$(list -F flags | grep -v '^tr ' | paste -sd ,)" 'call (ind),jmp (ind),jmp'
	same "$(cs-print --json run.cs | jq -r 'select(.indirect) | .ip' | xargs)" '0x100c 0x1028'
}

@test "a call trace is indented by depth, and names what returns" {
	traced "$CALL"
	same "$(cs-print --call-ret-trace -F -comm,-tid,-cpu,-time,-dso run.cs | sed 's/ *$//')" \
		"$(printf '  %-21s     %s\n' call work return work 'tr end  syscall' '[syscall]')"
	same "$(cs-print --call-trace --json run.cs | jq -c '[.depth, .callee]' | xargs)" '[1,work] [1,null]'
}

@test "a call chain is the instruction and then the return addresses" {
	traced "$CALL"
	same "$(list --itrace=i4g -F ip,sym,symoff | xargs)" '1018 work+0x4 1008 main+0x8 1008 main+0x8'
	same "$(list --itrace=i4g1 -F ip | xargs)" '1018 1008'
	same "$(cs-print --itrace=i4g --json run.cs | jq -c '[.callchain[].ip]' | xargs)" '[0x1018,0x1008] [0x1008]'
}

@test "brstackinsn lists what ran since the oldest branch, over any reset" {
	record 'start spin; atoms EEEEEEEE; on main; atoms EN; atoms E; address 0x1008; exception call 0x100c'
	for blocks in 1000 1; do
		decode perf.data --max-blocks $blocks | cs-symbolize >run.cs
		expect "$(list --itrace=i24l2 -F ip,brstackinsn | sed 's/insn:.\{12\}//; s/^0*//' | squeeze)" <<-'EOF'
			1008
			main+0x4:
			1004 # PRED
			work+0x0:
			1014
			1018
			101c
			1020
			1024 # PRED
			main+0x8:
			1008
		EOF
	done
}

@test "ipc covers the instructions that each cycle count dates" {
	traced 'start spin; atoms EE; cycles 8; atoms EEE; cycles 4; atoms EE' 'recording cycles'
	same "$(list -F ipc | grep . | paste -sd ,)" 'IPC: 0.50 (4/8),IPC: 1.50 (6/4)'
}

@test "times count from the first line or the one before" {
	traced 'time 5000000000 step=0; start spin; timestamp; atoms EE; time 5000003000 step=0; timestamp
		atoms E; time 5000007000 step=0; timestamp; atoms E; timestamp'
	list -F time,timestamp | tr -d : >absolute
	same "$(cut -d ' ' -f 2 absolute | uniq | xargs)" '5000000000 5000003000 5000007000'
	same "$(list --reltime -F time | uniq | xargs)" '0.000000: 0.000003: 0.000007:'
	same "$(list --deltatime -F time | grep -v '^0.000000' | xargs)" '0.000003: 0.000004:'
	same "$(list -F,-time)" "$(list -F -time)"
}

@test "sideband and the header are listed as perf words them, with names kept as text" {
	traced "fork pid=100 tid=101; comm \"a\\nb\" tid=101; $CALL; exit pid=100 tid=101"
	list --show-task-events -F tid | grep PERF_ >events
	grep -x '100 PERF_RECORD_COMM exec: prog:100/100' events
	grep -x '101 PERF_RECORD_FORK(100:101):(100:100)' events
	grep -Fx '101 PERF_RECORD_COMM: a\x0ab:100/101' events
	grep -x '101 PERF_RECORD_EXIT(100:101)' events
	same "$(list --show-task-events -F tid,event | grep -oE 'FORK|branches|EXIT' | uniq | xargs)" 'FORK branches EXIT'
	list --header | grep -x '# arch : aarch64'
	same "$(cs-print --header --show-task-events --json run.cs | jq -r .type | sort -u | xargs)" \
		'branch comm exit fork header'
}

@test "dsoff is the offset in the file, and insn-trace lists each instruction" {
	traced "$CALL"
	same "$(list --itrace=i8 -F ip,dsoff)" "1008 ($PROG+0x1008)"
	same "$(list --insn-trace=disasm | sed 's/.*) //' | cut -d ' ' -f 1 | xargs)" 'nop bl nop cbz nop nop ret svc'
}

@test "Cortex-M's system registers and Armv8's A32 instructions are disassembled" {
	needs arm-linux-gnueabihf-gcc
	while read -r core mode first second; do
		printf '.syntax unified\n.%s\n.globl _start\n.type _start, %%function\n_start: %s\nbx lr\n' "$mode" "$first $second" |
			arm-linux-gnueabihf-gcc -mcpu="${core,,}" -mfloat-abi=soft -nostdlib -static -x assembler -o code.elf -
		rec-text --bare=raw <<<"recording no-timestamps no-context; symbols code.elf; start _start ${mode/arm/} aarch32; atoms E" >dump
		same "$(cs-demux --raw --framing=none --core "$core" dump | cs-order | cs-decode --image code.elf |
			cs-print --itrace=i1 -F disasm | squeeze | head -n 1)" "$first $second"
	done <<-'EOF'
		Cortex-M7 thumb mrs r0, primask
		Cortex-A53 arm crc32w r0, r1, r2
	EOF
}
