#!/usr/bin/env bats
# cs-stream(5) is true and whole: a reader that knows only the page reads what the programs write.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

# page WHAT JQ-FILTER: what that reader finds in a stream.
page() {
	"$ROOT/tests/spec/read-stream.py" "$ROOT/man/cs-stream.5" |
		jq -r --arg what "$1" "select(.is == \$what) | $2"
}

hex() {
	od -An -v -tx1 | tr -d ' \n'
}

@test "the page gives the recording and its sideband" {
	needs python3
	rec-text >run.data <<-'EOF'
		recording no-context; hostname board; osrelease 6.12.0; arch aarch64; timeconv shift=3 mult=25 zero=77
		cpu 5 ete configr=0x801 idr8=9 devarch=0x47705a13
		buildid /bin/sh id=0123456789abcdef
		select cpu=5; hwid 0x22 sink=7
		comm sh exec time=10
		mmap /bin/sh addr=0x4000 size=0x1000 pgoff=0x2000 buildid=aabbccdd time=20
		fork pid=101 time=30
		switch in pid=101 time=40
		poke 0x8000 old=00000000 new=1f2003d5 time=50
		exit pid=101 time=60
		lost 4; round
		start 0x4000
	EOF
	cs-demux run.data >demuxed
	field() { same "$(page "$1" "[$2] | join(\" \")" <demuxed | tail -n 1)" "$3"; }
	field header .major,.minor,.stages '1 1 1'
	field recording .origin,.timed,.per_thread,.hostname,.release,.arch '0 1 0 board 6.12.0 aarch64'
	field clock .shift,.multiplier,.zero '3 25 77'
	field source .protocol,.trace_id,.cpu,.sink,.config,.idr8,.devarch "4 34 5 7 2049 9 $((0x47705a13))"
	field build_id .kind,.path,.build_id '0 /bin/sh 0123456789abcdef'
	field comm .time,.pid,.exec,.name '10 100 1 sh'
	field map .time,.start,.size,.offset,.kind,.path,.build_id '20 16384 4096 8192 0 /bin/sh aabbccdd'
	field fork .time,.pid,.parent_pid '30 101 100'
	field switch .time,.tid,.cpu '40 101 5'
	field poke .time,.address,.code '50 32768 1f2003d5'
	field exit .time,.pid '60 101'
	field loss .kind,.count '0 4'
	field end .status 0
}

@test "the page gives the bytes of trace, and their schedule" {
	needs python3 zstd
	local text='start 0x1000; timestamp 1000000100; repeat 30000; atoms EN; end
		timestamp 1000000200; atoms E; timestamp 1000000500; flush'
	rec-text <<<"$text" | cs-demux >demuxed
	cs-order -z demuxed >ordered
	same "$(page run .data <demuxed | tr -d '\n')" "$(rec-text --bare=raw <<<"$text" | hex)"
	same "$(page piece .data <ordered | tr -d '\n')" "$(rec-text --bare=raw <<<"$text" | hex)"
	same "$(page piece '"\(.time) \(.span)"' <ordered | tail -n 2)" $'1000000100 100\n1000000200 300'
	same "$(page timebase .timebase,.dates_sideband <ordered)" $'3\n1'
}

@test "the page gives embedded files" {
	needs python3 zstd
	program prog
	record run.data 'mmap prog buildid'
	cs-demux run.data | cs-pack >packed
	same "$(page file .role,.size,.path,.build_id <packed)" \
		"$(printf '%s\n' 0 "$(stat -c %s prog)" "$PWD/prog" "$(build_id prog)")"
	same "$(page file_data .data <packed)" "$(hex <prog)"
}

@test "the page gives the instructions that ran, with their threads, names and lines" {
	needs python3 qemu-aarch64 qemu-arm arm-linux-gnueabihf-gcc
	local source='volatile int sum; static void add(int i) { sum += i; }
		void _start(void) { for (int i = 0; i < 40; i++) if (i & 3) add(i);
			__asm__(EXIT); }'
	aarch64-linux-gnu-gcc -g -nostdlib -static -DEXIT='"mov x8, 93; svc 0"' -o a64 -x c - <<<"$source"
	arm-linux-gnueabihf-gcc -g -nostdlib -static -DEXIT='"mov r7, #1; svc 0"' -o t32 -x c - <<<"$source"
	rec-run --slice 100 --irq 70 -o run -- ./a64 -- ./t32
	decode run.data | cs-symbolize --lines >symbolized
	page instruction '"\(.tid) \(.address)"' <symbolized | sort -s -n -k1,1 | cmp - run.truth
	same "$(page instruction 'select(.comm == "a64") | (.symbol, .line) | sub("\\+.*|.*:"; "")' <symbolized)" \
		"$(sed -n 's/^1000 //p' run.truth | aarch64-linux-gnu-addr2line -f -e a64 | sed 's/.*://; s/ .*//')"
}

@test "the page tells a shard's own flow from its lead-in" {
	needs python3 qemu-aarch64
	assemble prog <<<'.globl _start; _start: mov x19, 3000
		1: bl leaf; subs x19, x19, 1; b.ne 1b; mov x0, 0; mov x8, 93; svc 0; leaf: ret'
	rec-run --cpus 0 --sync 256 -o run -- ./prog
	cs-demux run.data | cs-order | cs-split --size 2K -o shards >list
	(($(wc -l <list) > 2))
	xargs cs-decode <list | page instruction 'select(.lead_in | not) | "\(.tid) \(.address)"' | cmp - run.truth
}

@test "the page gives the counts of a partial profile" {
	needs python3
	program prog work -Wl,-Ttext=0x401000,-z,max-page-size=4096,-z,noseparate-code
	record run.data 'mmap prog'
	decode run.data | cs-symbolize | cs-profile --format=partial >partial
	same "$(page ranges '.words | join(" ")' <partial)" $'4096 4100 1\n4104 4104 1\n4108 4116 1'
	same "$(page branches '.words | join(" ")' <partial)" $'4100 4108 1\n4116 4104 1'
	same "$(page functions '.words[2]' <partial | xargs)" '2 1 3'
}

@test "the page's example is a stream that has failed" {
	sed -n '/^\.Sh EXAMPLES/,$p' "$ROOT/man/cs-stream.5" | grep -E '^([0-9a-f]{2} +)+[0-9a-f]{2}$' |
		sed -E 's/ *(..)/\\x\1/g' | while read -r line; do printf %b "$line"; done >example
	run -1 --separate-stderr cs-symbolize -o out example
	same "$stderr" ''
	run -1 --separate-stderr bash -c 'cs-order missing >written'
	cmp example written
}

# later [STAGES] < FRAMES: a stream of version 1.7 that holds them, by default a demultiplexed one.
later() {
	{
		printf '\211CSPIPE\n' && little_endian 2 1 0 "${1:-1}" 0
		head -c 8 /dev/zero | frame 2
		cat
		printf '\0\0\0\0and more' | frame 1
	} | "$ROOT/tests/spec/reframe.py" 7
}

@test "a later minor version is read, and its added fields, frames and number are passed on" {
	{
		{ little_endian 8 5 && little_endian 4 100 101 && printf 'added field'; } | frame 10
		printf 'always copied' | frame 900
		printf 'positional' | frame 901 2
	} | later >newer
	cs-pack newer >packed
	cs-order newer >ordered
	same "$(records exit .tid <ordered)" 101
	same "$(od -An -j8 -N4 -tu2 ordered | squeeze)" '1 7'
	same "$(grep -aoE 'added field|always copied|positional' packed)" $'added field\nalways copied\npositional'
	same "$(grep -aoE 'added field|always copied|positional' ordered | sort)" $'added field\nalways copied'
}

@test "the fields that an earlier version lacks have their defaults, also once passed on" {
	cs-order "$ROOT/fixtures/streams/1.0/demuxed.cs" >ordered
	for stream in "$ROOT/fixtures/streams/1.0/demuxed.cs" ordered; do
		same "$(records recording .clock_id,.cpus,.end_time <"$stream" | xargs)" '-1 0 0'
		same "$(records map .path,.inode <"$stream" | head -n 2 | xargs)" '/bin/loop 0'
	done
}

@test "a record that ends among the fields of one version is damaged" {
	head -c 7 /dev/zero | frame 2 | later >within-1.0
	head -c 12 /dev/zero | frame 2 | later >within-1.1
	run -1 cs-stat within-1.0
	[[ $output == *"bad kcore_dir in a recording record"* ]]
	run -1 cs-stat within-1.1
	[[ $output == *"bad cpus in a recording record"* ]]
}

@test "paths whose schedule is missing are damaged, for a reader that needs none too" {
	{ little_endian 2 0 0 && little_endian 4 0 0 1 && little_endian 2 $((0x8000)); } | frame 30 >paths
	little_endian 8 0 | frame 31 >schedule
	frame 23 </dev/null >reset
	cat paths schedule reset | later 7 | cs-print
	later 7 <paths >at-the-end
	cat paths reset schedule | later 7 >at-a-reset
	for stream in at-the-end at-a-reset; do
		for program in cs-stat cs-print cs-filter; do
			run -1 "$program" -o out $stream
			[[ $output == *"a paths frame has no schedule frame after it"* ]]
		done
	done
}

@test "a schedule of a wrong size is damaged, for a reader that needs none too" {
	head -c 9 /dev/zero | frame 31 | later 7 >stream
	for program in cs-stat cs-print cs-filter; do
		run -1 "$program" -o out stream
		[[ $output == *"bad size of a schedule frame"* ]]
	done
}

@test "a stage that passes on a restricted file keeps its output private" {
	umask 022
	for pair in 0:644 1:600; do
		{ little_endian 4 1 && little_endian 1 0 && little_endian 8 0 && printf '/x\0\0\0\0\0' &&
			little_endian 1 "${pair%:*}" && little_endian 8 0 0; } | frame 16 | later >packed
		rm -f named redirected
		cs-order -o named packed
		cs-order packed >redirected
		same "$(stat -c %a named redirected | uniq)" "${pair#*:}"
	done
}

@test "a required frame or a value of a later version asks for a newer cs-pipe" {
	frame 900 1 </dev/null | later >required
	{ little_endian 1 99 && little_endian 8 1; } | frame 14 | later >value
	for stream in required value; do
		run -1 --separate-stderr cs-pack -o out $stream
		[[ $stderr == *"stream version 1.7 may need a newer cs-pipe"* ]]
	done
}

@test "a failure of a later version is of no kind either" {
	{ printf '\211CSPIPE\n' && little_endian 2 1 0 1 0 && printf '\3\0\0\0and more' | frame 1; } |
		"$ROOT/tests/spec/reframe.py" 7 >failed
	run -3 --separate-stderr cs-symbolize -o out failed
	same "$stderr" ''
}
