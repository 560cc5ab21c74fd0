#!/usr/bin/env bats
# cs-print --packets and --records.

load helpers
load listing

packets() {
	cs-demux perf.data | cs-print --packets "$@"
}

@test "a packet's line names its CPU and trace ID, and -v adds its queue and bytes" {
	record 'select cpu=2 queue=5; sync; info; hex f7' 'cpu 2; cpu 5'
	same "$(packets | sed -n '1p; $p')" \
		'packet cpu=2 trace_id=0x14 offset=0 I_ASYNC : Alignment Synchronisation.
packet cpu=2 trace_id=0x14 offset=15 I_ATOM_F1 : Atom format 1.; E'
	same "$(packets -v | tail -n 1)" \
		'packet cpu=2 trace_id=0x14 queue=1 offset=15 bytes=f7 I_ATOM_F1 : Atom format 1.; E'
	same "$(packets -v --json | tail -n 1 | jq -c '[.[]]')" \
		'["packet",2,"0x14",1,15,"f7","I_ATOM_F1 : Atom format 1.; E"]'
}

@test "the packets' bytes are the trace, before and after ordering, however long it is" {
	text='start 0x1000; repeat 30000; address 0x123456780000+i*0x1000004 long64; timestamp; end'
	rec-text <<<"$text" >perf.data
	rec-text --bare=raw <<<"$text" | od -An -v -tx1 | tr -d ' \n' >expected
	bytes() { cs-print --packets -v | grep -o 'bytes=[0-9a-f]*' | cut -d = -f 2 | tr -d '\n'; }
	cs-demux perf.data | bytes | cmp - expected
	cs-demux perf.data | cs-order | bytes | cmp - expected
}

@test "ordered packets come in the order of time" {
	record 'time 3000000000; select cpu=0; start main; timestamp 2000000030; flush
		select cpu=1; start main; timestamp 2000000010; flush' 'cpu 0; cpu 1'
	cpus() { cs-print --packets | awk '/TIMESTAMP/ { print $2 }' | xargs; }
	same "$(cs-demux perf.data | cpus)" 'cpu=0 cpu=1'
	same "$(cs-demux perf.data | cs-order | cpus)" 'cpu=1 cpu=0'
}

@test "ETMv3 and PTM packets are listed" {
	for unit in etm3 ptm; do
		record 'hex 00 00 00 00 00 80 0c' "cpu 0 $unit"
		same "$(packets | awk '{ print $5 }' | xargs)" "$([[ $unit == ptm ]] && echo ASYNC || echo A_SYNC) TRIGGER"
	done
}

@test "lost trace has a line, and trace with no metadata a message" {
	record 'sync; flush truncated; sync; select id=0x33; hex 01 02 03 04 05 06 07 08'
	packets >lines 2>messages
	same "$(grep -v '^packet' lines)" 'gap cpu=0 trace_id=0x10 reason=truncated'
	grep '^cs-print: trace ID 0x33: skipped 8 bytes' messages
}

@test "an undecoded stream is shown as its records and packets" {
	record 'fork pid=101 time=77; sync'
	cs-demux perf.data | cs-print >lines
	same "$(sed -n '1p; $p' lines)" $'stream stages=demux\nend status=0'
	grep -x 'fork time=77 pid=101 tid=101 parent_pid=100 parent_tid=100' lines
	grep '^comm .* exec=1 name="prog"$' lines
	grep '^run source=0 .* size=12 ' lines
	grep '^packet .* I_ASYNC' lines
	same "$(cs-demux perf.data | cs-print --records)" "$(grep -v ^packet lines)"
}

@test "records show steps, contexts, times, cycle counts, events, exceptions, pauses and gaps" {
	traced 'start work; time 2000000000; timestamp; atoms N; cycles 300; trace-event 5; exception irq 0x1020
		on hop; time 2000000500; timestamp; atoms E; address 0x9000; atoms E' 'recording cycles'
	expect "$(list --records | grep -E '^(step|context|time|cycles|event|exception|pause|gap) ' |
		sed 's/ block=[0-9]*//; s/ source=0//' | grep -v '^context\|^time')" <<-EOF
		step address=0x1014 taken=false
		cycles count=300
		event bits=0x5
		step address=0x101c taken=false
		exception class=interrupt number=14 address=0x1020
		pause
		step address=0x1028 taken=true
		gap reason=unreadable address=0x9000
	EOF
	list --records >lines
	same "$(grep '^time ' lines)" $'time time=2000000000\ntime time=2000000500'
	grep -x 'context source=0 task=[0-9]* tid=100 level=0 flags=' lines
	grep '^block .* address=0x1014 .* size=8 count=2 isa=a64 kind=jump flags=conditional,has_code ' lines
	grep '^symbol .* name="work"' lines
}

@test "every record is the same in JSON as in text" {
	traced "$CALL"
	cs-demux perf.data | cs-order | cat - run.cs >both.cs
	same "$(cs-print --records --json both.cs |
		jq -r '[.type, (del(.type) | to_entries[] | "\(.key)=\(.value)")] | join(" ")')" \
		"$(cs-print --records both.cs | tr -d '"')"
}
