#!/usr/bin/env bats
# The number of threads never changes the result.

load helpers
load flow
load images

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

@test "short chunks and a fitted clock give the same bytes on any number of threads" {
	record --repeat 300 --slice 20000 --timestamps dense --irq 3000 --unrelated-clock
	cs-print --records ordered | grep -c '^fit '
	cs-demux run.data >demuxed
	for threads in 1 3 7; do
		cs-order -j $threads demuxed | cmp ordered -
		cs-order -j $threads -z demuxed | zstd -d | cmp ordered -
	done
}

@test "blocks are forgotten at the same places on any number of threads" {
	record --repeat 15 --relocate
	for threads in 1 7; do
		cs-decode -j $threads --max-blocks 500 ordered | cs-print --records >on-$threads
	done
	(($(grep -c ^reset on-1) > 3))
	cmp on-1 on-7
}

@test "a frame that is refused gives the same message and flow when others have been read ahead" {
	record --repeat 15
	# A frame of flow, which cs-decode refuses, and then a sound stream.
	{ "$ROOT/tests/spec/reframe.py" 0 <ordered | head -c -16 && frame 23 </dev/null &&
		little_endian 4 0 | frame 1 && cat ordered; } >both
	mv both ordered
	digest -j 1 >expected || true
	grep 'at byte [0-9]*: a reset frame' expected
	(digest -j 7 || true) | diff expected -
}

@test "with a thread that reads ahead, output comes while the input waits" {
	record
	mkfifo seen
	# shellcheck disable=SC2094 # the input ends only once the first line has come back
	{ head -c -24 ordered && timeout 60 cat seen >first; } | cs-decode -j 7 |
		cs-print --itrace=b | head -n 1 >seen || true
	[ -s first ]
}

@test "a thread that writes ends the program as the main one would" {
	record --repeat 300
	cs-demux run.data >demuxed
	for command in 'cs-order -j 7 demuxed' 'cs-decode -j 7 ordered'; do
		run -141 bash -o pipefail -c "$command | head -c 1 >/dev/null"
		same "$output" ''
		run -1 bash -c "$command >/dev/full"
		[[ $output == *'No space left on device'* ]]
	done
}

@test "a source is cut where a chunk begins" {
	record --cpus 0 --repeat 100 --slice 20000 --timestamps none
	like_opencsd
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

@test "a cut in the kernel does not forget whether a system call or an interrupt led there" {
	local kernel=0xffff800080100000
	loop a a_
	loop b b_

	# Only after a system call can the thread's own mmap have come before it goes on.
	for pair in call:b_again irq:a_again; do
		rec-text <<-EOF | cs-demux | cs-order >ordered
			ksymbol bpf_prog_1_spin $kernel code=01000054e0039fd6; mmap a # b.ne .; eret
			start a_call; timestamp; exception ${pair%:*} a_again
			address $kernel context el=1
			repeat 40
				sync; info; address $kernel context el=1
				repeat 30; timestamp; repeat 100; hex f7; end; end
			end
			timestamp; mmap b; atoms NE; eret; address a_again context el=0; atoms E; timestamp
		EOF
		like_opencsd
		same "$(cs-decode -j 4 ordered | cs-symbolize | cs-print --ranges -F sym | tail -n 1 | squeeze)" "${pair#*:}"
	done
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
