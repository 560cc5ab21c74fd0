#!/usr/bin/env bats
# Binaries that are cut, replaced or rewritten, before or during a decode, never give wrong code.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

# far_program FILE INSTRUCTIONS: `late` lies many pages after `early`.
far_program() {
	assemble "$1" -Wl,--build-id=0x0123456789abcdef <<<".globl _start
		_start: early: nop; ret; .skip 200000; late: $2"
}

# while_decoding COMMAND...: runs it between the trace of `early` and that of `late`.
while_decoding() {
	far_program prog 'nop; nop; ret'
	far_program other 'ret; nop; nop'
	touch -d '1 minute ago' prog
	for part in early late; do
		rec-text --pipe <<<"mmap prog; time 2000000000-${#part}*1000000; start $part; timestamp; atoms E; timestamp" |
			cs-demux | cs-order >$part
	done
	interrupted early late "$@" | cs-decode 2>errors >decoded
	cs-print --ranges -F count decoded | xargs
}

@test "a binary that is overwritten or emptied during a decode gives a gap and a message" {
	for command in 'cp other prog' 'truncate -s 0 prog'; do
		# shellcheck disable=SC2086
		same "$(while_decoding $command)" 2
		grep -q 'prog: changed while it was being decoded' errors
	done
}

@test "a binary that is deleted or renamed over during a decode still gives its own code" {
	same "$(while_decoding mv other prog)" '2 3'
	same "$(while_decoding rm prog)" '2 3'
}

@test "a binary that is emptied while cs-symbolize runs gives no more names" {
	while_decoding true
	unchecked <decoded >whole
	local rest
	rest=$(frames_from 28672 <whole | wc -c)
	{
		head -c $((8 * (2 << 20) + 64 - rest)) whole
		: >prog
		tail -c $((rest - 8 * (2 << 20) - 64)) whole
	} | cs-symbolize 2>errors >symbolized
	same "$(records symbol .name <symbolized)" _start
	grep -q 'prog: changed while it was being read' errors
}

@test "a binary that is cut short is not verified, gives the code that it has, and yields to a whole one" {
	far_program prog 'nop; nop; ret'
	rec-text >run.data <<<'mmap prog buildid; start early; atoms E; start late; atoms E; timestamp'
	install -D prog "$(by_build_id cache prog)/elf"
	truncate -s 100000 prog
	decode run.data 2>errors >decoded
	same "$(records image .status <decoded && cs-print --ranges -F count decoded | xargs)" $'truncated\n2'
	grep -q "$PWD/prog is cut short" errors
	same "$(decode run.data --buildid-dir cache | cs-print --ranges -F count | xargs)" '2 3'
}

# here MMAP-ARGUMENTS: a recording of prog, with no build ID, that says it was made on this machine.
here() {
	record run.data "hostname $(uname -n); osrelease $(uname -r)
		mmap prog major=$(stat -c %Hd prog) minor=$(stat -c %Ld prog) inode=$(stat -c %i prog) $*"
}

status_of() {
	{ decode run.data "$@" 2>errors || true; } | records image .status
}

@test "on the recording machine, a file with another inode or a later time than the recording is refused" {
	program prog
	here
	same "$(status_of)" unverified
	touch -d tomorrow prog
	same "$(status_of)" replaced
	grep -q "$PWD/prog has been replaced or changed since the recording.*--symfs DIR" errors
	install -D prog "root$PWD/prog"
	same "$(status_of --symfs root)" unverified
	cp prog copy && touch -d yesterday copy && mv copy prog
	same "$(status_of)" replaced
}

@test "on the recording machine, an inode number that has been used again is refused" {
	needs lsattr
	program prog
	local generation
	generation=$(lsattr -v prog | cut -d' ' -f1) || skip "this file system has no generations"
	here generation="$generation"
	same "$(status_of)" unverified
	here generation=$((generation + 1))
	same "$(status_of)" replaced
}

@test "another machine's inode numbers and times say nothing of the files here" {
	program prog
	record run.data 'hostname elsewhere; mmap prog major=1 minor=1 inode=1'
	touch -d tomorrow prog
	same "$(status_of)" unverified
}

@test "two files that had one path and no build ID are two images" {
	program prog
	here "
		start _start; timestamp; atoms EE; address back; exception call back+4; timestamp
		select pid=200; mmap prog inode=1"
	same "$(status_of)" $'unverified\nreplaced'
	cs-demux run.data | cs-order | cs-pack >packed 2>errors
	rm prog
	same "$(cs-decode packed 2>errors | records image .status)" $'unverified\nmissing'
}
