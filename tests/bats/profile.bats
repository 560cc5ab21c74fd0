#!/usr/bin/env bats
# cs-profile's counts: against spelled-out trace, against QEMU's runs, and added up in many ways.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc qemu-aarch64
	assemble prog -Wl,-Ttext=0x401000 <<-'EOF'
		.macro function name
		.globl \name; .type \name, %function; \name:
		.endm
		function _start
			mov x0, #3	// 1000
		again:	bl leaf		// 1004
			subs x0, x0, #1	// 1008
			b.ne again	// 100c
			svc #0		// 1010
			blr x1		// 1014
			b spin		// 1018
		.size _start, .-_start
		function leaf
			nop		// 101c
			ret		// 1020
		.size leaf, .-leaf
		function spin
			subs x0, x0, #1	// 1024
			b.ne spin	// 1028
			nop		// 102c
		.size spin, .-spin
		function long
			.rept 10000; nop; .endr	// 1030
			cbz x0, long	// ac70
			ret		// ac74
		.size long, .-long
	EOF
	aarch64-linux-gnu-gcc -O2 -g -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run --irq 300 --slice 2000 --sync 256 -o run -- ./flow >/dev/null
	decode run.data >run.cs
	cs-symbolize --lines run.cs >named.cs
}

PROG=$BATS_FILE_TMPDIR/prog
FLOW=$BATS_FILE_TMPDIR/flow
RUN=$BATS_FILE_TMPDIR/run.cs
NAMED=$BATS_FILE_TMPDIR/named.cs

# traced STATEMENTS: the decoded stream of prog under that trace.
traced() {
	rec-text <<<"comm prog exec; mmap $PROG; $1" >perf.data
	decode perf.data
}

# counts [OPTIONS] < STREAM: the ranges and branches, on one line.
counts() {
	cs-profile --format=autofdo "$@" | grep '^[0-9a-f]*-' | paste -sd ' '
}

LOOP='start _start; repeat 2; atoms EE; address again+4; atoms E; end
	atoms EE; address again+4; atoms N; exception call _start+0x14'

@test "autofdo has three counted sections, and comments only at the end" {
	id=$(aarch64-linux-gnu-readelf -n "$PROG" | awk '/Build ID/ { print $3 }')
	same "$(traced "$LOOP" | cs-profile --format=autofdo)" "5
1000-1004:1
1004-1004:2
1008-100c:2
1008-1010:1
101c-1020:3
0
3
1004->101c:3
100c->1004:2
1020->1008:3
// build_id: 0x$id
// $PROG"
}

@test "bolt has virtual addresses for a fixed program, and marks those outside it" {
	traced 'start _start+0x14; atoms E; address 0x9000; atoms E' >run.cs 2>/dev/null
	same "$(cs-profile --format=bolt run.cs)" "B 401014 X:0 1 0
F 401014 401014 1"
	same "$(counts <run.cs)" '1014-1014:1 1014->0:1'
}

@test "an interrupt after an untaken branch ends a range and makes no branch" {
	same "$(traced 'start spin; atoms N; exception irq spin+8
		on spin+8; exception irq spin+12' | counts)" '1024-1028:1 102c-102c:1'
}

@test "an interrupt at a branch's target keeps the branch, once" {
	same "$(traced 'start again; atoms E; exception irq leaf; on leaf; atoms E; address again+4
		atoms E' | counts)" '1004-1004:1 1008-100c:1 101c-1020:1 1004->101c:1 100c->1004:1 1020->1008:1'
}

@test "no range or branch crosses a pause or a gap" {
	for break in 'on' 'overflow; start'; do
		same "$(traced "start spin; atoms N; $break spin+8; atoms E" 2>/dev/null | counts)" \
			'1024-1028:1 102c-ac70:1 ac70->1030:1'
		same "$(traced "start leaf; atoms E; $break again+4; atoms E" 2>/dev/null | counts)" \
			'1008-100c:1 101c-1020:1 100c->1004:1'
	done
}

@test "timestamps and another CPU's flow cut no range and lose no branch" {
	rec-text >two.data <<-EOF
		cpu 0; cpu 1; comm prog exec; mmap $PROG; fork pid=100 tid=101
		select cpu=0; start spin; timestamp; atoms E; timestamp
		select cpu=1 tid=101; start leaf; timestamp; atoms E; address again+4; timestamp
		select cpu=0 tid=100; atoms N; timestamp
		select cpu=1 tid=101; atoms E; timestamp
		select cpu=0 tid=100; atoms N; timestamp; atoms E; timestamp
	EOF
	same "$(decode two.data | counts)" \
		'1008-100c:1 101c-1020:1 1024-1028:1 1024-ac74:1 100c->1004:1 1020->1008:1 1028->1024:1'
}

@test "ranges end at untaken branches by option, and not by who recorded the trace" {
	traced 'start spin; atoms ENE' >perf.cs
	rec-text <<<"feature 129 \"meta\"; mmap $PROG; start spin; atoms ENE" >simpleperf.data
	decode simpleperf.data >simpleperf.cs
	for stream in perf.cs simpleperf.cs; do
		same "$(counts <$stream)" '1024-1028:1 1024-ac70:1 1028->1024:1 ac70->1030:1'
		same "$(counts --ranges=every <$stream)" '1024-1028:2 102c-ac70:1 1028->1024:1 ac70->1030:1'
	done
	same "$(cs-profile --format=partial perf.cs | counts --ranges=every)" "$(counts --ranges=every <perf.cs)"
	spelled_partial 1 0 24 0x10 0x1c 5 >ranges-only.cs
	run -1 cs-profile --format=autofdo --ranges=every --binary=/a ranges-only.cs
	[[ $output == *"make it again"* ]]
}

@test "a range of tens of kilobytes is counted like a short one" {
	same "$(traced 'start long; atoms EENE; address leaf; atoms E' | counts)" \
		'101c-1020:1 1030-ac70:2 1030-ac74:1 ac70->1030:2 ac74->101c:1'
}

@test "a straight run into an adjacent binary is a range in each" {
	printf '\x1f\x20\x03\xd5%.0s' 1 2 3 >nops
	printf '\x40\x00\x00\xb4' >>nops # cbz
	printf '\x1f\x20\x03\xd5\x40\x00\x00\xb4\xc0\x03\x5f\xd6' >rest # nop; cbz; ret
	for cut in '' timestamp; do
		rec-text --bare=raw <<<"start 0x1004; timestamp; atoms NN; $cut; atoms E; $cut" >trace
		cs-demux --raw --framing=none trace | cs-order |
			cs-decode --image nops@0x1000 --image rest@0x1010 >run.cs
		same "$(counts --binary="$PWD/nops" <run.cs)" '4-c:1'
		same "$(counts --binary="$PWD/rest" <run.cs)" '0-8:1'
	done
}

@test "top counts calls and tail calls, but not a loop to a function's start" {
	same "$(traced "$LOOP; on _start+0x18; atoms EEENN" | cs-symbolize | cs-profile | squeeze)" \
		'instructions share calls binary function
10001 99.75% 1 prog long
12 0.12% 1 prog _start
7 0.07% 1 prog spin
6 0.06% 3 prog leaf'
}

# expand: each offset of an autofdo profile with its count. Portable awk reads no hex.
expand() {
	local first last count
	grep -v '>' | grep '^[0-9a-f]*-' | while IFS=-: read -r first last count; do
		seq -f "%.0f $count" $((0x$first)) 4 $((0x$last))
	done | awk '{ sum[$1] += $2 } END { for (at in sum) print at, sum[at] }' | sort -n
}

@test "ranges expand to the count of each instruction that QEMU ran, A64 or Thumb" {
	needs qemu-arm arm-linux-gnueabihf-gcc
	aarch64-linux-gnu-gcc -O2 -static -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run --irq 200 --slice 1000 --timestamps dense --strobe 3000:500 -o run -- ./flow >output
	cut -d ' ' -f 2 run.truth | sort | uniq -c | while read -r count at; do
		echo "$((0x$at - 0x400000)) $count"
	done | sort -n >want
	[[ -s want ]]
	decode run.data | cs-profile --format=autofdo | expand | diff want -

	arm-linux-gnueabihf-gcc -O2 -mthumb -static -o thumb "$ROOT/fixtures/programs/flow.c"
	rec-run -o thumb -- ./thumb >output
	decode thumb.data | cs-symbolize | cs-profile >top
	same "$(awk '{ sum += $1 } END { print sum }' top)" "$(wc -l <thumb.truth)"
	same "$(awk '$5 == "fibonacci" { print $3 }' top)" 465
}

@test "top adds up to the run, and knows how often each function was called" {
	cs-profile "$NAMED" >top
	same "$(awk '{ sum += $1 } END { print sum }' top)" "$(wc -l <"$BATS_FILE_TMPDIR/run.truth")"
	# fibonacci(12) makes 2 * 233 - 1 calls, and descend goes from 20 down to 0.
	same "$(awk '$5 ~ /^(fibonacci|descend|on_signal|main)$/ { print $5, $3 }' top | sort)" \
		$'descend 21\nfibonacci 465\nmain 1\non_signal 1'
}

@test "one build adds up across load addresses and paths, and two builds at one path do not" {
	cp "$FLOW" copy
	rec-run --repeat 2 --relocate -o moved -- ./copy >output
	decode moved.data >moved.cs
	cs-profile --format=autofdo --binary="$FLOW" "$RUN" | expand | awk '{ print $1, 4 * $2 }' >want
	[[ -s want ]]
	cs-profile --format=autofdo --binary="$FLOW" moved.cs "$RUN" | expand | diff want -

	aarch64-linux-gnu-gcc -O1 -o copy "$ROOT/fixtures/programs/flow.c"
	rec-run -o other -- ./copy >output
	decode other.data >other.cs
	id=$(aarch64-linux-gnu-readelf -n "$FLOW" | awk '/Build ID/ { print $3 }')
	run -2 cs-profile --format=autofdo --binary="$PWD/copy" moved.cs other.cs
	[[ $output == *"build ID $id"* ]]
	cat other.cs moved.cs "$RUN" | cs-profile --format=autofdo --binary="$id" | expand | diff want -
}

@test "with several binaries and none chosen, the message lists them" {
	run -2 --separate-stderr cs-profile --format=bolt "$RUN"
	# shellcheck disable=SC2154 # run sets it
	[[ -z $output && $stderr == *"-o DIR"*"$FLOW"* && $stderr == *libc.so.6* ]]
	run -1 cs-profile --format=autofdo --binary=/no/such -o out "$RUN"
	[[ $output == *"no code of /no/such ran"*"$FLOW"* && ! -e out ]]
}

@test "a directory gets each binary's profile, under a name that cannot leave it" {
	rec-text >perf.data <<-EOF
		mmap "/x/../a b" elf=$PROG; start leaf; atoms E
		mmap "/x/../a\nb" elf=$FLOW; on fibonacci; atoms N
	EOF
	mkdir -p root/x
	cp "$PROG" 'root/a b'
	cp "$FLOW" root/a$'\n'b
	decode perf.data --symfs root >run.cs
	cs-profile --format=autofdo -o out run.cs
	same "$(LC_ALL=C ls -A out)" $'x_.._a_b.autofdo\nx_.._a_b@2.autofdo'
	cs-profile --format=autofdo --binary='/x/../a b' run.cs | cmp - out/x_.._a_b@2.autofdo
	same "$(tail -n 1 out/x_.._a_b.autofdo)" '// /x/../a\x0ab'
}

@test "a cut stream is counted for the standard output, but leaves no file" {
	head -c -16 "$RUN" >cut.cs
	run -1 --separate-stderr cs-profile --format=autofdo --binary="$FLOW" cut.cs
	same "$output" "$(cs-profile --format=autofdo --binary="$FLOW" "$RUN")"
	run -1 cs-profile --format=autofdo -o each cut.cs
	run -1 cs-profile --format=partial -o one cut.cs
	[[ -z $(ls -A each) && ! -e one ]]
	run -1 bash -c 'cs-profile --format=partial cut.cs | cs-profile --format=autofdo >/dev/null'
}

@test "a format names the stage that it lacks, and refuses another's option" {
	run -1 cs-profile "$RUN"
	[[ $output == *"put cs-symbolize before"* ]]
	cs-symbolize "$RUN" | cs-profile --format=partial >partial
	run -1 cs-profile --format=lcov partial
	[[ $output == *"cs-symbolize --lines"* ]]
	run -2 cs-profile --format=bolt --base=load "$RUN"
	run -2 cs-profile --format=gprof "$RUN"
}

@test "a partial profile gives every format as its streams do, once the binary is gone" {
	cp "$FLOW" gone
	rec-run -o run -- ./gone >output
	decode run.data | cs-symbolize --lines >named.cs
	cs-profile --format=partial -z -o partial named.cs
	for format in top autofdo bolt llvm-profgen lcov; do
		cs-profile --format=$format --binary="$PWD/gone" named.cs named.cs >$format
	done
	cs-profile --format=bolt --binary="$PWD/gone" partial named.cs | cmp - bolt
	rm gone
	for format in top autofdo bolt llvm-profgen lcov; do
		cs-profile --format=$format --binary="$PWD/gone" partial partial | cmp - $format
	done
	run -1 cs-profile --format=bolt --binary="$PWD/gone" named.cs
	[[ $output == *"need the file"* ]]
}

@test "a packed stream's own binaries give addresses and lines" {
	cp "$FLOW" gone
	rec-run -o run -- ./gone >output
	decode run.data | cs-symbolize --lines | cs-profile --format=partial >want
	cs-demux run.data | cs-order | cs-pack >packed.cs
	rm gone
	cs-decode packed.cs | cs-symbolize --lines | cs-profile --format=partial | cmp - want
}

@test "a partial profile's bytes depend on neither order, grouping nor threads" {
	traced "$LOOP" | cs-symbolize >small.cs
	decode "$BATS_FILE_TMPDIR/run.data" -j 3 | cs-symbolize --lines >threaded.cs
	cs-profile --format=partial "$NAMED" small.cs "$NAMED" >want
	cs-profile --format=partial threaded.cs >first
	cs-profile --format=partial small.cs threaded.cs first | cmp - want
	cs-profile --format=partial want | cmp - want
}

@test "a dictionary that is reset again and again changes no count" {
	cs-profile --format=partial "$NAMED" >want
	decode "$BATS_FILE_TMPDIR/run.data" --max-blocks 20 | cs-symbolize --lines |
		cs-profile --format=partial | cmp - want
}

@test "shards add up to exactly the whole" {
	cs-profile --format=partial "$NAMED" >want
	cs-demux "$BATS_FILE_TMPDIR/run.data" | cs-order | cs-split --size 500 -o shards
	shards=(shards/*)
	((${#shards[@]} > 5))
	for shard in "${shards[@]}"; do
		cs-decode "$shard" | cs-symbolize --lines | cs-profile --format=partial
	done | cs-profile --format=partial | cmp - want
}

# bytes SIZE VALUE...: little-endian integers.
bytes() {
	local size=$1 value i
	for value in "${@:2}"; do
		for ((i = 0; i < size; i++)); do
			printf '%b' "\\x$(printf %02x $((value >> 8 * i & 255)))"
		done
	done
}

# spelled_partial IMAGE KIND ENTRY-SIZE WORD...: one image, /a, and one frame of counts.
spelled_partial() {
	printf '\x89CSPIPE\n' && bytes 2 1 0 && bytes 4 0x107
	bytes 2 18 0 && bytes 4 24 1 && bytes 1 0 2 && bytes 8 0 && printf /a && bytes 8 0
	bytes 2 28 0 && bytes 4 $((8 * ($# - 2))) "$1" && bytes 2 "$2" "$3" && bytes 8 "${@:4}"
	bytes 2 1 0 && bytes 4 4 0 0
}

@test "counts are read as specified: longer entries and unknown kinds pass, stray IDs do not" {
	same "$(spelled_partial 1 0 32 0x10 0x1c 5 99 0x10 0x1c 2 99 | counts --binary=/a)" '10-1c:7'
	same "$(spelled_partial 1 77 8 1 | cs-profile --format=autofdo)" $'0\n0\n0'
	for bad in '2 0 24 1 2 3' '1 0 16 1 2' '1 0 0 1' '1 4 40 9 0 1 1 0' '1 5 24 0 4 1'; do
		# shellcheck disable=SC2086 # the words are arguments
		spelled_partial $bad >bad.cs
		run -1 cs-profile --format=autofdo bad.cs
		[[ $output == *"counts frame"* ]]
	done
}

@test "a branch that leaves the traced code is counted, except for llvm-profgen, which has no outside" {
	traced 'start _start+0x14; atoms E; address 0x9000; on leaf; atoms E' >run.cs
	same "$(counts <run.cs)" '1014-1014:1 101c-1020:1 1014->0:1'
	same "$(cs-profile --format=llvm-profgen run.cs | xargs)" '2 1014-1014:1 101c-1020:1 0'
}

@test "bolt marks the ranges that a return began" {
	same "$(traced "$LOOP" | cs-profile --format=bolt | grep -i ^f | paste -sd ,)" \
		'F 401000 401004 1,F 401004 401004 2,f 401008 40100c 2,f 401008 401010 1,F 40101c 401020 3'
}

@test "--binary takes a base name, unless two binaries have it" {
	same "$(cs-profile --format=autofdo --binary=flow "$RUN")" "$(cs-profile --format=autofdo --binary="$FLOW" "$RUN")"
	mkdir other
	cp "$PROG" other/flow
	rec-text <<<"mmap $PWD/other/flow; start leaf; atoms E" >perf.data
	decode perf.data | cs-symbolize >other.cs
	run ! cs-profile --binary=flow "$NAMED" other.cs
	[[ $output == *"$PWD/other/flow"* && $output == *"$FLOW"* ]]
}

@test "a folder gets all of its files or none" {
	run -1 bash -c "trap '' XFSZ; ulimit -f 4; cs-profile --format=autofdo -o cut/ '$RUN'"
	[[ $output == *cut/*"too large"* && -z $(ls -A cut) ]]
}

@test "cycles and time are shared among functions, and add up through partial profiles" {
	rec-text >perf.data <<-EOF
		recording cycles; comm prog exec; mmap $PROG; time 5000000000 step=0
		start again; timestamp; atoms E; cycles 10; atoms E; address again+4; cycles 30
		time 5000000400 step=0; timestamp; atoms N; timestamp
	EOF
	decode perf.data | cs-symbolize >run.cs
	same "$(cs-profile --weight=cycles run.cs | squeeze | paste -sd ,)" \
		'cycles share calls binary function,30 75.00% 1 prog leaf,10 25.00% 0 prog _start'
	cs-profile --weight=time --format=partial run.cs >timed
	same "$(cs-profile --weight=time --json timed run.cs | jq -c '[.function, .instructions, .time, .exact]' | xargs)" \
		'[leaf,4,600,true] [_start,6,200,true]'
	run -1 cs-profile --weight=cycles timed
	[[ $output == *"without --weight=cycles"* ]]
	run -1 cs-profile --weight=cycles "$NAMED"
	[[ $output == *"perf record -e cs_etm/cycacc/"* ]]
}

@test "gaps are reported with the counts, and shards that hold only gaps are incomplete together" {
	traced 'start spin; atoms N; overflow; start leaf; atoms E' 2>/dev/null | cs-symbolize | cs-profile --format=partial >lossy
	cs-profile lossy 2>&1 >/dev/null | grep 'lower bounds'
	same "$(cs-profile --json lossy | jq .exact | uniq)" false

	cp "$PROG" gone
	rec-text <<<"mmap $PWD/gone; start spin; atoms EEE; round; aux; start spin; atoms EEE" >perf.data
	rm gone
	cs-demux perf.data | cs-order | cs-split --size 1 -o shards
	for shard in shards/*; do cs-decode "$shard" 2>/dev/null | cs-profile --format=partial; done >nothing
	run -3 cs-profile --format=autofdo nothing
	cs-profile --format=autofdo nothing lossy
}
