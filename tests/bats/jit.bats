#!/usr/bin/env bats
# Code that is made at run time: BPF programs, and jitdumps and perf maps laid out as Linux's specifications say.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

CODE=0x7000000000
MS=1000000
NOP=0xd503201f RET=0xd65f03c0

# jit_header TIME [FLAGS] [PADDING]
jit_header() {
	little_endian 4 0x4a695444 1 40 183 "${3:-0}" 100
	little_endian 8 "$1" "${2:-0}"
}

# jit_record TYPE TIME < BODY
jit_record() {
	cat >body
	little_endian 4 "$1" $((16 + $(stat -c %s body)))
	little_endian 8 "$2"
	cat body
}

# jit_load TIME ADDRESS INDEX NAME INSTRUCTION...
jit_load() {
	{
		little_endian 8 0 "$2" "$2" $((4 * ($# - 4))) "$3"
		printf '%s\0' "$4"
		little_endian 4 "${@:5}"
	} | jit_record 0 "$1"
}

# jit_lines TIME ADDRESS [OFFSET LINE FILE]...
jit_lines() {
	local time=$1 address=$2
	shift 2
	{
		little_endian 8 "$address" $(($# / 3))
		for ((; $#; )); do
			little_endian 8 $((address + $1))
			little_endian 4 "$2" 0
			printf '%b\0' "$3"
			shift 3
		done
	} | jit_record 2 "$time"
}

# Statements: at 5 s on perf's clock, the process maps memory for code, and its dump.
opening() {
	echo "comm jit; time 5000*$MS; mmap //anon addr=$CODE size=0x2000; mmap $PWD/jit-100.dump addr=0x7100000000"
}

# runs MILLISECONDS ADDRESS: statements for one call, that long after the opening.
runs() {
	echo "time (5000+$1)*$MS; start $2; timestamp; atoms E; timestamp; flush; round"
}

# The dump's clock is 3 s behind perf's. `second` takes the place of `first` after 100 ms.
two_functions() {
	{
		jit_header $((2000 * MS))
		jit_load $((2001 * MS)) $CODE 1 first $NOP $RET
		jit_load $((2100 * MS)) $CODE 2 'second (int)' $NOP $NOP $NOP $RET
	} >jit-100.dump
	rec-text "$@" >run.data <<<"$(opening); $(runs 2 $CODE); $(runs 80 $CODE); $(runs 101 $CODE)"
}

two_ran() {
	printf '%s\n' 'first+0x0 2' 'first+0x0 2' 'second (int)+0x0 4'
}

@test "a jitdump gives the code and name that an address had at each time" {
	two_functions
	same "$(decode run.data | named)" "$(two_ran)"
	same "$(decode run.data | records image 'select(.kind == "jit") | .path')" "$PWD/jit-100.dump"
}

@test "a jitdump is found under --symfs, and is named when it is missing or is no jitdump" {
	two_functions
	install -D jit-100.dump "root$PWD/jit-100.dump"
	echo 'this is some text that is no shorter than a header' >jit-100.dump
	same "$(decode run.data --symfs root | named)" "$(two_ran)"
	run -3 --separate-stderr decode run.data -o decoded
	[[ $stderr == *"$PWD/jit-100.dump cannot be read as code"* ]]
	rm jit-100.dump
	run -3 --separate-stderr decode run.data -o decoded
	[[ $stderr == *"$PWD/jit-100.dump: not found; try --symfs DIR"* ]]
}

@test "moved code keeps its name, lines follow their function, and a cut last record is left out" {
	{
		jit_header $((2000 * MS))
		jit_lines $((2001 * MS)) $CODE 0 10 a.js 4 11 '\xff' 12 7 b.js
		jit_load $((2001 * MS)) $CODE 7 lined $NOP $NOP $NOP $RET
		jit_load $((2001 * MS)) $((CODE + 64)) 8 bare $RET
		little_endian 8 0 $((CODE + 0x1000)) $CODE $((CODE + 0x1000)) 16 7 | jit_record 1 $((2050 * MS))
		jit_load $((2051 * MS)) $((CODE + 0x1000)) 9 cut $RET | head -c -1
	} >jit-100.dump
	rec-text >run.data <<<"$(opening); $(runs 2 $CODE+64); $(runs 60 $CODE+0x1000)"
	same "$(decode run.data | named)" $'bare+0x0 1\nlined+0x0 4'
	same "$(decode run.data | cs-symbolize --lines | cs-print --itrace=i1 --json -F ip,srcline | jq -r .srcline)" \
		"$(printf '%s\n' null a.js:10 a.js:11 a.js:11 b.js:7)"
}

@test "V8's header time, which is of another clock, and the 64 that it adds to lines do no harm" {
	local uptime=$((30 * 86400000 * MS))
	{
		jit_header 1798545188700259 0 0xdeadbeef
		jit_lines $uptime $CODE 64 10 a.js 68 11 a.js
		jit_load $uptime $CODE 1 first $NOP $RET
	} >jit-100.dump
	rec-text >run.data <<<"$(opening); $(runs 2 $CODE)"
	same "$(decode run.data | cs-symbolize --lines | records line .number)" $'10\n11'
}

@test "times in ticks of the architecture's counter go through the recording's conversion" {
	{
		jit_header 1 1
		jit_load $((2500 * MS + MS / 2)) $CODE 1 first $NOP $RET
		jit_load $((2550 * MS)) $CODE 2 'second (int)' $NOP $NOP $NOP $RET
	} >jit-100.dump
	rec-text >run.data <<<"timeconv mult=2; $(opening); $(runs 2 $CODE); $(runs 98 $CODE); $(runs 102 $CODE)"
	same "$(decode run.data | named)" "$(two_ran)"
}

@test "with no times to tell two functions at one address apart, neither is guessed" {
	two_functions
	jit_load $((2200 * MS)) $((CODE + 64)) 3 alone $RET >>jit-100.dump
	rec-text >run.data <<<"recording per-thread no-time no-timestamps; $(opening)
		start $CODE; atoms E; start $CODE+64; atoms E"
	same "$(decode run.data 2>errors | named)" 'alone+0x0 1'
}

@test "a jitdump survives cs-pack and cs-split" {
	two_functions
	cs-demux run.data | cs-order | cs-pack >packed
	rm jit-100.dump
	same "$(cs-decode packed | named)" "$(two_ran)"
	cs-pack packed | cmp - packed
	cs-split -o shards packed >list
	same "$(xargs cs-decode <list | named)" "$(two_ran)"
}

@test "a jitdump that grows while the trace is read gives its later code" {
	two_functions --pipe
	mv jit-100.dump whole
	rec-text --pipe <<<"$(opening); $(runs 2 $CODE)" | cs-demux | cs-order >early
	rec-text --pipe <<<"$(runs 101 $CODE)" | cs-demux | cs-order >late
	for stage in cs-decode cs-pack; do
		head -c $((40 + 56 + 6 + 8)) whole >jit-100.dump
		interrupted early late cp whole jit-100.dump | $stage >$stage.cs
	done
	same "$(named <cs-decode.cs)" $'first+0x0 2\nsecond (int)+0x0 4'
	rm jit-100.dump
	same "$(cs-decode cs-pack.cs | named)" $'first+0x0 2\nsecond (int)+0x0 4'
}

@test "a perf map names the addresses of its own process, with the later of two names" {
	mkdir -p root/tmp
	printf '%s\r\n' "${CODE#0x} 20 old" "$CODE 10 void run(int)" 'not a line' >root/tmp/perf-100.map
	echo "${CODE#0x} 20 theirs" >root/tmp/perf-200.map
	rec-text >run.data <<-EOF
		mmap //anon addr=$CODE; start $CODE+4; timestamp; atoms E; start $CODE+0x18; atoms E; timestamp
		select pid=200; mmap //anon addr=$CODE; start $CODE; timestamp; atoms E; timestamp
	EOF
	cs-demux run.data | cs-order | cs-pack --symfs root >packed
	for source in "decode run.data --symfs root" "cs-decode packed"; do
		same "$($source 2>errors | { cs-symbolize || true; } | records symbol .name)" $'void run(int)\nold\ntheirs'
	done
}

@test "a BPF program is decoded and named from the recording alone, also where another was before" {
	local at=0xffff800080100000
	rec-text >run.data <<-EOF
		ksymbol bpf_prog_1_one $at code=1f2003d5c0035fd6; start $at el=1; timestamp; atoms E; timestamp
		ksymbol bpf_prog_2_two $at code=1f2003d51f2003d5c0035fd6; start $at el=1; timestamp; atoms E; timestamp
	EOF
	cs-demux run.data | cs-order | cs-pack >packed
	cs-split -o shards packed >list
	same "$(xargs cs-decode <list | named)" $'bpf_prog_1_one+0x0 2\nbpf_prog_2_two+0x0 3'
	same "$(decode run.data | cs-symbolize | records symbol .size)" $'0x8\n0xc'
}
