#!/usr/bin/env bats
# What a sink does to the trace of the CPUs that share it, followed through to the decoded flow.

load helpers
load flow

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
	loop prog
}

# counts JQ: from what cs-stat says of the last recording.
counts() {
	decode run.data 2>/dev/null | cs-stat --json | jq -c "$1"
}

@test "a stopped sink's old bytes are a gap, whichever CPU's copy perf writes first" {
	for queues in 'auxtrace; select cpu=1; auxtrace' 'select cpu=1; auxtrace; select cpu=0; auxtrace'; do
		same "$(story <<<"cpu 0; cpu 1; mmap prog
			start leaf; timestamp; atoms E; timestamp; aux
			start main; timestamp; atoms E; timestamp; aux
			select cpu=1; stale; aux; select cpu=0; stale; aux
			start spin; timestamp; atoms E; timestamp; aux; $queues" | xargs -n 1 | grep -v pause |
			uniq | xargs)" "leaf main <truncated> spin"
	done
}

@test "equal buffers are no repeat where the timestamps are stuck, or there are none" {
	for time in 'timestamp 5' 'timestamp 0' ''; do
		same "$(ran_as <<<"mmap prog; repeat 3; start spin; $time; atoms E; flush; end")" \
			"100:spin 100:spin 100:spin"
	done
}

@test "without timestamps, a thread's turns on CPUs that share a sink stay in order" {
	same "$(ran_as <<<'recording no-timestamps; cpu 0; cpu 1; mmap prog
		select cpu=1 queue=0; start main; atoms E
		select cpu=0; start leaf; atoms E
		select cpu=1 queue=0; start spin; atoms E')" "100:main 100:leaf 100:spin"
}

@test "bytes before a sync, and then trace of unknown code, are each counted as lost once" {
	rec-text >run.data <<<'recording raw; mmap prog; repeat 1000; atoms E; end
		start 0x900000; repeat 200; atoms E; end'
	same "$(counts '.lost_bytes >= 1200 and .lost_bytes <= .bytes')" true
}
