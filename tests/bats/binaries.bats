#!/usr/bin/env bats
# Which file cs-decode takes code from, and what it says when there is none.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

# refused RECORDING STATUS [OPTIONS]: nothing decodes, and the image has that status.
refused() {
	cs-demux "$1" | cs-order >ordered
	run -3 --separate-stderr cs-decode -o decoded "${@:3}" ordered
	same "$(cs-stat --json decoded | jq -r '.instructions, .images[].status')" "0"$'\n'"$2"
}

@test "a binary is found at its recorded path, and verified by the build ID in its map" {
	program prog
	record plain.data 'mmap prog'
	record checked.data 'mmap prog buildid' --pipe
	same "$(decode plain.data | named)" "$(ran)"
	same "$(decode plain.data | records image '.status, .file')" "unverified"$'\n'"$PWD/prog"
	same "$(decode checked.data | records image '.status, .build_id')" "verified"$'\n'"$(build_id prog)"
}

@test "--symfs replaces the recorded path and never falls back to it" {
	program prog recorded
	program "root$PWD/prog" replacement
	mkdir empty
	record run.data 'mmap prog'
	same "$(decode run.data --symfs root | named)" "$(ran replacement)"
	refused run.data missing --symfs empty
}

@test "a missing binary is named, with its build ID, the loss and the remedy" {
	program prog
	record run.data 'mmap /gone/prog elf=prog buildid'
	refused run.data missing
	[[ $stderr == *"/gone/prog (build ID $(build_id prog)): not found, "*"% of the trace not decoded; try --symfs DIR"* ]]
}

@test "a file with another build ID, or none, is never decoded against" {
	program prog
	record map.data 'mmap prog buildid'
	record table.data 'buildid prog; mmap prog'
	record record.data 'buildid prog record; mmap prog' --pipe
	for option in --build-id=0x0123456789abcdef --build-id=none; do
		program prog work -Wl,$option
		for recording in map.data table.data record.data; do
			refused $recording mismatched
			[[ $stderr == *"$PWD/prog has another build ID"* ]]
		done
	done
}

@test "a build ID matches when the recorder padded it to 20 bytes, or cut it there" {
	local long=00112233445566778899aabbccddeeff0123456789abcdef0123456789abcdef
	for ids in "${long:0:16} ${long:0:16}000000000000000000000000" \
		"${long:0:32} ${long:0:32}00000000" "$long ${long:0:40}"; do
		program prog work "-Wl,--build-id=0x${ids% *}"
		record run.data "buildid prog id=${ids#* }; mmap prog"
		same "$(decode run.data | records image .status)" verified
		same "$(decode run.data | named)" "$(ran)"
	done
}

@test "a build ID that comes after its file was used, and contradicts it, is reported" {
	program prog
	record run.data 'mmap prog'
	cs-demux run.data | cs-order | unchecked >ordered
	rec-text --pipe <<<'buildid prog id=0123456789abcdef record' | cs-demux | unchecked >late
	{ head -c -16 ordered && frames_from 13 <late; } >spliced
	same "$(records build_id .build_id <spliced)" 0123456789abcdef
	run --separate-stderr cs-decode -o decoded spliced
	[[ $stderr == *"(build ID 0123456789abcdef): $PWD/prog has another build ID, but was used"* ]]
}

@test "two builds that had one path are two images" {
	program first one
	program second two
	mkdir "$(by_build_id cache first)" "$(by_build_id cache second)"
	cp first "$(by_build_id cache first)/elf"
	cp second "$(by_build_id cache second)/elf"
	record run.data 'mmap /bin/prog elf=first buildid
		start _start; timestamp; atoms EE; address back; exception call back+4; timestamp
		select pid=200; mmap /bin/prog elf=second buildid'
	same "$(decode run.data --buildid-dir cache | named)" "$(ran one && ran two)"
}

@test "perf's build-ID cache is searched: in the home directory, under --symfs, or where told" {
	needs perf
	program prog
	record run.data 'mmap prog buildid'
	perf --buildid-dir "$PWD/cache" buildid-cache --add prog
	program prog rebuilt
	same "$(decode run.data --buildid-dir cache | named)" "$(ran)"
	mkdir -p home root
	mv cache home/.debug
	same "$(decode run.data | named)" "$(ran)"
	refused run.data missing --symfs root
	mv home/.debug root
	same "$(decode run.data --symfs root | named)" "$(ran)"
}

@test "the vdso comes from the build-ID cache, and never from this machine's other kernel" {
	program vdso.so
	record run.data 'mmap [vdso] elf=vdso.so buildid'
	record piped.data 'mmap [vdso] elf=vdso.so' --pipe
	refused run.data missing
	refused piped.data missing
	mkdir "$(by_build_id home/.debug vdso.so)"
	cp vdso.so "$(by_build_id home/.debug vdso.so)/vdso"
	same "$(decode run.data | named)" "$(ran)"
}

@test "on the recording machine, a pipe's vdso is the decoder's own if that is Arm code" {
	visit "hostname $(uname -n); osrelease $(uname -r); arch $(uname -m)
		mmap [vdso] addr=0x7f00000000" 0x7f00000300 >run.data
	if [[ $(uname -m) == aarch64 ]]; then
		same "$(decode run.data | records image .file)" '[vdso]'
	else
		refused run.data missing
	fi
}

@test "a file for another architecture is never used" {
	program prog
	record run.data 'mmap prog'
	little_endian 2 62 | dd of=prog bs=1 seek=18 conv=notrunc status=none # EM_X86_64
	refused run.data foreign
	[[ $stderr == *"$PWD/prog is built for another architecture"* ]]
}

@test "a FIFO, a directory, text or a debug file at the recorded path gives no code" {
	program prog
	record run.data "mmap $PWD/thing elf=prog buildid"
	for make in 'mkfifo thing' 'mkdir thing' 'touch thing' 'cp run.data thing' \
		'aarch64-linux-gnu-objcopy --only-keep-debug prog thing'; do
		$make
		refused run.data unreadable
		rm -r thing
	done
}

@test "paths may hold blanks, and end in (deleted)" {
	program 'root/my dir/a b'
	record run.data 'mmap "/my dir/a b (deleted)" elf="root/my dir/a b"'
	same "$(decode run.data --symfs root | named)" "$(ran)"
}

@test "memory with no file is not looked for" {
	program prog
	for path in //anon '[heap]' '[stack]' '[anon:jit]' '/memfd:jit (deleted)' '/dev/zero (deleted)'; do
		mkdir -p "root/$(dirname "$path")"
		cp prog "root/$path"
		record run.data "mmap \"$path\" elf=prog"
		refused run.data missing --symfs root
		same "$(records image .kind <decoded)" anonymous
	done
}

@test "code and names are right wherever the linker puts a segment in the file" {
	needs ld.lld
	mkdir lld
	ln -s "$(command -v ld.lld)" lld/ld
	for options in -Wl,-z,separate-code -Wl,-z,max-page-size=65536,-Ttext=0x12345000 \
		-Blld '-Blld -Wl,-pie' '-Blld -Wl,--execute-only' '-Blld -Wl,-z,separate-code'; do
		# shellcheck disable=SC2086
		program prog work $options
		record run.data 'mmap prog'
		same "$(decode run.data | named)" "$(ran)"
	done
}

@test "--image places an ELF file by its segments, moved or not, and raw bytes at an address" {
	program prog work -Wl,-Ttext-segment=0x400000
	aarch64-linux-gnu-objcopy -O binary -j .text prog raw@1.bin
	record run.data 'symbols prog'
	record moved.data 'symbols prog base=0x100000'
	same "$(decode run.data --image prog | named)" "$(ran)"
	same "$(decode moved.data --image prog@0x500000 | named)" "$(ran)"
	same "$(decode run.data --image "raw@1.bin@$(address prog _start)" | cs-print --ranges -F ip | squeeze)" \
		"$(address prog _start && address prog work && address prog back)"
}

@test "a file or directory that an option names must be usable" {
	program prog
	record run.data 'mmap prog'
	cs-demux run.data | cs-order >ordered
	mkfifo fifo
	while IFS='|' read -r option message; do
		run -1 --separate-stderr cs-decode "$option" -o decoded ordered
		[[ $stderr == *"$message"* ]]
	done <<-'EOF'
		--symfs=nowhere|--symfs: nowhere: No such file
		--buildid-dir=prog|prog: not a directory
		--vmlinux=ordered|ordered: not an ELF file
		--kallsyms=fifo|fifo: not a regular file
		--kcore=nowhere|--kcore: nowhere: No such file
		--image=ordered|say where it lies with FILE@ADDRESS
	EOF
}

@test "images hold no descriptors" {
	program prog
	mkdir root
	for i in {1..100}; do
		ln prog "root/$i"
		echo "mmap /$i elf=prog base=$i<<24; start work; atoms E; timestamp"
	done | rec-text >run.data
	ulimit -n 40
	same "$(decode run.data --symfs root | named | uniq -c | squeeze)" '100 work+0x0 3'
}

@test "a program in a memfd is found by its build ID, in its map or in the table" {
	program prog
	install -D prog "$(by_build_id cache prog)/elf"
	for id in 'mmap "/memfd:x (deleted)" elf=prog buildid' \
		'buildid "/memfd:x (deleted)" elf=prog; mmap "/memfd:x (deleted)" elf=prog'; do
		record run.data "$id"
		same "$(decode run.data --buildid-dir cache | named)" "$(ran)"
	done
}

@test "neither a path, a release nor a debug link leaves --symfs by .." {
	program outside/prog
	kernel outside/vmlinux
	mkdir -p root/bin root/boot/vmlinux- root/usr/lib/debug
	for path in /../outside/prog /bin/../../outside/prog ../outside/prog; do
		record run.data "symbols outside/prog; mmap $path addr=_start&0-4096 size=4096"
		refused run.data missing --symfs root
	done
	rec-text >run.data <<<"osrelease /../../../outside/vmlinux; $(kernel_map outside/vmlinux 0); $(handled)"
	refused run.data missing --symfs root

	record run.data 'mmap /bin/../../bin/./prog elf=outside/prog'
	aarch64-linux-gnu-strip -o root/bin/prog outside/prog
	printf '../../outside/prog\0\0\0\0\0\0' >debuglink
	aarch64-linux-gnu-objcopy --add-section .gnu_debuglink=debuglink root/bin/prog
	same "$(decode run.data --symfs root | records image '.status, .debug_file')" unverified
}

@test "a flat --symfs holds files and debug files by their base names" {
	program flat/prog
	record run.data 'mmap /usr/bin/prog elf=flat/prog'
	split_debug flat/prog flat/prog.debug
	same "$(decode run.data --symfs flat,flat | named)" "$(ran)"
	refused run.data missing --symfs flat,hierarchy
	install -D -t odd,flat/usr/bin flat/prog
	same "$(decode run.data --symfs odd,flat | records image .status)" unverified
}

@test "a file that may not be read is called so" {
	program prog
	record run.data 'mmap prog'
	cs-demux run.data | cs-order >ordered
	chmod 0 prog
	run -3 --separate-stderr without_privilege cs-decode -o decoded ordered
	[[ $stderr == *"$PWD/prog: no permission to read"* ]]
}

@test "Intel HEX and S-records are refused with a command that converts them" {
	program prog
	record run.data 'symbols prog'
	cs-demux run.data | cs-order >ordered
	for format in ihex srec; do
		aarch64-linux-gnu-objcopy -O $format -j .text prog plain
		{ printf '\357\273\277\r\n' && cat plain; } >marked
		iconv -t UTF-16 plain >wide
		for file in marked wide@0 plain@400000; do
			run -1 --separate-stderr cs-decode --image $file -o decoded ordered
			[[ $stderr =~ \`(objcopy -I ${format}[^\`]*)\` ]]
		done
		# shellcheck disable=SC2086 # the words of the command
		aarch64-linux-gnu-${BASH_REMATCH[1]}
		same "$(cs-decode --image "code.bin@$(address prog _start)" ordered | cs-print --ranges -F count | xargs)" '2 3 1'
	done
}

@test "--image has the code that runs from RAM, in a section of its own or among the data" {
	echo 'SECTIONS { .text 0x8000000 : { *(.text) } .data 0x2000000 : AT(0x8001000) { *(.data) } }' >ram.lds
	assemble prog -g -T ram.lds <<-'EOF'
		.globl _start; _start: nop; bl work
		back: svc 0
		.data; .type work, %function
		work: nop; nop; ret; .size work, .-work
	EOF
	record run.data 'symbols prog'
	same "$(decode run.data --image prog | named)" "$(ran)"
	# As a scatter-loading linker leaves it: the segment has only the address in flash.
	aarch64-linux-gnu-objcopy --set-section-flags .data=alloc,load,code prog scattered
	local index
	index=$(aarch64-linux-gnu-readelf -lW scattered | awk '$2 ~ /^0x/ { n++ } $3 ~ /^0x0*2000000$/ { print n - 1 }')
	little_endian 8 0x8001000 | dd of=scattered bs=1 seek=$((64 + 56 * index + 16)) conv=notrunc status=none
	same "$(decode run.data --image scattered | named)" "$(ran)"
}

@test "overlays at one address give no code" {
	echo 'SECTIONS { .text 0x8000000 : { *(.text) } OVERLAY 0x2000000 : AT(0x8001000) { .a { *(.a) } .b { *(.b) } } }' >overlay.lds
	assemble prog -T overlay.lds -Wl,--build-id=none <<-'EOF'
		.globl _start; _start: nop; bl work
		back: svc 0
		.section .a, "ax"; other: ret
		.section .b, "ax"; work: nop; nop; ret
	EOF
	record run.data 'symbols prog'
	same "$(decode run.data --image prog 2>errors | cs-print --ranges -F count | xargs)" '2 1'
	grep -q 'overlays share address 0x2000000' errors
}
