#!/usr/bin/env bats
# perf.data itself: its two forms, its metadata, its other records, and what is not one.

load helpers
load demux

TWO_CPUS='cpu 0; cpu 1
comm prog exec; mmap /bin/prog addr=0x1000 size=0x2000 pgoff=0
select cpu=0; piece 1; flush; round
select cpu=1; piece 2; flush; round
select cpu=0; piece 3; flush'

@test "a pipe gives the stream that a file gives, formatted or raw" {
	for format in '' raw; do
		record <<<"recording $format; $TWO_CPUS"
		clean
		same "$(pieces)" "0:1 1:2 0:3"
		rec=$(cs-print --records out)
		record --pipe <<<"recording $format; $TWO_CPUS"
		clean - < <(cat in)
		same "$(cs-print --records out)" "$rec"
		same "$(pieces)" "0:1 1:2 0:3"
	done
}

@test "a file's build IDs come first, even if it is piped or compressed" {
	record <<<"buildid /bin/prog id=00112233445566778899aabbccddeeff00112233; $TWO_CPUS"
	clean
	same "$(shown --records | grep -Eo '^(build_id|map)' | xargs)" "build_id map"
	same "$(row build_id path build_id)" "/bin/prog 00112233445566778899aabbccddeeff00112233"
	cs-demux < <(cat in) | cmp - out
	zstd -c in | cs-demux | cmp - out
	same "$(pieces)" "0:1 1:2 0:3"
}

# bats test_tags=slow
@test "how the input arrives never changes the stream" {
	for form in '' --pipe; do
		record $form <<-EOF
			cpu 0; cpu 1; compress split=50
			repeat 20
				comm thread tid=200+i
				select cpu=0; sync; info; repeat 40 j; timestamp i*j*j*j; end
				select cpu=1 queue=0; piece 1; select cpu=0; barrier; piece 2; flush; round
			end
		EOF
		zstd -qf in
		cs-demux < <(cat in) >whole 2>err
		for most in 13 100 3000; do
			trickle $most $most <in | cs-demux 2>err | cmp - whole
			trickle $most $most <in.zst | cs-demux 2>err | cmp - whole
		done
	done
}

@test "metadata of versions 0, 1 and 2" {
	for version in 0 1 2; do
		record <<-EOF
			recording version=$version
			cpu 1 configr=0x851 idr0=0x28000ea1 idr1=0x4100f421 idr2=0x488 idr8=3
			cpu 3 configr=0x840 idr0=0x28000ea3 idr1=0x4100f441 idr2=0x1088 idr8=0
			select cpu=3; piece 1
		EOF
		clean
		same "$(shown --records | grep -m 2 '^source' | grep -Eo ' (cpu|config|idr[0-9])=[^ ]+' | xargs)" \
			"cpu=1 config=0x851 idr0=0x28000ea1 idr1=0x4100f421 idr2=0x488 idr8=0x3 cpu=3 config=0x840 idr0=0x28000ea3 idr1=0x4100f441 idr2=0x1088 idr8=0x0"
		same "$(pieces)" "3:1"
	done
}

@test "CPUs of different kinds, with more or fewer parameters than are known" {
	record <<-EOF
		cpu 0 etm4 params=20; cpu 1 ete; cpu 2 etm3; cpu 3 ptm params=9
		cpu 4 etm4 params=7; cpu 5 magic=0x6060606060606060; cpu 6 ete ts_source=2
		select cpu=6; piece 1
	EOF
	clean
	same "$(units cpu protocol virtual_time)" \
		"0 etm4 1,1 ete 1,2 etm3 0,3 ptm 0,4 etm4 0,5 unknown 0,6 ete 0"
	same "$(pieces)" "6:1"
}

@test "metadata or a HW_ID record from the future is refused by name" {
	record <<<'recording version=3; piece 1'
	demux 1
	says "metadata version 3 needs a newer cs-pipe"
	record <<<'record 21 1000000000000010 sample-id; piece 1'
	demux 1
	says "HW_ID version 1.0 needs a newer cs-pipe"
}

@test "simpleperf's attribute sizes, features and long records" {
	for size in 64 112 144; do
		# Type 32769 keeps the upper half of its size in misc: 0x10010 bytes in all.
		record <<-EOF
			recording version=1 attr_size=$size; cpu 0; cpu 1; feature 129 "meta"
			bytes 01800000 0100 1000; repeat 8193; bytes ffffffffffffffff; end
			select cpu=1; piece 1
		EOF
		clean
		same "$(row recording origin) $(pieces)" "simpleperf 1:1"
	done
}

@test "perf record -z: one zstd stream across records that split events" {
	record <<<"$TWO_CPUS"
	cs-demux in >plain
	for compression in '' split=20 version=2 'version=2 split=7'; do
		record <<<"compress $compression; $TWO_CPUS"
		clean
		cmp out plain
		record --pipe <<<"compress $compression; $TWO_CPUS"
		clean
		cmp out plain
	done
}

@test "other events, tracing data, a bad GROUP_DESC and unknown records are skipped" {
	for form in '' --pipe; do
		record $form <<-EOF
			event type=0 config=0 sample_type=0x10107; feature 17 ffffffff00
			tracing-data 4096; id-index; sample 0x1234 event=2
			comm other event=2 time=77
			record 63 "unknown" zeros=500; record 200 zeros=65000; record 13 zeros=16 sample-id
			piece 1; flush; sample event=2; auxtrace-info; piece 2
		EOF
		clean
		same "$(pieces)" "0:1 0:2"
		same "$(row comm name time)" "other 77"
	done
}

@test "a file whose perf was killed is read to its end" {
	record <<<"recording killed; $TWO_CPUS"
	demux 0
	says "perf did not finish this file"
	same "$(pieces)" "0:1 1:2 0:3"
	cs-demux < <(cat in) | cmp - out
}

# bats test_tags=slow
@test "a recording that is cut anywhere fails, and keeps the trace before the cut" {
	record <<<"$TWO_CPUS"
	mv in whole
	size=$(stat -c %s whole)
	for ((length = 1; length < size; length += 61)); do
		head -c $length whole >in
		demux 1
		says "cut short"
		demux 1 - < <(cat in)
		says "cut short"
	done
	same "$(pieces)" "0:1 1:2 0:3"

	# The last 16 bytes are the second of the last piece's two frames.
	record --pipe <<<"$TWO_CPUS"
	demux 1 - < <(head -c -16 in)
	says "cut short in its trace"
	same "$(row run gap size)" "none 25,none 25,none 14,missing 0"
}

@test "a damaged record costs only itself, and one with no size ends the reading" {
	record <<<'piece 1; flush; record 10 0102; piece 2'
	demux 1
	says "skipped a damaged record of type 10"
	same "$(pieces)" "0:1 0:2"
	record <<<'piece 1; flush; bytes 0300000000000000; piece 2'
	demux 1
	says "a damaged record, of size 0"
	same "$(pieces)" "0:1"
}

# bats test_tags=slow
@test "past the limit on a header's sections or a compressed record, the recording is refused" {
	record <<<'piece 1'
	poke in 32 '\0\0\0\0\1' # the size of the attributes
	demux 1
	says "take 4294967296 bytes; the limit is"

	# Every byte is 8: unknown records of 2056 bytes.
	bomb=$(head -c 70M /dev/zero | tr '\0' '\10' | zstd -1 | od -An -v -tx1 | tr -d ' \n')
	record <<<"piece 1; flush; record 81 $bomb"
	demux 1
	says "expands to more than 64 MiB"
	same "$(pieces)" "0:1"
}

# bats test_tags=slow
@test "past the limit on events, the recording is refused" {
	# With cs_etm and the dummy event, 65536 in all.
	record <<<'repeat 65534; event; end; piece 1'
	clean
	record <<<'repeat 65535; event; end; piece 1'
	demux 1
	says "more than 65536 events"
}

@test "input that is not CoreSight trace is named" {
	refused() {
		demux 1
		says "$1"
		run -1 cs-print out
	}
	record <<<'recording type=1; piece 1' && refused "Intel PT"
	record --pipe <<<'recording type=4; piece 1' && refused "Arm SPE"
	record <<<'recording no-info; comm prog' && refused "no CoreSight trace"
	poke in 0 2ELIFREP && refused "big-endian"
	echo 'prog 100 [000] branches:' >in && refused "text"
	gzip <"$BATS_TEST_FILENAME" >in && refused "gzip"
	cp "$BASH" in && refused "ELF"
	record --bare <<<'piece 1' && refused "--raw"
	cp out in && refused "cs-pipe stream"
	: >in && refused "empty"
	rm in && refused "No such file"
	mkdir in && refused "neither a snapshot.ini"
}

@test "a recording in which nothing was traced says so" {
	record <<<'comm prog'
	demux 0
	says "no trace was recorded"
	same "$(row comm name)" prog
}

@test "maps, old and new, are passed on if they hold code" {
	record <<-EOF
		mmap /new addr=0x1000 size=0x2000 pgoff=0x3000 buildid=0102030405060708 time=5
		mmap "/old one" old addr=0x4000 size=0x5000 pgoff=0x6000 pid=7 tid=8 time=6
		mmap /data addr=0x9000 size=0x1000 prot=3
		mmap [kernel.kallsyms]_text kernel old addr=0xa000 size=0x1000 pgoff=0xa000 pid=7 time=7
		mmap /guest guest-user addr=0xb000 size=0x1000
		piece 1
	EOF
	clean
	same "$(shown --records | sed -nE 's/^map (.*) spaces=.* cpu=[^ ]+(.*) device=.*/\1\2/p')" \
		'time=5 pid=100 tid=100 start=0x1000 size=0x2000 offset=0x3000 kind=user path="/new" build_id=0102030405060708
time=6 pid=7 tid=8 start=0x4000 size=0x5000 offset=0x6000 kind=user path="/old one" build_id=
time=7 pid=7 tid=0 start=0xa000 size=0x1000 offset=0xa000 kind=kernel path="[kernel.kallsyms]_text" build_id='
}

@test "forks, names, exits, patches and lost records" {
	record <<-EOF
		fork pid=7 tid=8 ppid=5 ptid=6 time=10; comm first exec pid=7 tid=8 time=11
		comm second pid=7 tid=8 time=12; exit pid=7 tid=8 time=13
		poke 0x1000 old=1f2003d5 new=02000014 time=14; lost 3; lost 4; piece 1
	EOF
	demux 0
	same "$(row fork time pid tid parent_pid parent_tid)" "10 7 8 5 6"
	same "$(row comm time pid tid exec name)" "11 7 8 1 first,12 7 8 0 second"
	same "$(row exit time pid tid)" "13 7 8"
	same "$(row poke time code)" "14 02000014"
	same "$(row loss kind count)" "records 7"
	says "7 records lost"
}

@test "switches and starts of trace are passed on, whether or not the trace names threads" {
	for context in '' no-context; do
		record <<<"recording $context; cpu 3; select cpu=3; itrace-start pid=5 time=1
			switch out pid=5 time=2; switch in pid=6 tid=7 time=3
			switch out other=8 pid=6 tid=7 time=4; switch in other=7 pid=8 time=5; piece 1"
		clean
		same "$(row switch time kind cpu pid tid)" \
			"1 trace-start 3 5 5,2 out 3 5 5,3 in 3 6 7,4 out 3 6 7,5 in 3 8 8"
	done
}

@test "a record that names no CPU has the one that its event was opened on" {
	record <<<'recording no-tracking-cpu; cpu 2; cpu 5; event sample_type=0x10007
		id-index event=1 cpu=2; id-index event=2 cpu=5; switch in; switch in event=2; piece 1'
	clean
	same "$(row switch cpu)" "2,5"
}

@test "a map says which file it was, and the recording says where and when it was made" {
	record <<<'recording clockid=1; hostname box; osrelease 6.12.1; cpu 0; cpu 6
		mmap /bin/prog addr=0x1000 major=259 minor=2 inode=77 generation=5; piece 1'
	touch -d @1700000000.5 in
	clean
	same "$(row map device inode generation)" "0x10302 77 5"
	same "$(row recording hostname release arch clock_id cpus)" "box 6.12.1 aarch64 1 7"
	same "$(row recording end_time)" 0

	# Only under the kernel that recorded does the file's time say when that was.
	record <<<"osrelease $(uname -r); piece 1"
	touch -d @1700000000.5 in
	clean
	shown --records | grep -q ' end_time=1700000000500000000'
}

@test "a BUILD_ID record right before a map is that file's, when a path has had several" {
	record --pipe <<-EOF
		buildid /app id=0101010101010101 record; mmap /app addr=0x1000 inode=1
		buildid /app id=0202020202020202 record; mmap /app addr=0x1000 inode=2
		mmap /app addr=0x1000 inode=1; mmap /app addr=0x1000 inode=3; piece 1
	EOF
	clean
	same "$(row map inode build_id)" "1 0101010101010101,2 0202020202020202,1 0101010101010101,3 "
}

@test "BPF programs become maps, each with its own code where two had one address" {
	record <<-EOF
		ksymbol bpf_prog_00000000000000a1_one 0x9000 code=1f2003d5c0035fd6
		ksymbol bpf_prog_00000000000000a1_one 0x9000 size=8 removed
		ksymbol bpf_prog_f0000000000000b2 0x9000 code=c0035fd61f2003d5
		ksymbol bpf_trampoline_7 0xa000 size=64; piece 1
	EOF
	clean
	same "$(fields map kind start size path code)" \
		"kernel 0x9000 0x8 bpf_prog_00000000000000a1_one 1f2003d5c0035fd6
kernel 0x9000 0x8 bpf_prog_f0000000000000b2 c0035fd61f2003d5
kernel 0xa000 0x40 bpf_trampoline_7 "
}

@test "simpleperf -z compresses the trace too, and -a keeps the first maps in a feature" {
	for compression in '' compress; do
		record <<-EOF
			recording simpleperf version=1 raw; $compression
			init-map; repeat 3000; mmap /system/lib addr=0x1000 pid=1+i; end; comm daemon; init-map off
			piece 1; ignore 300000; piece 2; flush; piece 3; ignore 131072-25; flush
		EOF
		clean
		same "$(cs-stat --json out | jq .bytes)" $((300050 + 131072))
		same "$(fields map pid | wc -l) $(row comm name)" "3000 daemon"
	done
	record <<<'recording simpleperf version=1; compress; piece 1; flush; piece 2; flush'
	clean
	same "$(pieces)" "0:1 0:2"
}

@test "with --tail-synthesize the metadata and the first maps come last, and are passed on first" {
	for form in '' --pipe; do
		record $form <<-EOF
			recording tail-synthesize; cpu 0; cpu 1; compress
			mmap /later addr=0x2000; comm renamed; select cpu=1; piece 1; flush; round; round
			select cpu=0; piece 2; flush; record 82; comm renamed time=0; comm idle pid=7 time=0
			synthesize; mmap /first addr=0x1000 time=0; mmap /later addr=0x2000 time=0
		EOF
		clean
		same "$(pieces)" "1:1 0:2"
		same "$(row map time path)" "0 /first,1000000000 /later"
		same "$(row comm time name)" "0 idle,1000001000 renamed"
	done
	record <<<'recording tail-synthesize; piece 1'
	demux 1
	says "perf writes that only as it exits"
}

# bats test_tags=slow
@test "with --tail-synthesize, trace beyond the memory limit waits in a file" {
	record <<<'recording tail-synthesize raw; repeat 40; piece 1; ignore 1<<20; flush; round; end
		synthesize'
	clean
	same "$(cs-stat --json out | jq .bytes)" $((40 * (25 + (1 << 20))))
}

@test "recordings that are joined with cat are each read, in any form" {
	record <<<'piece 1' && mv in file
	record --pipe <<<'piece 2' && mv in pipe
	record <<<'recording killed; piece 3' && mv in killed
	zstd -q file pipe
	head -c 5000 /dev/zero >padding
	cat file pipe file.zst killed pipe.zst file padding file >in
	for input in 'cat in' 'zstd -c file pipe file killed pipe file file'; do
		$input >joined
		demux 0 joined
		same "$(pieces)" "0:1 0:2 0:1 0:3 0:2 0:1 0:1"
		demux 0 - < <(cat joined)
		same "$(pieces)" "0:1 0:2 0:1 0:3 0:2 0:1 0:1"
	done
	echo note | cat file - >in
	demux 0
	says "from byte $(stat -c %s file), is not perf data"
}

@test "a recording that fails does not cost the next" {
	record <<<'piece 2' && mv in next
	for form in '' --pipe; do
		for text in 'record 11 00; piece 1' 'recording no-info; comm a'; do
			record $form <<<"$text"
			cat in next >joined
			demux 1 joined
			[[ $(pieces) == *0:2 ]]
			demux 1 - < <(cat joined)
			[[ $(pieces) == *0:2 ]]
		done
	done
	record <<<'piece 1; flush; bytes 0100000000000000; comm a'
	demux 1 - < <(cat in next)
	says "a damaged record, of size 0"
	same "$(pieces)" "0:1 0:2"
}

@test "a large compressed file is expanded twice, first for its build IDs" {
	record <<<'recording raw; buildid /bin/prog id=0102030405060708; piece 1; ignore 1<<20; piece 2'
	zstd -q in
	cs-demux in >plain
	touch -d @0 in.zst
	clean in.zst
	cmp out plain
}

@test "perf's clock is passed on only if the counter converts to it" {
	clock() {
		record <<<"timeconv $1; piece 1"
		clean
		shown --records | sed -n 's/^clock //p'
	}
	same "$(clock 'shift=21 mult=5 zero=7 cycles=9 mask=0xffff')" \
		"shift=21 multiplier=5 zero=7 cycles=9 mask=0xffff"
	same "$(clock 'shift=21 mult=5 zero=7 old')" "shift=21 multiplier=5 zero=7 cycles=0 mask=0x0"
	same "$(clock no-zero)$(clock none)$(clock shift=64)" ""
}

@test "a directory from perf record --kcore" {
	record <<<'piece 1'
	mkdir -p perf.data/kcore_dir
	mv in perf.data/data
	clean perf.data
	same "$(row recording kcore_dir) $(pieces)" "$(pwd -P)/perf.data/kcore_dir 0:1"
}

# real_perf OUTPUT [OPTIONS]: what perf itself records of software events, on any machine.
real_perf() {
	perf record -q -N -e cpu-clock:u -e page-faults:u --switch-events -o "$@" -- \
		sh -c 'ls / >/dev/null; /bin/true'
}

can_record() {
	needs perf
	real_perf probe || skip "perf cannot record here"
}

# bats test_tags=slow
@test "what perf really records is read to its end, and found to hold no trace" {
	can_record
	for options in '' -z --buildid-mmap; do
		real_perf in $options
		real_perf - $options >piped
		for input in in piped; do
			demux 1 - < <(cat $input)
			says "no CoreSight trace"
			demux 1 $input
			says "no CoreSight trace"
		done
	done
}

# bats test_tags=slow
@test "in what perf really records, the maps and tasks are those that perf reads" {
	can_record
	for options in '' -z; do
		real_perf - $options >piped
		# AUXTRACE_INFO for version 1, with one ETMv4 that has no parameters.
		python3 -c 'import struct, sys
sys.stdout.buffer.write(struct.pack("<IHH7Q", 70, 0, 64, 3, 1, 1, 0, 0x4040404040404040, 0, 0))' |
			cat piped - >in
		demux 0
		perf script -i - --ns -F time --show-mmap-events --show-task-events <piped >theirs
		same "$(shown --records | sed -nE \
			's/^map time=([1-9][0-9]*) pid=(\S+) .*start=(\S+) size=(\S+) .*path="(.*)".*/\1 \2 \3 \4 \5/p' |
			sort)" "$(sed -nE \
			's/^ *([1-9][0-9]*)\.([0-9]+): PERF_RECORD_MMAP2 ([0-9]+).*\[(0x\w+)\((0x\w+)\).*: ..x. (.*)/\1\2 \3 \4 \5 \6/p' \
			theirs | sort)"
		for type in comm fork exit; do
			same "$(fields $type tid | wc -l)" "$(grep -c "PERF_RECORD_${type^^}" theirs)"
		done
		fields comm name | grep -qx ls
	done
}
