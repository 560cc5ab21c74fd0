#!/usr/bin/env bats
# cs-symbolize --lines, against addr2line.

load helpers
load images

write_source() {
	mkdir -p src
	cat >src/inner.h <<-'EOF'
		static inline __attribute__((always_inline)) int inner(volatile int *p)
		{
			return *p * 3;
		}
	EOF
	cat >src/prog.c <<-'EOF'
		#include "inner.h"
		static inline __attribute__((always_inline)) int middle(volatile int *p)
		{
			*p += 1;
			return inner(p) + inner(p + 1);
		}
		int unused(volatile int *p)
		{
			return middle(p) - 1;
		}
		void _start(void)
		{
			volatile int a[2];
			a[0] = 1;
			a[1] = 2;
			a[0] = middle(a);
			for (;;)
				__asm__ volatile("mov x8, 93; mov x0, 0; svc 0");
		}
	EOF
}

# frames: for each instruction of a decoded stream, its frames as FUNCTION FILE:LINE.
frames() {
	cs-symbolize --lines | cs-print --itrace=i1 --json -F ip,srcline --inline |
		jq -r '.frames[] | "\(.function) \(.file):\(.line)"'
}

# expected_frames FILE: the same from addr2line, for the run's truth.
expected_frames() {
	cut -d' ' -f2 run.truth | aarch64-linux-gnu-addr2line -fi -e "$1" |
		sed 's/ (discriminator .*//' | paste -d' ' - -
}

# trace COMPILER...: builds prog, and a copy that stays whole, and runs it.
trace() {
	needs qemu-aarch64
	write_source
	"$@" -O2 -nostdlib -static -Wl,--build-id -o prog src/prog.c
	cp prog whole
	rec-run -o run -- ./prog
	expected_frames whole >expected
	grep -qx "inner $PWD/src/inner.h:3" expected
	grep -qx "middle $PWD/src/prog.c:5" expected
}

@test "each instruction has the line and inlined calls that addr2line gives, in DWARF 3, 4 and 5" {
	for options in -gdwarf-4 -gdwarf-5 -gdwarf-3 '-g -gz' '-g -gz=zlib-gnu' '-g -ffunction-sections -Wl,--gc-sections'; do
		# shellcheck disable=SC2086
		trace aarch64-linux-gnu-gcc $options
		same "$(decode run.data | frames)" "$(<expected)"
	done
}

@test "lines are found without .debug_aranges, as clang and lld leave a program" {
	needs clang ld.lld
	trace clang --target=aarch64-linux-gnu -fuse-ld=lld -gdwarf-4
	same "$(decode run.data | frames)" "$(<expected)"
}

@test "lines come from a separate, compressed debug file" {
	trace aarch64-linux-gnu-gcc -g
	split_debug prog prog.dbg
	aarch64-linux-gnu-objcopy --add-gnu-debuglink=prog.dbg prog
	same "$(decode run.data | frames)" "$(<expected)"
}

@test "the names that dwz moved to a shared file are found under --symfs, and packed" {
	needs dwz
	trace aarch64-linux-gnu-gcc -g
	mkdir -p root/usr/lib/debug/.dwz "root$PWD"
	cp prog twin
	dwz -m root/usr/lib/debug/.dwz/common -M /usr/lib/debug/.dwz/common prog twin
	split_debug prog "$(by_build_id root/usr/lib/debug prog).debug"
	mv prog "root$PWD"
	same "$(decode run.data --symfs root | frames)" "$(<expected)"
	cs-demux run.data | cs-order | cs-pack --symfs root >packed
	rm -r root
	same "$(cs-decode packed | frames)" "$(<expected)"
}

@test "a shared debug file that is a FIFO is not read, and lines do without it" {
	needs dwz
	trace aarch64-linux-gnu-gcc -g
	cp prog twin
	dwz -m common -M "$PWD/common" prog twin
	rm common
	mkfifo common
	same "$(decode run.data | frames | sed 's/.*://')" "$(sed 's/.*://' expected)"
}

@test "an inlined C++ function has its qualified name" {
	needs aarch64-linux-gnu-g++
	aarch64-linux-gnu-g++ -g -O2 -nostdlib -static -o prog -x c++ - <<-'EOF'
		namespace space { struct Thing { void poke(int) { __asm__ volatile("inside: nop"); } }; }
		extern "C" void _start() { space::Thing().poke(1); }
	EOF
	visit 'mmap prog' inside >run.data
	same "$(decode run.data | frames | cut -d' ' -f1)" $'space::Thing::poke\n_start'
}

@test "code with no DWARF has names and no lines, and without --lines none are written" {
	program prog
	record run.data 'mmap prog'
	same "$(decode run.data | cs-symbolize --lines | records line .id)" ''
	same "$(decode run.data | cs-symbolize --lines | records symbol .name)" $'_start\nwork\nback'
	program prog work -g
	same "$(decode run.data | cs-symbolize --lines | records line .number | sort)" $'2\n3\n4'
	same "$(decode run.data | cs-symbolize | records line .id)" ''
}

@test "debug sections that zstd compressed are read" {
	trace aarch64-linux-gnu-gcc -g
	aarch64-linux-gnu-objcopy --compress-debug-sections=zstd prog
	aarch64-linux-gnu-readelf -t prog | grep ZSTD
	same "$(decode run.data | frames)" "$(<expected)"
}

# kept_lines OPTIONS...: the frames of `work`, linked among functions that nothing calls.
kept_lines() {
	{
		echo 'volatile int v; static inline void put(int n) { v = n; }'
		printf '%s\n' 'void before(void) {' "$(seq -f 'put(%g);' 200)" '}'
		printf '%s\n' 'int twin(int n) {' 'v = n;' 'return v * 5; }'
		printf '%s\n' 'int work(int n) {' 'v = n;' 'return v * 3; }'
		printf '%s\n' 'void after(void) {' "$(seq -f 'put(%g);' 200)" '}'
	} >prog.c
	printf '%s\n' 'extern volatile int v; int alike(int n) {' 'v = n;' 'return v * 9; }' >other.c
	aarch64-linux-gnu-gcc -g -O1 -ffunction-sections -nostdlib -Wl,-ework "$@" -o prog other.c prog.c
	rec-text >run.data <<<'symbols prog base=0; start work; atoms E; timestamp'
	decode run.data --image prog | frames
}

@test "the lines of dropped functions are not given to the code that lies over them, even at address 0" {
	kept_lines -static >expected
	same "$(cut -d' ' -f1 expected | uniq)" work
	same "$(kept_lines -Wl,--gc-sections -static-pie)" "$(<expected)"
	same "$(kept_lines -Wl,--gc-sections,-Ttext=0,--build-id=none -static)" "$(<expected)"
	same "$(address prog work)" 0
}
