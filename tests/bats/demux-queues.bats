#!/usr/bin/env bats
# Whose trace is whose, and where it breaks: trace IDs, sinks, AUX records and their bytes.

load helpers
load demux

@test "a sparse CPU list takes its trace IDs from HW_ID records" {
	record <<-EOF
		cpu 2; cpu 5; cpu 130
		hwid 0x1a cpu=2; hwid 0x14 cpu=5; hwid 1 cpu=130
		select cpu=130 queue=5; piece 1; select cpu=2 queue=5; piece 2; select cpu=5; piece 3
	EOF
	clean
	same "$(pieces)" "130:1 2:2 5:3"
	same "$(units cpu trace_id)" "2 0x1a,5 0x14,130 0x1"
}

@test "hundreds of CPUs on sinks that reuse trace IDs" {
	record <<-EOF
		repeat 500; cpu i; end
		repeat 500; hwid 1+i%100 sink=1+i/100 cpu=i; end
		repeat 500; select cpu=i queue=i/100*100; sync; info; timestamp 0x1000+i; end
	EOF
	clean
	same "$(pieces)" "$(for i in {0..499}; do printf '%d:%x\n' "$i" $((0x1000 + i)); done | xargs)"
}

@test "one trace ID on two sinks is two sources, per CPU and per thread" {
	for mode in '' per-thread; do
		record <<-EOF
			recording $mode; cpu 0; cpu 1; cpu 2
			hwid 5 sink=0xa cpu=0; hwid 5 sink=0xb cpu=1; hwid 6 sink=0xb cpu=2
			select cpu=0; piece 1; flush
			select cpu=1; piece 2; flush
			select cpu=1 queue=$([[ $mode ]] && echo 100 || echo 2); piece 3; flush cpu=2
		EOF
		clean
		same "$(pieces)" "0:1 1:2 1:3"
		same "$(units cpu sink trace_id)" "0 0xa 0x5,1 0xb 0x5,2 0xb 0x6"
	done
}

@test "a HW_ID record that comes a round after its bytes overrides the metadata" {
	record <<-EOF
		cpu 0; cpu 1
		select cpu=1 queue=0 id=0x10; piece 1; flush; round
		hwid 0x10 cpu=1; hwid 0x12 cpu=0; select cpu=0; piece 2
	EOF
	clean
	same "$(pieces)" "1:1 0:2"
}

@test "with no HW_ID record, the metadata's trace IDs hold" {
	for version in 0 1 2; do
		record <<-EOF
			recording version=$version; cpu 0 id=0x31; cpu 1 id=0x30
			repeat 3; select cpu=1 queue=0; piece 1; select cpu=0; piece 2; flush; round; end
		EOF
		clean
		same "$(pieces)" "1:1 0:2 1:1 0:2 1:1 0:2"
	done
}

@test "legacy trace IDs that are reserved, or the padding's, are those CPUs' all the same" {
	record <<<'recording version=0; cpu 0; cpu 48; cpu 55; cpu 56; cpu 57
		select cpu=48 queue=0; piece 1; select cpu=56 queue=0; piece 2; select cpu=55 queue=0; piece 3
		flush; select cpu=57; piece 4; flush; select cpu=56; piece 5'
	clean
	same "$(pieces)" "48:1 56:2 55:3 57:4 56:5"
	record <<<'recording version=0; cpu 0; cpu 56; itrace-start cpu=56; piece 1'
	demux 0
	says "CPU 56 the reserved trace ID 0, and none of its trace was found"
}

@test "CPUs that share a legacy trace ID are told apart by which of them were tracing" {
	machine='recording version=0; cpu 0; cpu 1; cpu 64; cpu 65'
	record <<-EOF
		$machine
		select cpu=64; itrace-start; piece 1; flush; select cpu=0; itrace-start; piece 2; flush
		select cpu=65 queue=0; piece 3; flush time=1000009000; round; itrace-start time=1000008000
	EOF
	clean
	same "$(pieces)" "64:1 0:2 65:3"
	record <<-EOF
		$machine
		select cpu=64 queue=0; itrace-start; piece 1; select cpu=0; itrace-start; piece 2
		select cpu=1 queue=0; itrace-start; piece 3; flush
	EOF
	demux 0
	says "gives CPU 0 and CPU 64 the same trace ID, 0x10, and 50 bytes"
	same "$(pieces)" "1:3"
	record <<<"$machine; repeat 9; itrace-start; piece 1; ignore 200000; flush; round; end"
	clean
	same "$(fields run source | uniq) $(($(fields round time | wc -l) > 4))" "0 1"
	record <<<'recording version=0 per-thread; cpu 0; cpu 64; select cpu=64; piece 1'
	demux 0
	says "all shown as CPU 0's"
}

@test "without timestamps, a shared sink's runs keep the order of its bytes" {
	turns='cpu 0; cpu 1; select cpu=1 queue=0; piece 1; ignore 99; select cpu=0; piece 2
		select cpu=1 queue=0; piece 3'
	record <<<"recording no-timestamps; $turns"
	clean
	same "$(row run source offset size)" "1 0 124,0 0 25,1 124 25"
	record <<<"$turns"
	clean
	same "$(row run source offset size)" "1 0 149,0 0 25"
}

@test "raw trace needs no ID, and an idle CPU needs no trace" {
	record <<<'recording raw; cpu 0 ete; cpu 1 ete; cpu 200 ete
		select cpu=200; piece 1; flush; select cpu=1; piece 2'
	clean
	same "$(pieces)" "200:1 1:2"
}

@test "per-thread raw trace: the AUX record's CPU picks the source, and its TID the thread" {
	record <<-EOF
		recording raw per-thread; cpu 0 ete; cpu 1 ete
		select cpu=0 pid=7 tid=7; piece 1; aux
		select cpu=1; piece 2; aux
		select cpu=0 pid=7 tid=8; piece 3; flush
		select cpu=1 pid=7 tid=7; auxtrace
	EOF
	clean
	same "$(pieces)" "0:3 0:1 1:2"
	same "$(row run queue pid tid)" "1 7 8,0 7 7,0 7 7"
	same "$(row recording per_thread)" 1
}

@test "in a shared sink, only the CPU that drained it is known to run the record's thread" {
	record <<<'cpu 0; cpu 1; select cpu=1 queue=0; piece 1; select cpu=0; piece 2; flush pid=7'
	clean
	same "$(row run source tid)" "1 -1,0 7"
}

@test "raw and formatted AUX records in one queue" {
	record <<-EOF
		piece 1; aux; select raw; piece 2; aux; select formatted; piece 3; aux; auxtrace
	EOF
	clean
	same "$(pieces)" "0:1 0:2 0:3"
	same "$(row run size)" "25,25,25"
}

@test "each AUX record is a chunk: several in one AUXTRACE, one across two, and an empty one" {
	record <<-EOF
		recording raw
		piece 1; aux time=10; aux time=20; piece 2; piece 3; aux time=30
		auxtrace size=40; auxtrace
	EOF
	clean
	same "$(pieces)" "0:1 0:2 0:3"
	same "$(fields run flags before | grep first | xargs)" "first 10 first 30"
	same "$(cs-stat --json out | jq .bytes)" 75
}

@test "perf's padding is not trace, and zeros that end the trace are" {
	record <<-EOF
		recording raw
		hex 010203; auxtrace; hex 04050000; auxtrace; hex 06; auxtrace
		aux size=3; aux size=4; aux size=1
	EOF
	clean
	same "$(row run size)" "3,4,1"
}

@test "a frame that two AUXTRACE records share is put together" {
	record <<<'piece 1; piece 2; aux; auxtrace size=24; auxtrace'
	clean
	same "$(pieces)" "0:1 0:2"
}

# bats test_tags=slow
@test "how perf cuts a queue, and when its AUX records come, never changes the trace" {
	formats=('' raw)
	for seed in {1..12}; do
		RANDOM=$seed
		text="recording ${formats[seed % 2]}; repeat 20; sync; info; timestamp 1+i; cut; end"
		each=$((seed % 2 ? 25 : 32)) records=20
		size=$((records * each))
		while ((size || records)); do
			step=$((RANDOM % 90 + 1))
			step=$((step < size ? step : size))
			# Padding that reaches a record's end passes for its zeros. perf never cuts there.
			(((size - step) % each < 8)) && step=$((step + (size - step) % each))
			((step)) && text+="; auxtrace size=$step"
			for ((i = RANDOM % 4; i && records; i--, records--)); do text+="; aux"; done
			size=$((size - step))
		done
		record <<<"$text"
		clean
		same "$(pieces)" "$(printf '0:%x\n' {1..20} | xargs)"
		same "$(fields run chunk | uniq | wc -l)" 20
	done
}

@test "snapshot mode: the offset is the end, and a part-filled ring holds zeros" {
	record <<<'recording snapshot; piece 1; aux; piece 2; aux
		buffer 00000000000000000000000000000000 00000000000000000000000000000000; auxtrace'
	clean
	same "$(pieces)" "0:1 0:2"
	same "$(row run size gap)" "25 none,25 none"

	# A whole ring that ends at the head begins before offset 0.
	record <<<'recording snapshot; buffer 00000000000000000000000000000000; piece 1
		aux from=16 offset=32; auxtrace offset=0-16'
	clean
	same "$(row run size gap)" "25 none"
}

@test "snapshot mode: what a wrapped ring overwrote is no loss" {
	# Each piece takes two frames, so the snapshot begins in the middle of the second.
	record <<<'recording snapshot; piece 1; aux; piece 2; aux; piece 3; aux; auxtrace from=48'
	clean
	same "$(pieces)" "0:3"
	same "$(row run size gap)" "25 none"
	record <<<'recording snapshot raw; piece 1; piece 2; piece 3; aux; auxtrace from=20'
	clean
	same "$(pieces)" "0:2 0:3"
}

@test "snapshot mode: snapshots that overlap are decoded once" {
	for format in '' raw; do
		record <<-EOF
			recording snapshot $format
			piece 1; aux; mark second; piece 2; aux; auxtrace; round
			piece 3; aux; auxtrace from=second; round
			auxtrace from=second; round
			piece 4; aux; auxtrace from=0
		EOF
		clean
		same "$(pieces)" "0:1 0:2 0:3 0:4"
	done
}

@test "an AUX record whose bytes never come is a counted gap" {
	record <<<'piece 1; flush; piece 2; aux; auxtrace drop; piece 3; flush; piece 4; aux; auxtrace drop'
	demux 0
	says "64 bytes of trace missing"
	same "$(pieces)" "0:1 0:3"
	same "$(row run gap size lost)" "none 25 0,missing 0 32,none 25 0,missing 0 32"
}

@test "bytes whose AUX record was lost are decoded in their queue's format" {
	for format in '' raw; do
		record <<-EOF
			recording $format
			piece 1; aux drop; auxtrace; piece 2; flush; piece 3; aux drop; lost 2; piece 4; flush
			piece 5; aux drop; auxtrace; repeat 6; round; end; piece 6; flush
		EOF
		demux 0
		says "with no AUX record"
		same "$(pieces)" "0:1 0:2 0:3 0:4 0:5 0:6"
	done
}

@test "bytes in a queue with no AUX record at all are dropped and counted" {
	record <<<'piece 1; aux drop; auxtrace'
	demux 0
	says "no AUX record says what format"
	same "$(row loss kind count)" "no-format 32"
}

@test "TRUNCATED, PARTIAL and COLLISION each mark a gap after their bytes" {
	for flag in truncated partial collision; do
		record <<<"piece 1; flush $flag; piece 2; flush; flush $flag"
		demux 0
		says "2 gaps"
		same "$(row run gap size)" "none 25,truncated 0,none 25,truncated 0"
	done
}

@test "a barrier marks a gap in every source of the sink" {
	record <<-EOF
		cpu 0; cpu 1
		piece 1; select cpu=1 queue=0; piece 2; barrier; select cpu=0; piece 3
	EOF
	demux 0
	says "1 gap "
	same "$(row run source gap size)" "0 none 25,1 none 25,0 truncated 25,1 truncated 0"
}

@test "TRBE's padding is no gap and no loss, inside a record or between two" {
	record <<-EOF
		recording raw; cpu 0 ete
		piece 1; ignore 39; aux; ignore 64; aux drop; piece 2; flush
		ignore 39; aux drop; auxtrace; repeat 6; round; end; piece 3; flush
	EOF
	clean
	same "$(pieces)" "0:1 0:2 0:3"
	same "$(row run gap)" "none,none,none"
}

@test "a trace ID with no metadata is kept and reported, and reserved ones are dropped" {
	record <<-EOF
		select id=0x33; piece 1; select id=0x70; hex 010203; select id=0x7d; hex 0405
		select id=0; hex 06; select id=0x10; piece 2
	EOF
	demux 0
	says "trace ID 0x33 has no metadata; its 25 bytes"
	says "5 bytes dropped for a reserved trace ID"
	same "$(units trace_id protocol)" "0x10 etm4,0x33 unknown"
	same "$(row run source size)" "1 25,0 25"
}

@test "no chunk or record comes after a round that rules out its time" {
	record <<-EOF
		cpu 0; cpu 1; hwid 0x10 cpu=0; hwid 0x12 cpu=1
		select cpu=1; piece 1; aux time=1000000001
		repeat 9; select cpu=0; piece 2; flush; round; end
		select cpu=1; auxtrace; round; round
		repeat 5; select cpu=0; piece 3; auxtrace; round; aux; comm late time=5; end
	EOF
	clean
	same "$(fields run source before | grep '^1 ')" "1 1000000001"
	shown --records --json | jq -se '
		reduce .[] as $r ({ rounds: 0, settled: 0, kept: true };
			if $r.type == "round" then .settled = $r.time | .rounds += 1
			else .kept = (.kept and ($r.before // $r.time // infinite) > .settled) end)
		| .kept and .rounds > 3'
}

# bats test_tags=slow
@test "trace that waits for its records overflows into a file that has no name" {
	mkdir spill
	record <<<'recording raw; repeat 48; sync; info; timestamp 1+i; ignore 1<<20; cut; auxtrace; end
		repeat 48; aux; end'
	TMPDIR=spill clean
	same "$(cs-stat --json out | jq .bytes)" $((48 * (25 + (1 << 20))))
	same "$(ls -A spill)" ""
	TMPDIR=nowhere demux 1
	says "cannot make a temporary file in nowhere"
}

# bats test_tags=slow
@test "past the limit on sources or queues, the recording is refused" {
	record <<<'recording raw; repeat 8200; hex 01; aux cpu=1+i offset=0; auxtrace cpu=1+i offset=0; end'
	demux 1
	says "more than 8192 trace sources"
	record <<<'recording raw per-thread; piece 1; flush; repeat 65537; aux tid=1+i; end'
	demux 1
	says "more than 65536 AUX queues"
	record <<<'piece 1; aux; auxtrace idx=65535; piece 2; aux; auxtrace idx=65536'
	demux 1
	says "more than 65536 AUX queues"
	same "$(pieces)" "0:1"
}

# bats test_tags=slow
@test "past the limit on records or trace that wait for each other, the recording is refused" {
	record --pipe <<<'recording raw; repeat 2097153; aux offset=i size=1; end'
	demux 1
	says "more than 2097152 AUX records wait"
	record --pipe <<<'recording raw; repeat 1048577; hex 01; auxtrace; end'
	demux 1
	says "4 GiB in 1048576 pieces"
}
