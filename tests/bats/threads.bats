#!/usr/bin/env bats
# The number of threads never changes the result.

load helpers
load flow

setup_file() {
	command -v aarch64-linux-gnu-gcc >/dev/null || return 0
	aarch64-linux-gnu-gcc -O2 -static -o "$BATS_FILE_TMPDIR/prog" "$ROOT/fixtures/programs/flow.c"
}

record() {
	needs qemu-aarch64 aarch64-linux-gnu-gcc
	rec-run -o run --count-only "$@" -- "$BATS_FILE_TMPDIR/prog" >/dev/null
	cs-demux run.data | cs-order >ordered
	same "$(cs-decode -j 4 ordered | cs-stat --json | jq .instructions)" \
		"$(awk '{ sum += $2 } END { print sum }' run.truth)"
}

# All that the flow holds, without the IDs.
digest() {
	cs-decode "$@" ordered 2>stderr | cs-print --records | grep -Ev '^(block|image|region) ' |
		sed 's/ block=[0-9]*//' | cksum
	sort stderr
}

like_opencsd() {
	digest --engine=opencsd -j 1 >expected
	for threads in 1 2 7; do
		digest -j $threads | diff expected -
	done
}

@test "long chunks are merged in turn, and to the same bytes, on any number of threads" {
	rec-text >data <<<'cpu 0; cpu 1; cpu 2
		repeat 3 n
			select cpu=n; start 0x1000
			repeat 50000; timestamp 1000+3*i+n; atoms E; end; flush
		end'
	cs-demux data >demuxed
	cs-order -j 1 demuxed >expected
	cs-print --records expected | sed -n 's/^piece .*time=\([0-9]*\).*/\1/p' | uniq >stamps
	seq 1000 150999 | cmp - stamps
	for threads in 2 7; do
		cs-order -j $threads demuxed | cmp expected -
		cs-order -j $threads --memory 0 demuxed | cmp expected -
	done
}

@test "sources are shared out among threads" {
	record --repeat 15 --relocate
	like_opencsd
}

@test "one source is cut at its syncs" {
	record --cpus 0 --repeat 15 --slice 10000000 --return-stack --cycles --sync 512
	like_opencsd
}

@test "a cut is given up where the sync does not tell all" {
	loop prog
	rec-text <<<'recording no-timestamps; mmap prog; start spin
		repeat 300
			sync; info; address spin context no-ids; repeat 500; hex f7; end
		end' | cs-demux | cs-order >ordered
	like_opencsd
	same "$(cs-decode -j 4 ordered | cs-print --ranges -F tid | uniq -c | squeeze)" '150000 100'
}

@test "damaged trace decodes alike on any number of threads" {
	loop prog
	rec-text <<<'mmap prog; start spin
		repeat 400 n
			sync; info; repeat n%2; atoms E; end; address spin context; timestamp
			repeat 400; hex f7; end; repeat n%7/6; hex 08; end; repeat n%11/10; overflow; end
		end' | cs-demux | cs-order >ordered
	like_opencsd
}
