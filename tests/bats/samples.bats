#!/usr/bin/env bats
# Which samples cs-print makes of flow, around exceptions, breaks and changes of thread.

load helpers
load listing

branches() {
	list -F flags,ip,addr "$@"
}

stacks() {
	list -F tid,ip,brstack "$@" | sed 's,/P/-/-/0//-,,g; s/0x//g'
}

@test "each kind of branch has its name, and one that is not taken has no line" {
	traced 'start 0x100c; atoms E; address hop; atoms E; address 0x1010; atoms EEEE; address work
		atoms NE; address spin'
	expect "$(branches)" <<-EOF
		tr strt 0 => 100c
		call (ind) 100c => 1028
		jmp (ind) 1028 => 1010
		jmp 1010 => 1000
		call 1004 => 1014
		jcc 1018 => 1024
		return 1024 => 1014
		tr end return 1024 => 0
	EOF
}

@test "c and r keep calls and returns, exceptions among them" {
	traced 'start main; atoms EEE; address 0x1008; exception call 0x100c
		address vector context el=1; atoms E; address 0x1010 context el=0; atoms E'
	expect "$(branches --itrace=c)" <<-EOF
		call 1004 => 1014
		syscall 1008 => ffff800000002000
	EOF
	expect "$(branches --itrace=r)" <<-EOF
		return 1024 => 1008
		iret ffff800000002004 => 1010
	EOF
	same "$(branches --itrace=cr | cut -d ' ' -f 1 | xargs)" 'call return syscall iret'
}

@test "an interrupt right after an untaken branch makes no false branch" {
	traced 'start work; atoms N; exception irq 0x101c; address vector context el=1
		atoms E; address 0x101c context el=0; atoms E'
	expect "$(branches)" <<-EOF
		tr strt 0 => 1014
		hw int 101c => ffff800000002000
		iret ffff800000002004 => 101c
		tr end return 1024 => 0
	EOF
}

@test "an interrupt right after a taken branch does not overwrite it" {
	traced 'start work; atoms E; exception irq 0x1024; address vector context el=1
		atoms E; address 0x1024 context el=0; atoms E
		exception irq 0x1008 target; address vector context el=1; atoms E'
	expect "$(branches)" <<-EOF
		tr strt 0 => 1014
		jcc 1018 => 1024
		hw int 1024 => ffff800000002000
		iret ffff800000002004 => 1024
		return 1024 => 1008
		hw int 1008 => ffff800000002000
		tr end iret ffff800000002004 => 0
	EOF
}

@test "system calls and faults are classified alike in ETMv4 and ETE" {
	for unit in etm4 ete; do
		traced 'start 0x1008; exception call 0x100c; address vector context el=1
			atoms E; address 0x100c context el=0; exception data-fault 0x100c
			address vector context el=1; atoms E; address 0x1010 context el=0; atoms E' "cpu 0 $unit"
		expect "$(branches)" <<-EOF
			tr strt 0 => 1008
			syscall 1008 => ffff800000002000
			sysret ffff800000002004 => 100c
			int 100c => ffff800000002000
			iret ffff800000002004 => 1010
			tr end jmp 1010 => 0
		EOF
	done
}

@test "a system call in user-only trace is a pause, which no branch crosses and no error reports" {
	traced 'start 0x1008; exception call 0x100c; on 0x100c; atoms E'
	expect "$(branches --itrace=be)" <<-EOF
		tr strt 0 => 1008
		tr end syscall 1008 => 0
		tr strt 0 => 100c
		tr end call (ind) 100c => 0
	EOF
}

@test "an overflow is a gap, which no branch crosses and e reports" {
	traced 'start work; time 2000000000; timestamp; atoms N; overflow; start hop; time 2000000000; timestamp; atoms E'
	expect "$(branches --itrace=be)" <<-EOF
		tr strt 0 => 1014
		tr end 1018 => 0
		instruction trace error type 1 time 2.000000000 cpu 0 pid 100 tid 100 ip 0 code 5: overflow
		tr strt 0 => 1028
		tr end jmp (ind) 1028 => 0
	EOF
	same "$(branches | wc -l)" 4
	same "$(branches --itrace=e | wc -l)" 1
}

@test "no branch stack crosses an overflow, lost sync or a pause" {
	for break in 'overflow; start spin' 'hex 00 77 77; start spin' 'on spin'; do
		traced "start spin; atoms EE; $break; atoms EE"
		expect "$(stacks --itrace=i2l)" <<-EOF
			100 1030
			100 1030 1030/102c
			100 1030
			100 1030 1030/102c
		EOF
	done
}

@test "unreadable code shows the addresses that the trace gives, and breaks the branch stack" {
	traced 'start 0x1010; atoms EEEE; address 0x9000; atoms E; address 0x9040; atoms E; address spin; atoms EE'
	expect "$(branches | tail -n +5)" <<-EOF
		tr end return 1024 => 9000
		tr strt tr end 0 => 9040
		tr strt 0 => 102c
		jmp 1030 => 102c
		tr end jmp 1030 => 0
	EOF
	expect "$(stacks --itrace=i2l | tail -n 3)" <<-EOF
		100 1024 1018/1024 1004/1014 1010/1000
		100 1030
		100 1030 1030/102c
	EOF
}

@test "a period is exact, whether shorter or longer than a range" {
	traced "$CALL; on 0x1010; atoms EENE"
	ran=(1000 1004 1014 1018 101c 1020 1024 1008 1010 1000 1004 1014 1018 101c 1020 1024)
	for period in 1 2 3 5 7 16 17; do
		same "$(list --itrace=i${period}i -F ip)" "$(printf '%s\n' "${ran[@]}" | awk "NR % $period == 0")"
	done
}

@test "a period takes perf's units, and is 100000 if not given" {
	traced 'start spin; repeat 4200; atoms EEEEEEEEEEEEEEEEEEEEEEEE; end'
	count() { list --itrace="$1" -F period | uniq -c | squeeze; }
	same "$(count i)" '2 100000'
	for period in i2000 i2000i i2000t i2000ns i2us; do
		same "$(count $period)" '100 2000'
	done
	same "$(count i0)" '201600 1'
}

@test "l limits the branch stack, which is 64 deep by default" {
	traced 'start main; atoms EEE; address spin; repeat 70; atoms E; end'
	same "$(stacks --itrace=i7l2 | head -n 1)" '100 1030 1024/102c 1018/1024'
	same "$(stacks --itrace=i145l | wc -w)" 66
	same "$(stacks --itrace=i145 | wc -w)" 66
	same "$(stacks --itrace=i145l1024 | wc -w)" 74
}

@test "the period and the branch stack follow a thread that is switched out and migrates" {
	traced 'fork pid=100 tid=101; fork pid=100 tid=102; start 0x1010; timestamp; atoms EE; timestamp
		context tid=101; atoms N; timestamp
		select cpu=1; start spin tid=102; timestamp; atoms E; timestamp
		context tid=100; atoms EE; timestamp' 'cpu 0; cpu 1'
	expect "$(stacks --itrace=i5l)" <<-EOF
		100 1030 1004/1014 1010/1000
	EOF
}

@test "instructions with no path break the flow, and are not sampled" {
	traced 'start work; atoms N; q 7 spin; atoms E' 'cpu 0 ete'
	same "$(list --itrace=i1 -F ip | xargs)" '1014 1018 102c 1030'
	same "$(branches | sed -n 2p)" 'tr end 1018 => 0'
}

@test "a stream that is cut still ends its flow" {
	traced 'start work; atoms N'
	head -c -16 run.cs >cut.cs
	refused 1 'cut short' cs-print -F flags,ip cut.cs
	same "$(squeeze <refused.out)" $'tr strt 0\ntr end 1018'
}
