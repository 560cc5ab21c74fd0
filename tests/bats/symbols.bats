#!/usr/bin/env bats
# The names that cs-symbolize gives.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

# names_at FILE ADDRESS...
names_at() {
	visit "mmap $1" "${@:2}" >visit.data
	decode visit.data | names
}

# agrees_on_plt OBJDUMP FILE: each entry's first instruction has the name that objdump gives it.
agrees_on_plt() {
	"$1" -d -j .plt "$2" | sed -n 's/^0*\([0-9a-f]*\) <\(.*@plt\)>:$/0x\1 \2/p' >entries
	(($(wc -l <entries) >= 3))
	# shellcheck disable=SC2046
	visit "mmap $2 base=0" $(cut -d' ' -f1 entries) >visit.data
	same "$(decode visit.data | names)" "$(cut -d' ' -f2 entries)"
}

use_lld() {
	needs ld.lld
	mkdir lld
	ln -s "$(command -v ld.lld)" lld/ld
}

@test "every instruction of a real run has the name that perf gives it" {
	needs qemu-aarch64 perf
	ldd "$(command -v perf)" >libraries || true
	grep -q libopencsd libraries || needs "a perf linked with OpenCSD"
	aarch64-linux-gnu-gcc -O2 -static -o demo "$ROOT/fixtures/programs/demo.c"
	rec-run --per-thread --metadata 1 --slice 1000 -o run -- ./demo 20 >output
	perf script -i run.data --itrace=i1i -F ip,sym,symoff | squeeze | sort -u >perf.txt
	decode run.data | cs-symbolize | cs-print --itrace=i1 -F ip,sym,symoff | squeeze | sort -u >ours.txt
	(($(wc -l <ours.txt) > 2000))
	# This perf does not name a static program's PLT, and lets a label split _start.
	grep -hE '@plt| __wrap_main' ours.txt perf.txt | sed 's/ .*/ /; s/^/^/' >apart
	diff <(grep -vf apart perf.txt) <(grep -vf apart ours.txt)
}

@test "a label lasts until the next, but does not split a function or outlast its section" {
	assemble prog <<-'EOF'
		.globl _start
		_start: nop; nop
		.word 0xd503201f
		nop
		.type sized, %function
		sized: nop
		inner: nop
		.size sized, . - sized
		nop
		last: nop
		.section .other, "ax"
		nop
	EOF
	same "$(names_at prog _start+4 _start+8 _start+12 inner inner+4 last last+4)" \
		"$(printf '%s\n' _start _start _start sized '[unknown]' last '[unknown]')"
}

@test "aliases are ranked by size, strength, binding, underscores and length" {
	assemble prog <<-'EOF'
		.macro function names:vararg
		.irp name, \names
		.type \name, %function; .size \name, 4; \name:
		.endr
		nop
		.endm
		.globl _start, unsized_global, __global, plain, __underscored, tiny, lengthy
		.weak weak_and_long
		_start: nop
		unsized_global: function _sized
		function weak_and_long, _local
		function local_and_long, __global
		function __underscored, plain
		function tiny, lengthy
	EOF
	same "$(names_at prog _start+{4,8,12,16,20})" "$(printf '%s\n' _sized _local __global plain lengthy)"
}

@test "a block that runs on into the next function has both names" {
	assemble prog <<<'.globl _start; _start: nop; nop; next: nop; svc 0'
	rec-text >run.data <<<'mmap prog; start _start; exception call next+8; timestamp'
	same "$(decode run.data | cs-symbolize | cs-print --itrace=i1 -F ip,sym,symoff | awk '{ print $2 }')" \
		"$(printf '%s\n' _start+0x0 _start+0x4 next+0x0 next+0x4)"
}

@test "a stripped library has the names that it exports" {
	aarch64-linux-gnu-gcc -shared -o full.so -x c - <<<'static int own(void) { return 1; }
		int exported(void) { return own(); }'
	aarch64-linux-gnu-strip -o lib.so full.so
	same "$(names_at "$PWD/lib.so elf=full.so" exported own)" $'exported\n[unknown]'
}

@test "a stripped program has the names in its .gnu_debugdata" {
	needs xz
	program prog
	record run.data 'mmap prog'
	split_debug prog mini
	xz mini
	aarch64-linux-gnu-objcopy --add-section .gnu_debugdata=mini.xz prog
	same "$(decode run.data | named)" "$(ran)"
}

@test "PLT entries are named as objdump names them, with and without BTI and PAC" {
	for options in -pie -no-pie '-no-pie -Wl,-z,force-bti' -Wl,-z,pac-plt \
		'-no-pie -Wl,-z,force-bti,-z,pac-plt'; do
		# shellcheck disable=SC2086
		aarch64-linux-gnu-gcc $options -o demo "$ROOT/fixtures/programs/demo.c" 2>warnings
		agrees_on_plt aarch64-linux-gnu-objdump demo
	done
}

@test "a call through lld's PLT reaches the entry of the function that the source names" {
	use_lld
	for options in -Wl,-z,now -Wl,-z,force-bti -Wl,-z,force-bti,-z,pac-plt; do
		aarch64-linux-gnu-gcc -Blld $options -shared -nostdlib -o lib.so -x assembler - 2>warnings \
			<<<'entry: bl first; bl second; bl _ZN5space5thirdEv'
		rec-text >run.data <<<'mmap lib.so
			repeat 3; start entry+4*i; atoms EE; timestamp; end'
		same "$(decode run.data | named | grep -v entry | cut -d' ' -f1)" \
			"$(printf '%s@plt+0x0\n' first second space::third)"
	done
}

@test "AArch32 PLT entries are named, from GNU ld and lld" {
	needs arm-linux-gnueabihf-gcc
	use_lld
	for options in -marm -Wl,--long-plt -Blld; do
		arm-linux-gnueabihf-gcc $options -shared -nostdlib -o lib.so -x assembler - \
			<<<'.arm; entry: bl first; bl second; bl third'
		rec-text >run.data <<<'mmap lib.so base=0x10000000
			repeat 3; start entry+4*i aarch32; atoms EE; timestamp; end'
		same "$(decode run.data | named | grep -v entry | cut -d' ' -f1)" \
			"$(printf '%s@plt+0x0\n' first second third)"
	done
}

@test "the PLT entry of an indirect function has that function's name" {
	assemble prog <<-'EOF'
		.globl _start
		_start: bl chosen
		.type chosen, %gnu_indirect_function
		chosen: ret
	EOF
	rec-text >run.data <<<'mmap prog; start _start; atoms EE; timestamp'
	same "$(decode run.data | names)" $'_start\nchosen@plt'
}

@test "a Thumb function starts at its even address" {
	needs arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -nostdlib -static -o prog -x assembler - <<-'EOF'
		.syntax unified; .thumb; .globl _start
		.thumb_func; _start: nop; bl callee; .size _start, . - _start
		.thumb_func; callee: nop; nop; bx lr; .size callee, . - callee
	EOF
	rec-text >run.data <<<'mmap prog; start _start thumb aarch32; atoms EE; timestamp'
	same "$(decode run.data | named)" $'_start+0x0 2\ncallee+0x0 3'
}

@test "C++ and Rust names are demangled, without parameters or hash" {
	while read -r mangled plain; do
		program prog "$mangled"
		record run.data 'mmap prog'
		same "$(decode run.data | cs-symbolize | records symbol 'select(.linkage_name != "") | .name, .linkage_name')" \
			"$plain"$'\n'"$mangled"
	done <<-'EOF'
		_ZN5space5Thing6methodEid space::Thing::method
		_ZNSt6vectorIiSaIiEE9push_backERKi std::vector<int, std::allocator<int> >::push_back
		_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE core::ptr::drop_in_place<u8>
		_RNvNtCs1234_7mycrate3foo3bar mycrate::foo::bar
	EOF
}

@test "a name that would demangle to gigabytes, or nests too deeply, stays as it is" {
	local doubling=_Z1fI1AIiiE deep digit
	for digit in {1..9} {A..Z}; do
		doubling+="S0_IS${digit}_S${digit}_E"
	done
	deep=_Z1fI$(printf 'P%.0s' {1..20000})iEvv
	for name in "${doubling}Evv" "$deep"; do
		program prog "$name"
		record run.data 'mmap prog'
		same "$(decode run.data | named)" "$(ran "$name")"
	done
}

@test "a separate debug file is found by build ID or by link, under --symfs" {
	program full
	record run.data 'mmap /usr/bin/prog elf=full'
	mkdir -p root/usr/bin
	cp full root/usr/bin/prog
	split_debug root/usr/bin/prog linked.dbg
	aarch64-linux-gnu-objcopy --add-gnu-debuglink=linked.dbg root/usr/bin/prog
	same "$(decode run.data --symfs root | names | uniq)" '[unknown]'
	for place in "$(by_build_id root/usr/lib/debug full).debug" "$(by_build_id root/.debug full)/debug" \
		root/usr/bin/{,.debug/}linked.dbg root/usr/lib/debug/usr/bin/{linked.dbg,prog.debug,prog}; do
		install -D linked.dbg "$place"
		same "$(decode run.data --symfs root | named)" "$(ran)"
		rm "$place"
	done
}

@test "the debug file of another build is not used, by its build ID or else its checksum" {
	for id in sha1 none; do
		program prog work -Wl,--build-id=$id
		program other wrong -Wl,--build-id=$id,-z,max-page-size=4096
		record run.data 'mmap prog'
		split_debug prog prog.dbg
		aarch64-linux-gnu-objcopy --add-gnu-debuglink=prog.dbg prog
		same "$(decode run.data | named)" "$(ran)"
		split_debug other prog.dbg
		same "$(decode run.data | names | uniq)" '[unknown]'
	done
}

@test "a file that has changed or gone since decoding gives a warning and no names" {
	program prog
	record run.data 'mmap prog'
	decode run.data >decoded
	program prog rebuilt -Wl,--build-id=md5
	run -0 --separate-stderr names <decoded
	same "$(uniq <<<"$output")" '[unknown]'
	[[ $stderr == "cs-symbolize: $PWD/prog: its build ID has changed"* ]]
	rm prog
	run -0 --separate-stderr names <decoded
	[[ $stderr == "cs-symbolize: $PWD/prog: No such file"* ]]
}

@test "a file with no build ID gives names after it is copied, but not after it is rebuilt" {
	program prog work -Wl,--build-id=none
	record run.data 'mmap prog'
	decode run.data >decoded
	cp prog copy && mv copy prog
	same "$(named <decoded)" "$(ran)"
	program prog rebuilt -Wl,--build-id=none
	same "$(names <decoded 2>errors | uniq)" '[unknown]'
	grep -q 'prog: it has changed since cs-decode read it' errors
}

@test "a debug link that has the program's own name passes over the program" {
	program bin/prog
	record run.data 'mmap bin/prog'
	split_debug bin/prog bin/.debug/prog
	aarch64-linux-gnu-objcopy --add-gnu-debuglink=bin/.debug/prog bin/prog
	same "$(decode run.data | named)" "$(ran)"
}

# stripped_agrees TRIPLE OPTIONS...: each function of a library has its bounds once it is stripped.
stripped_agrees() {
	"$1-gcc" -O2 -shared -fPIC -nostdlib -fvisibility=hidden -fexceptions "${@:2}" -o full.so -x c - <<-'EOF'
		void outside(int *);
		static void undo(int *p) { outside(p); }
		int first(int n) { __attribute__((cleanup(undo))) int a = n; outside(&a); return a; }
		int second(int n) { int a[40] = { n }; outside(a); return a[1]; }
		int third(int n) { int a[4] = { n }; outside(a); return a[2] * n; }
		__attribute__((visibility("default"))) void outside(int *p) { *p = 1; }
	EOF
	"$1-strip" -o lib.so full.so
	"$1-nm" -nS full.so | while read -r start size _ name; do
		[[ $name != @(first|second|third) ]] || printf '%x %x\n' $((0x$start & ~1)) "0x$size"
	done >bounds
	# shellcheck disable=SC2046
	visit "mmap $PWD/lib.so base=0" $(sed 's/\(.*\) .*/0x\1+4/' bounds) >visit.data
	decode visit.data | cs-symbolize >symbolized
	same "$(records symbol '"\(.name) \(.unnamed)"' <symbolized)" "$(sed 's/\(.*\) .*/lib.so+0x\1 1/' bounds)"
}

@test "stripped code is split into functions by .eh_frame" {
	stripped_agrees aarch64-linux-gnu
	same "$(records symbol .size <symbolized)" "$(sed 's/.* /0x/' bounds)"
}

@test "stripped AArch32 code is split into functions by .ARM.exidx" {
	needs arm-linux-gnueabihf-gcc
	CONTEXT=aarch32 stripped_agrees arm-linux-gnueabihf -marm
}

@test "a cold part belongs to the function of its own source file" {
	for name in a b; do
		aarch64-linux-gnu-gcc -c -o $name.o -x assembler - <<-EOF
			.file "$name.c"; .globl in_$name, cold_$name
			.type work, %function; work: nop; in_$name: nop; ret; .size work, .-work
			.section .text.unlikely, "ax"
			.type work.cold, %function; work.cold: nop; cold_$name: nop; ret; .size work.cold, .-work.cold
			.type work.colder, %function; work.colder: nop; ret; .size work.colder, .-work.colder
		EOF
	done
	aarch64-linux-gnu-gcc -nostdlib -static -Wl,-e,in_a -o prog a.o b.o
	visit 'mmap prog' cold_b in_a cold_a in_b cold_a+8 >run.data
	same "$(decode run.data | cs-symbolize | records symbol '"\(.id) \(.name) \(.parent)"')" \
		$'1 work 0\n2 work.cold 1\n3 work 0\n4 work.cold 3\n5 work.colder 0'
}

@test "joined streams are named each by itself" {
	program first one
	program second two
	record first.data 'mmap first'
	record second.data 'mmap second'
	same "$({ decode first.data && decode second.data; } | named)" "$(ran one && ran two)"
}

@test "a stream must be decoded, and not yet symbolized" {
	program prog
	record run.data 'mmap prog'
	cs-demux run.data | cs-order >ordered
	cs-decode ordered | cs-symbolize >symbolized
	run -1 --separate-stderr cs-symbolize -o out ordered
	[[ $stderr == *"put cs-decode before this stage"* ]]
	run -1 --separate-stderr cs-symbolize --lines -o out symbolized
	[[ $stderr == *"has been symbolized already"* ]]
	run -2 cs-symbolize --symfs . symbolized
}

@test "a damaged binary never stops the stages" {
	aarch64-linux-gnu-gcc -g -O2 -o good "$ROOT/fixtures/programs/demo.c"
	visit "mmap $PWD/prog elf=good" main is_prime report _start-16 >run.data
	cs-demux run.data | cs-order >ordered
	local size
	size=$(stat -c %s good)
	RANDOM=1
	for round in {1..30}; do
		cp good prog
		for _ in {1..6}; do
			# The tables that are parsed lie at the two ends of the file.
			at=$((RANDOM % 3 ? size - 1 - RANDOM % 8000 : 64 + RANDOM % 2000))
			little_endian 2 $RANDOM | dd of=prog bs=1 seek=$at conv=notrunc status=none
		done
		((round % 10)) || truncate -s $((size - RANDOM)) prog
		run cs-decode -o decoded ordered
		((status == 0 || status == 3))
		run "-$status" cs-symbolize --lines -o symbolized decoded
	done
}
