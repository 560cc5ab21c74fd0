#!/usr/bin/env bats
# cs-print's fields and options, for decoded streams.

load helpers
load listing

@test "a branch has perf's default fields" {
	traced "time 5000123456 step=0; $CALL"
	same "$(list | sed -n 2p)" \
		"prog 100 [000] 5.000123: 1 branches: 1004 main+0x4 ($PROG) => 1014 work+0x0 ($PROG)"
	same "$(list --itrace=i3 --ns | head -n 1)" \
		"prog 100 [000] 5.000123456: 3 instructions: 1014 work+0x0 ($PROG)"
}

@test "branches and instructions come in the order that they ran" {
	traced 'start main; atoms EE'
	same "$(list --itrace=bi1 -F ip,addr | xargs -d '\n' printf '%s, ')" \
		'0 => 1000, 0 1000, 0 1004, 1004 => 1014, 0 1014, 0 1018, 1018 => 0, '
}

@test "the default leaves out times and names that the stream does not have" {
	record 'start main; atoms EE' 'recording per-thread no-time no-timestamps no-context'
	decode perf.data >run.cs
	same "$(list | sed -n 2p)" "prog 100 [000] 1 branches: 1004 ($PROG) => 1014 ($PROG)"
}

@test "each field can be shown alone, and their order is fixed" {
	traced "fork pid=100 tid=107; comm worker pid=100 tid=107; select cpu=3 pid=100 tid=107
		time 5000000000 step=0; $CALL" 'cpu 3'
	all=
	while read -r field value; do
		same "$(list -F "$field" | sed -n 2p)" "$value"
		all=$field,$all
	done <<-EOF
		comm worker
		pid 100
		tid 107
		cpu [003]
		time 5.000000:
		traceid 16
		period 1
		event branches:
		flags call
		ip 1004
		sym main
		dso ($PROG)
		addr => 1014
		insn insn: 04 00 00 94
		disasm bl #0x1014
	EOF
	same "$(list -F "${all}symoff" | sed -n 2p)" "worker 100/107 [003] 5.000000: 16 1 branches: call \
1004 main+0x4 ($PROG) => 1014 work+0x0 ($PROG) insn: 04 00 00 94 bl #0x1014"
}

@test "+ and - change the default fields, and a plain list replaces them" {
	traced "$CALL"
	same "$(list -F -time,-dso,-symoff,-event -F +flags,+pid | sed -n 2p)" \
		'prog 100/100 [000] 1 call 1004 main => 1014 work'
	same "$(list -F comm -F hw:ip --fields=+tid | sed -n 2p)" '100 1004'
}

@test "a thread has the name of the moment, or its TID" {
	traced "$CALL; comm renamed; $CALL; select pid=555; mmap $PROG; $CALL"
	same "$(list -F comm | uniq)" $'prog\nrenamed\n:555'
}

@test "a range ends at every branch, taken or not, and at an exception" {
	traced "$CALL"
	expect "$(list --ranges)" <<-EOF
		10 1000 1008 2
		10 1014 101c 2
		10 101c 1028 3
		10 1008 100c 1
	EOF
	same "$(list --ranges -F count,sym,symoff,tid | sed -n 3p)" '100 work+0x8 3'
}

@test "JSON has a member for each field, and null for what is not known" {
	traced 'time 5000000001 step=0; start main; timestamp; atoms EEE; address 0x9000; atoms E'
	same "$(cs-print --json run.cs | sed -n 2p | jq -c .)" "$(jq -c . <<-EOF
		{ "type": "branch", "comm": "prog", "pid": 100, "tid": 100, "cpu": 0, "time": 5000000001,
		  "period": 1, "event": "branches", "flags": "call", "indirect": false,
		  "ip": "0x1004", "sym": "main", "symoff": "0x4", "dso": "$PROG",
		  "addr": "0x1014", "addr_sym": "work", "addr_symoff": "0x0", "addr_dso": "$PROG" }
	EOF
	)"
	expect "$(cs-print --json -F addr,sym,dso run.cs | tail -n 2)" <<-EOF
		{"type":"branch","sym":"work","dso":"$PROG","addr":"0x9000","addr_sym":null,"addr_dso":null}
		{"type":"gap","pid":100,"tid":100,"cpu":0,"time":5000000001,"ip":"0x9000","reason":"unreadable"}
	EOF
	same "$(cs-print --json --itrace=i5l -F brstack,insn,disasm run.cs | head -n 1 | jq -c '[.[]]')" \
		'["instruction",[{"from":"0x1018","to":"0x1024"},{"from":"0x1004","to":"0x1014"}],"c0035fd6","ret"]'
	same "$(cs-print --json --ranges run.cs | head -n 1)" \
		'{"type":"range","traceid":"0x10","ip":"0x1000","end":"0x1008","count":2}'
}

@test "srcline gives file and line, directories and inlined calls" {
	mkdir source
	cat >source/small.c <<-'EOF'
		static inline __attribute__((always_inline)) void inner(void) {
			__asm__ volatile("here: nop");
		}
		void _start(void) {
			inner();
			__asm__ volatile("there: b there");
		}
	EOF
	aarch64-linux-gnu-gcc -O2 -g -nostdlib -static -o small "$PWD/source/small.c"
	rec-text >perf.data <<<"mmap small; mmap $PROG; start here; atoms E; on hop; atoms E"
	decode perf.data | cs-symbolize --lines >run.cs
	lines() { list --itrace=i1 -F srcline "$@" | grep .; }
	same "$(lines)" $'small.c:2\nsmall.c:6\n??:0'
	same "$(lines --full-source-path | head -n 1)" "$PWD/source/small.c:2"
	same "$(lines --inline | head -n 3)" $'small.c:2 inner (inlined)\nsmall.c:5\nsmall.c:6'
	expect "$(lines --inline --json | jq -c '[.srcline, (.frames[] | .function, .line)]')" <<-EOF
		["small.c:2","inner",2,"_start",5]
		["small.c:6","_start",6]
		[null]
	EOF
}

@test "A64 is disassembled, and an encoding that is no instruction is shown as it is" {
	assemble odd -Wl,-Ttext=0x1000 <<<'.globl _start; _start: add x0, x1, 2; .inst 0xffffffff; b _start'
	rec-text >perf.data <<<'mmap odd; start _start; atoms E'
	decode perf.data >run.cs
	expect "$(list --itrace=i1 -F insn,disasm)" <<-EOF
		insn: 20 08 00 91 add x0, x1, #2
		insn: ff ff ff ff .inst 0xffffffff
		insn: fe ff ff 17 b #0x1000
	EOF
}

@test "A32 and T32 are disassembled, with the conditions of an IT block" {
	needs arm-linux-gnueabihf-gcc
	cat >source <<-'EOF'
		add r0, r1, #2
		blx #0x1008
		adds r0, #1
		add.w r0, r1, #0x100
		itet gt
		addgt r0, #1
		movle r1, r2
		bxgt lr
		adds r0, #1
		bx lr
	EOF
	sed 's/blx .*/blx 1f; .thumb; 1:/; 1s/^/.syntax unified; .arm; .globl _start; _start: /' source |
		arm-linux-gnueabihf-gcc -nostdlib -static -Wl,-Ttext=0x1000 -x assembler -o mixed -
	rec-text >perf.data <<<'mmap mixed; start _start aarch32; atoms ENE'
	decode perf.data >run.cs
	same "$(list --itrace=i1 -F disasm)" "$(cat source)"
	expect "$(list --itrace=i1 -F ip,insn | sed -n '1p; 3,5p')" <<-EOF
		1000 insn: 02 00 81 e2
		1008 insn: 01 30
		100a insn: 01 f5 80 70
		100e insn: ca bf
	EOF
}

@test "mappings are listed among the samples" {
	traced "$CALL; mmap /lib/x.so addr=0x7000 size=0x2000 pgoff=0x1000 buildid=aabbccdd time=3000000000
		time 4000000000; $CALL"
	list --show-mmap-events -F comm,time,flags | grep -E 'x.so|tr strt' | tail -n 2 >lines
	expect "$(cat lines)" <<-EOF
		prog 3.000000: PERF_RECORD_MMAP2 100/100: [0x7000(0x2000) @ 0x1000 <aabbccdd>]: r-xp /lib/x.so
		prog 4.000000: tr strt
	EOF
	same "$(list --show-mmap-events --json -F pid | grep x.so)" '{"type":"map","pid":100,"start":"0x7000",'\
'"size":"0x2000","offset":"0x1000","path":"/lib/x.so","build_id":"aabbccdd"}'
}

@test "hostile names stay text, on a terminal and in JSON" {
	path=$'a\e[2J\n"\\\xff\xc2\x9bé'
	cp "$PROG" "$path"
	aarch64-linux-gnu-objcopy --redefine-sym work=$'w\e]0;x\a"' "$path"
	rec-text >perf.data <<<'comm "\x1b[31m\n\"" exec; mmap "a\x1b[2J\n\"\\\xff\xc2\x9bé"
		start 0x1014; atoms EE'
	decode perf.data | cs-symbolize >run.cs
	same "$(list -F comm,sym,dso | sed -n 2p)" \
		'\x1b[31m\x0a" w\x1b]0;x\x07" ('"$PWD"'/a\x1b[2J\x0a"\\xff\xc2\x9bé)'
	same "$(cs-print --json run.cs | sed -n 2p | jq -r '.comm, .sym, .dso')" \
		$'\e[31m\n"\nw\e]0;x\a"\n'"$PWD"$'/a\e[2J\n"\\\xef\xbf\xbd\xc2\x9bé'
	for view in --records --show-mmap-events '--itrace=i1 -F +brstack'; do
		# shellcheck disable=SC2086
		cs-print $view run.cs >>text && cs-print --json $view run.cs >>json
	done
	cs-stat run.cs >>text
	cs-stat --json run.cs >>json
	same "$(sed 's/é//g' text json | LC_ALL=C tr -d ' -~\n' | wc -c)" 0
	same "$(jq -c . json | wc -l)" "$(wc -l <json)"
}

@test "a name far longer than a line's usual parts is shown whole" {
	name=$(printf 'n%.0s' {1..40000})
	aarch64-linux-gnu-objcopy --redefine-sym spin="$name" "$PROG" long
	rec-text >perf.data <<<'mmap long; start 0x102c; repeat 20; atoms E; end'
	decode perf.data | cs-symbolize >run.cs
	same "$(list -F ip,sym,addr | sed '1d; $d' | uniq -c | squeeze)" "19 1030 $name => 102c $name"
}

@test "joined streams are listed one after the other, each with its own IDs" {
	traced 'start spin; atoms EE'
	mv run.cs first.cs
	traced "$CALL"
	same "$(cat first.cs run.cs | cs-print --ranges -F sym | squeeze | xargs)" 'spin spin main work work main'
	same "$(cs-print --ranges -F sym first.cs run.cs | squeeze | xargs)" 'spin spin main work work main'
}

@test "what is not supported is a usage error that says why" {
	while IFS='|' read -r options message; do
		# shellcheck disable=SC2086
		refused 2 "$message" cs-print $options /dev/null
	done <<-'EOF'
		--itrace=x|'x' is not supported
		--itrace=|no samples
		--itrace=l|no samples
		--itrace=il1025|from 1 to 1024
		--itrace=i99999999999999999999|too large
		-F weight|no field 'weight'
		-F ip,|no field ''
		-F +ip,sym|+ or -
		-F ip,symoff|symoff needs sym
		-F brstack|needs instruction samples
		-F end|needs --ranges
		--ranges -F addr|does not go with --ranges
		--ranges --itrace=b|takes only e
		--inline|need the field srcline
		--records --ns|none of the options for samples
		--records -v|-v is for packets
		--insn-trace=xed|raw
		--xed|unrecognized option
	EOF
}

@test "a stream of the wrong kind names the stage that is missing" {
	record "$CALL"
	cs-demux perf.data >demuxed
	cs-order demuxed >ordered
	cs-decode ordered >decoded
	cs-symbolize decoded >named
	refused 1 'put cs-demux before' cs-print perf.data
	refused 1 'put cs-order before' cs-print --itrace=b demuxed
	refused 1 'put cs-decode before' cs-print --ranges ordered
	refused 1 'put cs-symbolize before' cs-print -F ip,sym decoded
	refused 1 'put cs-symbolize --lines before' cs-print -F srcline named
	refused 1 'cannot follow cs-decode' cs-print --packets decoded
}
