#!/usr/bin/env bats
# cs-stat: what a stream holds, and why an output is empty.

load helpers
load listing

# counted JQ-FILTER [STREAM...]: whatever the streams' status.
counted() {
	local streams=("${@:2}")
	{ cs-stat --json "${streams[@]:-run.cs}" 2>/dev/null || true; } | jq -c "$1"
}

# why [CS-DECODE OPTIONS]: what the text says of perf.data's instructions.
why() {
	{ decode perf.data "$@" >run.cs || true; } 2>/dev/null
	{ cs-stat run.cs || true; } | sed -n 's/^instructions *//p'
}

bytes_of() {
	rec-text --bare=raw <<<"symbols $PROG; $1" | wc -c
}

@test "flow is counted for each source, and in all" {
	traced "$CALL; select cpu=1; start spin; timestamp; atoms EEE; q 7 spin; atoms E" 'cpu 0; cpu 1 ete; cpu 2'
	counts='[.instructions, .pathless_instructions, .ranges, .branches, .exceptions]'
	same "$(counted "$counts")" '[23,7,8,6,1]'
	expect "$(counted ".sources[] | [.cpu, .trace_id, .protocol, $counts, (.decoded_share | numbers += 0)]")" <<-EOF
		[0,"0x10","etm4",[8,0,4,2,1],1]
		[1,"0x12","ete",[15,7,4,4,0],1]
		[2,"0x14","etm4",[0,0,0,0,0],null]
	EOF
	same "$(counted '[.status, .streams, .origin, .stages, .why_empty, .gaps, .losses]')" \
		'[0,1,"perf",["demux","order","decode","symbolize"],null,{},{}]'
}

@test "the text has the totals, the sources and the images" {
	traced "$CALL"
	size=$(bytes_of "$CALL")
	expect "$(cs-stat run.cs | squeeze | grep .)" <<-EOF
		origin perf
		stages demux, order, decode, symbolize
		times timestamps, on perf's clock
		mappings 2
		trace $size bytes, 100.0% decoded
		instructions 8
		branches 2
		exceptions 1
		pauses 1
		cpu trace ID sink protocol bytes instructions decoded gaps
		0 0x10 0 etm4 $size 8 100.0%
		image
		verified $PROG
	EOF
}

@test "cycles add up" {
	traced 'start spin; atoms E; cycles 300; atoms E; cycles 45' 'recording cycles'
	same "$(counted .cycles)" 345
}

@test "the count is what ran, with dense timestamps and with more blocks than 16 bits can name" {
	assemble wide <<<'.globl _start; _start: .rept 40008; nop; b .+4; .endr; b _start'
	rec-text >perf.data <<<'mmap wide; start _start; repeat 13336; atoms EEE; timestamp; end; atoms E'
	decode perf.data >run.cs
	same "$(counted '[.instructions, .branches]')" '[80017,40009]'
	same "$(list -F ip | sort -u | wc -l)" 40010
}

@test "the bytes of trace are the same at every stage" {
	traced "$CALL"
	cs-demux perf.data | tee demuxed | cs-order >ordered
	for stream in demuxed ordered run.cs; do
		same "$(counted .bytes $stream)" "$(bytes_of "$CALL")"
	done
	same "$(counted '[.decoded_share, .why_empty]' ordered)" \
		'[null,"the trace has not been decoded; cs-order and cs-decode do that"]'
}

@test "gaps are counted by reason, with their bytes and the share that is left" {
	text="hex 11 22 33 44 55 66 77 88 99 aa; $CALL; overflow; $CALL"
	traced "$text"
	same "$(counted '[.gaps, .gap_bytes.unsynced, .sources[0].gaps]')" \
		'[{"unsynced":1,"overflow":1},10,{"unsynced":1,"overflow":1}]'
	same "$(counted '.bytes - .lost_bytes == (.decoded_share * .bytes | round) and .decoded_share < 1')" true
	cs-stat run.cs | squeeze >text
	grep ' 1 unsynced, 1 overflow$' text
	grep '^unsynced 1 10 trace before' text
}

@test "it says whether times are on perf's clock" {
	while IFS='|' read -r setup timestamp timebase words; do
		traced "start main; $timestamp; atoms E" "$setup"
		same "$(counted .timebase)" "\"$timebase\""
		cs-stat run.cs | grep "^times .*$words"
	done <<-'EOF'
		cpu 0|timestamp|perf|timestamps, on perf's clock
		cpu 0 ts_source=0|timestamp|perf|timestamps, on perf's clock
		recording no-timestamps||aux|only one for each AUX record
		recording no-timestamps no-time per-thread||none|only an order
	EOF
}

@test "it gives the error of a fitted clock, or says that times are the trace's own" {
	traced 'itrace-start; start main; timestamp 500; atoms E; timestamp 700; flush' 'cpu 0 ts_source=0'
	same "$(counted '.clock_error_ns > 0')" true
	cs-stat run.cs | grep "^clock .*within $(counted .clock_error_ns) ns"
	cs-demux perf.data | cs-order --clock=trace >run.cs
	same "$(counted '[.timebase, .clock_error_ns]')" '["trace",null]'
	cs-stat run.cs | grep "^times .*not perf's clock"
}

@test "a missing binary is named with its build ID and the remedy" {
	record "$CALL"
	id=$(aarch64-linux-gnu-readelf -n "$PROG" | awk '/Build ID/ { print $3 }')
	mkdir empty
	[[ $(why --symfs empty) == "0: none of the trace could be decoded: $PROG (build ID $id): not found, "*'; try --symfs DIR' ]]
	same "$(counted '[.status, (.decoded_share | numbers += 0), (.images[] | .path, .status, .build_id)]')" \
		"[3,0,\"$PROG\",\"missing\",\"$id\"]"
	run -3 cs-stat run.cs
}

@test "a binary with another build ID is named, and one with none to verify is listed" {
	rec-text >perf.data <<<"mmap $PROG buildid=0123456789abcdef; $CALL"
	[[ $(why) == *"(build ID 0123456789abcdef): $PROG has another build ID"* ]]
	same "$(counted '.images[].status')" '"mismatched"'
	rec-text >perf.data <<<"mmap $PROG; $CALL"
	same "$(why)" 8
	cs-stat run.cs | grep "^unverified *$PROG: the recording lacks its build ID"
}

@test "binaries that cost the most trace come first" {
	traced "mmap /small.so addr=0x7000 size=0x1000; mmap /large.so addr=0x8000 size=0x1000
		$CALL; on 0x7000; atoms E; address 0x8000; repeat 90; atoms N; end; address spin; atoms E"
	same "$(cs-stat run.cs | sed -n '/^image/,$p' | awk 'NR > 1 { print $1, $2 }')" \
		$'missing /large.so:\nmissing /small.so:\n'"verified $PROG"
}

@test "it tells the other causes of an empty output apart" {
	while IFS='|' read -r text cause; do
		record "$text"
		answer=$(why)
		[[ $answer == "0: "*"$cause"* ]] || same "$answer" "$cause"
	done <<-'EOF'
		round|holds no instruction trace
		hex 11 22 33 44|before a buffer's first sync
		start 0x9000; atoms E|addresses that no map names
		start main; atoms E; aux; auxtrace drop|not in the recording
		select id=0x33; start main; atoms E|configuration is unknown
		select id=0x70; start main; atoms E|the losses say why
		sync; info|shows no instruction
	EOF
	traced "$CALL"
	cs-filter --tid 1 run.cs >filtered
	same "$(counted .why_empty filtered)" '"cs-filter kept nothing"'
}

@test "what perf lost is counted" {
	traced "lost 4; $CALL; lost 3"
	same "$(counted .losses)" '{"records":7}'
	cs-stat run.cs | grep '^records  *7  records that perf dropped'
}

@test "streams add up, with like sources and images merged" {
	record "$CALL"
	cs-demux perf.data | cs-order --clock=trace | cs-decode >first.cs
	traced "$CALL"
	cat first.cs run.cs >both.cs
	same "$(counted '[.streams, .instructions, .timebase, (.sources, .images | length)]' both.cs run.cs)" \
		'[3,24,"mixed",1,1]'
}

@test "shards add up to the whole, counted, listed or filtered" {
	traced 'start spin; repeat 40; repeat 200; atoms EEE; end
		timestamp; sync; info; address spin context; timestamp; atoms E; end'
	cs-demux perf.data | cs-order >ordered
	mkdir shards
	cs-split --size 2K -o shards ordered >/dev/null
	for shard in shards/*; do cs-decode "$shard"; done >joined.cs
	(($(counted .streams joined.cs) > 2))
	same "$(counted '[.instructions, .branches, .bytes, .gaps]' joined.cs)" \
		"[48080,24040,$(counted .bytes ordered),{}]"
	same "$(cs-print -F flags,ip,addr joined.cs | squeeze | uniq -c | squeeze)" \
		$'1 tr strt 0 => 102c\n24039 jmp 1030 => 102c\n1 tr end jmp 1030 => 0'
	cs-filter --user joined.cs >kept.cs
	same "$(counted .instructions kept.cs)" 48080
}

@test "a cut stream is reported as far as it goes, and other input still gives JSON" {
	traced "$CALL"
	head -c -16 run.cs >cut.cs
	refused 1 'cut short' cs-stat cut.cs
	grep '^status .*only a part' refused.out
	same "$(counted '[.status, .instructions]' cut.cs)" '[1,8]'
	same "$(counted '[.status, .instructions, .why_empty]' perf.data)" '[1,0,"no stream could be read"]'
}
