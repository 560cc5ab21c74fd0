#!/usr/bin/env bats
# cs-pack: a stream that needs no other file.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

ordered() {
	cs-demux "$1" | cs-order
}

# Two programs under ./root, each run by a process of its own.
two_programs() {
	program root/first one
	program root/second two
	record run.data 'mmap /first elf=root/first buildid
		start _start; timestamp; atoms EE; address back; exception call back+4; timestamp
		select pid=200; mmap /second elf=root/second'
}

# file_frame ID SIZE, and data_frame ID < BYTES
file_frame() {
	{ little_endian 4 "$1" && little_endian 1 0 && little_endian 8 "$2" && printf '/x\0\0\0\0\0'; } | frame 16
}

data_frame() {
	cat >plain
	zstd -qc plain >compressed
	{ little_endian 4 "$1" "$(stat -c %s compressed)" && cat compressed; } | frame 17
}

@test "a real run, packed before or after ordering, decodes exactly and has names with no file left" {
	needs qemu-aarch64
	mkdir -p root/lib
	cp -L /usr/aarch64-linux-gnu/lib/{ld-linux-aarch64.so.1,libc.so.6} root/lib
	aarch64-linux-gnu-gcc -g -O2 -o root/demo "$ROOT/fixtures/programs/demo.c"
	split_debug root/demo "$(by_build_id root/usr/lib/debug root/demo).debug"
	rec-run --sysroot "$PWD/root" --symfs "$PWD/root" --repeat 2 --relocate -o run -- root/demo 20 >output
	ordered run.pipe | cs-pack --symfs root -z >after 2>errors
	cs-demux run.data | cs-pack --symfs root 2>>errors | cs-order >before
	[[ ! -s errors ]]
	(($(stat -c %s before) < $(du -sb root | cut -f1) * 2 / 3))
	rm -r root
	for packed in before after; do
		same "$(records file '"\(.role) \(.path)"' <$packed | sort)" "$(printf '%s\n' 'code /demo' \
			'code /lib/ld-linux-aarch64.so.1' 'code /lib/libc.so.6' 'debug /demo')"
		cs-decode $packed | cs-symbolize --lines >symbolized
		cs-print --itrace=i1 -F tid,ip symbolized | squeeze | sort -s -n -k1,1 | cmp - run.truth
		records symbol .name <symbolized | grep -x next_term
		records line .file <symbolized | grep -x "$ROOT/fixtures/programs/demo.c"
	done
}

@test "an embedded file is preferred to the one at its path" {
	program prog
	record run.data 'mmap prog'
	ordered run.data | cs-pack >packed
	program prog rebuilt
	same "$(cs-decode packed | named)" "$(ran)"
}

@test "a file of several pieces arrives whole" {
	assemble prog <<<'.globl _start; _start: nop; bl work; back: svc 0; .skip 5000000; work: nop; nop; ret'
	record run.data 'mmap prog'
	ordered run.data | cs-pack >packed
	rm prog
	(($(records file_data .id <packed | wc -l) > 1))
	same "$(cs-decode packed | named)" "$(ran)"
}

@test "two builds with one path are both embedded, and told apart" {
	program first one
	program second two
	install -D first "$(by_build_id cache first)/elf"
	install -D second root/prog
	record run.data 'mmap /prog elf=first buildid
		start _start; timestamp; atoms EE; address back; exception call back+4; timestamp
		select pid=200; mmap /prog elf=second'
	ordered run.data | cs-pack --symfs root --buildid-dir cache >packed
	rm -r root cache
	same "$(cs-decode packed | named)" "$(ran one && ran two)"
}

@test "what is missing is named, and packing again adds only that" {
	two_programs
	mv root/first .
	ordered run.data | cs-pack --symfs root >once 2>errors
	same "$(<errors)" "cs-pack: not packed: /first (build ID $(build_id first)): not found; try --symfs DIR"
	mv first root
	cs-pack --symfs root once >twice
	same "$(records file '"\(.id) \(.path)"' <twice)" $'1 /first\n2 /second'
	cs-pack --symfs root twice | cmp - twice
	rm -r root
	same "$(cs-decode twice | named)" "$(ran one && ran two)"
}

@test "a file with the wrong build ID is not embedded" {
	two_programs
	cp root/second root/first
	ordered run.data | cs-pack --symfs root >packed 2>errors
	grep -q 'not packed: /first .* has another build ID' errors
	same "$(records file .path <packed)" /second
}

@test "joined packed streams keep their own files" {
	for name in one two; do
		program prog $name
		record run.data 'mmap prog'
		ordered run.data | cs-pack -z
	done >joined
	rm prog
	same "$(cs-decode joined | named)" "$(ran one && ran two)"
}

@test "the kernel's code, names and modules are embedded, and only the text of kcore" {
	kernel vmlinux
	kernel running 'b patched'
	assemble loaded -Wl,-Ttext=0,-e,0 <<<'.globl entry; entry: nop; ret'
	assemble secrets -Wl,-e,0 <<<'.skip 1000000'
	kcore_of running $((TEXT + SLIDE)) loaded "$TEXT" secrets $((TEXT + 0x1000000)) >kcore
	{ kallsyms_of running "$SLIDE" && kallsyms_of loaded "$TEXT" my_mod | grep -v ' _'; } >kallsyms
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE"); mmap [my_mod] kernel addr=$TEXT
		start handler el=1; atoms EE; address $TEXT; atoms E; timestamp"
	ordered run.data | cs-pack -k vmlinux --kcore kcore --kallsyms kallsyms >packed
	rm vmlinux kcore kallsyms
	same "$(records file .role <packed | sort | xargs)" 'code kallsyms kcore kcore'
	same "$(records file 'select(.size > 100000)' <packed)" ''
	same "$(cs-decode packed | named)" $'handler+0x0 1\npatched+0x0 1\nentry+0x0 2'
	cs-pack packed | cmp - packed
}

@test "the text that kcore lists twice is embedded once, and none of the data that is mapped with it" {
	kernel running 'b patched'
	aarch64-linux-gnu-objcopy --pad-to $((TEXT + 0x100000)) running padded
	kcore_of padded $((TEXT + SLIDE)) padded $((TEXT + SLIDE)) >kcore
	{ kallsyms_of running "$SLIDE" && printf '%x D _etext\n' $((TEXT + SLIDE + 10000)); } >kallsyms
	rec-text >run.data <<<"$(kernel_map running "$SLIDE" | sed s/size=4096/size=0x100000/)
		start handler el=1; atoms EE; timestamp"
	ordered run.data | cs-pack --kcore kcore --kallsyms kallsyms >packed
	same "$(records file 'select(.role == "kcore") | .size' <packed)" $((64 + 56 + 10000))
	same "$(cs-decode packed | named)" $'handler+0x0 1\npatched+0x0 1'
}

@test "the kernel is left out when only user code was traced" {
	kernel vmlinux
	program prog
	record run.data "recording user-only; $(kernel_map vmlinux 0); mmap prog"
	same "$(ordered run.data | cs-pack -k vmlinux | records file .path)" "$PWD/prog"
}

@test "a vmlinux is embedded for a recording with no map of the kernel" {
	kernel vmlinux
	rec-text >run.data <<<"symbols vmlinux; $(handled)"
	ordered run.data | cs-pack -k vmlinux >packed
	rm vmlinux
	same "$(cs-decode packed | named)" "$(kernel_ran)"
}

@test "the vdso is embedded where it is found, and is otherwise no cause for a warning" {
	program vdso.so
	record run.data 'mmap [vdso] elf=vdso.so buildid'
	ordered run.data | cs-pack >bare 2>errors
	[[ ! -s errors ]]
	install -D vdso.so "$(by_build_id cache vdso.so)/vdso"
	cs-pack --buildid-dir cache bare >packed
	same "$(cs-decode packed | named)" "$(ran)"
}

@test "the code of --image is embedded with its place" {
	program prog
	aarch64-linux-gnu-objcopy -O binary -j .text prog raw
	record run.data 'symbols prog'
	ordered run.data | cs-pack --image "raw@$(address prog _start)" >raw.cs
	cs-demux run.data | cs-pack --image prog | cs-order >elf.cs
	rm prog raw
	same "$(cs-decode elf.cs | named)" "$(ran)"
	same "$(cs-decode raw.cs | cs-print --ranges -F count | xargs)" '2 3 1'
}

@test "a snapshot's memory dump is embedded" {
	program prog
	mkdir snapshot
	aarch64-linux-gnu-objcopy -O binary -j .text prog snapshot/code.bin
	record snapshot/trace.bin 'symbols prog' --bare
	printf '%s\n' '[snapshot]' version=1.0 '[device_list]' a=core.ini b=etm.ini '[trace]' metadata=trace.ini \
		>snapshot/snapshot.ini
	printf '%s\n' '[device]' name=core class=core type=Cortex-A53 \
		'[dump]' file=code.bin "address=0x$(address prog _start)" >snapshot/core.ini
	printf '%s\n' '[device]' name=etm class=trace_source type=ETM4 '[regs]' TRCCONFIGR=0x840 \
		TRCTRACEIDR=0x10 TRCIDR0=0x28000ea1 TRCIDR1=0x4100f430 TRCIDR2=0x20001088 >snapshot/etm.ini
	printf '%s\n' '[trace_buffers]' buffers=etb '[etb]' name=etb file=trace.bin format=coresight \
		'[source_buffers]' etm=etb '[core_trace_sources]' core=etm >snapshot/trace.ini
	ordered snapshot | cs-pack >packed
	rm -r snapshot
	same "$(cs-decode packed | cs-print --ranges -F count | xargs)" '2 3 1'
}

@test "an embedded name is never a place to write, and nothing is left behind" {
	program root/out/prog
	mkdir -p root/up away/tmp away/here
	record run.data 'mmap up/../out/prog elf=root/out/prog'
	ordered run.data | cs-pack --symfs root >packed
	cd away/here
	same "$(export TMPDIR=../tmp && cs-decode ../../packed | named)" "$(ran)"
	same "$(find .. -mindepth 1 | sort)" $'../here\n../tmp'
}

@test "an embedded file that is too large, overlong, damaged or out of place is refused" {
	needs zstd
	rec-text <<<'comm sh' | cs-demux | cs-order | unchecked >empty
	refuses() {
		{ head -c -16 empty && cat && tail -c 16 empty; } >bad
		for stage in cs-decode cs-pack; do
			run -1 --separate-stderr $stage -o out bad
			[[ $stderr == *"$1"* ]]
		done
	}
	file_frame 1 $((9 << 30)) | refuses 'the limit is 8 GiB'
	for id in 1 2 3 4 5; do file_frame $id $((8 << 30)); done | refuses 'more than 32 GiB'
	file_frame 2 10 | refuses 'out of sequence'
	echo text | data_frame 1 | refuses 'was not announced'
	{ file_frame 1 4 && echo 'too long' | data_frame 1; } | refuses 'the embedded /x is damaged'
	{ file_frame 1 $((1 << 30)) && head -c 9M /dev/zero | data_frame 1; } | refuses 'is damaged'
}

@test "a decoded stream is refused" {
	two_programs
	decode run.data --symfs root >decoded
	run -1 --separate-stderr cs-pack -o out decoded
	[[ $stderr == *"has been decoded already"* && ! -e out ]]
}

@test "a stream is private once it holds a kernel's addresses, or a file that was private" {
	umask 022
	kernel vmlinux
	kallsyms_of vmlinux 0 >kallsyms
	rec-text >kernel.data <<<"$(kernel_map vmlinux 0); $(handled)"
	program prog
	record run.data 'mmap prog'
	ordered run.data | cs-pack -o open
	ordered kernel.data | cs-pack -k vmlinux --kallsyms kallsyms -o kernel
	chmod go= prog
	ordered run.data | cs-pack >closed
	cs-pack -o repacked closed
	cs-decode kernel >decoded
	same "$(stat -c %a open kernel closed repacked decoded | xargs)" '644 600 600 600 600'
}

@test "an embedded file that does not expand is reported, and gives no code" {
	program prog
	record run.data 'mmap prog'
	ordered run.data | cs-pack | unchecked >packed
	rm prog
	little_endian 4 0 | dd of=packed bs=1 seek=$(($(stat -c %s packed) - $(frames_from 17 <packed | wc -c) + 100)) conv=notrunc status=none
	run -3 --separate-stderr cs-decode -o decoded packed
	[[ $stderr == *"the embedded $PWD/prog: damaged"* ]]
}
