#!/usr/bin/env bats
# cs-gdb and cs-gdbserver, under a real gdb. The programs' flow comes from an emulator.
# bats file_tags=slow
# shellcheck disable=SC2016,SC2154 # $pc is gdb's, and run sets stderr

load helpers
load images

STORED=$ROOT/fixtures/streams/1.0

setup_file() {
	needs gdb-multiarch aarch64-linux-gnu-gcc qemu-aarch64
	cd "$BATS_FILE_TMPDIR" || return
	echo 'int twice(int x)
	{
		return 2 * x;
	}' >library.c
	cat >prog.c <<-'EOF'
		int twice(int), total = 5;
		const char greeting[] = "hello";
		static int middle(int x)
		{
			int y = twice(x);
			return y + 1;
		}
		int main(void)
		{
			total += middle(1);
			total += middle(2);
			total += middle(3);
			return 0;
		}
	EOF
	aarch64-linux-gnu-gcc -g -shared -fPIC -o libtwice.so library.c
	aarch64-linux-gnu-gcc -g -o prog prog.c -L. -ltwice -Wl,-rpath,"$PWD",-z,now
	rec-run --build-ids mmap --irq 50 -o run -- ./prog
	cs-demux run.data | cs-order | cs-decode | cs-symbolize -o run.cs
	export RUN=$PWD/run.cs
}

# debug STREAM COMMAND...: what gdb says, where 'at' prints the stack as FUNCTION:LINE...
debug() {
	local command options=()
	cat >at.py <<-'EOF'
		def at():
		    frame, names = gdb.newest_frame(), []
		    while frame and frame.pc():
		        names.append(f"{frame.name()}:{frame.find_sal().line}")
		        frame = frame.older()
		    print("at", *names)
	EOF
	for command in "${@:2}"; do
		[[ $command != at ]] || command='python at()'
		options+=(-ex "$command")
	done
	cs-gdb "$1" -nx -batch -x at.py "${options[@]}" 2>&1 </dev/null
}

stacks() {
	debug "$@" | sed -n 's/^at //p'
}

@test "breakpoints are met in both directions, with their stacks, through a shared library" {
	same "$(stacks "$RUN" 'break twice' rc at rc at rc at c at delete 'break main' rc at)" \
		"$(printf 'twice:3 middle:5 main:%s\n' 12 11 10 11)"$'\nmain:10'
}

@test "step, next and finish go by lines and calls, forwards and backwards" {
	same "$(stacks "$RUN" 'break main' rc delete next at step at step at finish at finish at next at \
		reverse-next at reverse-step reverse-step at reverse-finish at | sed '8,$s/main:.*/main/')" "$(
		cat <<-'EOF'
			main:11
			middle:5 main:11
			twice:3 middle:5 main:11
			middle:5 main:11
			main:11
			main:12
			main:11
			middle:6 main
			main
		EOF
	)"
}

@test "stepping by instructions visits what the emulator ran, in both directions" {
	cat >walk.py <<-'EOF'
		def walk(command):
		    for _ in range(300):
		        print(f"pc {gdb.newest_frame().pc():x}")
		        gdb.execute(command, to_string=True)
	EOF
	debug "$RUN" 'source walk.py' rsi 'python walk("rsi")' rc 'python walk("si")' | sed -n 's/^pc //p' >got
	cut -d ' ' -f 2 "$BATS_FILE_TMPDIR/run.truth" >ran
	same "$(<got)" "$(tail -n 300 ran | tac && head -n 300 ran)"
}

@test "code, source and constants can be read, and no register or variable has a value" {
	debug "$RUN" 'break twice' rc list disassemble 'print greeting' 'print total' 'print x' \
		'print $x0' 'print $sp' 'print $pc = 0' >said || true
	grep -F 'return 2 * x;' said
	grep -E 'ret$' said
	same "$(grep '^\$' said)" $'$1 = "hello"\n$2 = <unavailable>\n$3 = <unavailable>'
	same "$(grep -c '^Cannot access memory' said)" 2
	grep 'Could not write register' said
}

@test "a whole stack ends at its outermost frame, with no complaint" {
	debug "$RUN" bt >said
	[[ $(tail -n 1 said) == *' in _start ()' ]]
}

@test "a packed and compressed stream needs no other file, and leaves none" {
	mkdir tmp && cs-decode -z "$STORED/packed.cs" >'a "b" $(c).cs'
	same "$(TMPDIR=$PWD/tmp stacks 'a "b" $(c).cs' at)" 'leaf:14 _start:5'
	same "$(ls -A tmp)" ''
}

@test "a crash stops at the instruction that faulted, in the thread that ran last" {
	assemble prog <<-'EOF'
		.globl _start; .type _start, %function; .type wait, %function; .type bad, %function
		_start: cbz x0, 1f; bl wait
		1: bl bad; .size _start, .-_start
		wait: svc #0; ret; .size wait, .-wait
		bad: nop; ldr x0, [x0]; ret; .size bad, .-bad
	EOF
	rec-text >perf.data <<-'EOF'
		cpu 0; cpu 1; comm "a<b>&\x1b" exec; mmap prog; fork pid=100 tid=101
		select cpu=0 tid=100; start _start; timestamp; atoms NE; exception call wait+4; timestamp; flush
		select cpu=1 tid=101; start _start; timestamp; atoms EE; exception data-fault bad+4; timestamp; flush
	EOF
	decode perf.data | cs-symbolize >run.cs
	debug run.cs 'info threads' 'x/i $pc' at 'thread apply all python at()' 'break wait' rc 'x/i $pc' >said
	grep -E '^\* +[0-9]+ +Thread 101 "a<b>&\\x1b" .* in bad \(\)' said
	grep -E '<bad\+4>:\s+ldr' said
	same "$(sed -n 's/^at //p' said | sort -u)" $'bad:0 _start:0\nwait:0 _start:0'
	grep -F '[Switching to Thread 100]' said
}

@test "crossing a gap stops and says so, and a caller that is returned to later is on the stack" {
	assemble prog -g <<-'EOF'
		.globl _start; .type _start, %function; .type leaf, %function
		_start: bl leaf
			b _start
		.size _start, .-_start
		leaf: nop
			ret
		.size leaf, .-leaf
	EOF
	rec-text >perf.data <<-'EOF'
		comm prog exec; mmap prog; start _start; atoms E; exception irq leaf+4; overflow
		start leaf; atoms E; address _start+4; atoms E; flush
	EOF
	decode perf.data 2>/dev/null | cs-symbolize >run.cs
	debug run.cs rc at rc at next next at si at >said
	same "$(grep -E '^(at|Crossed)' said | cut -d : -f 1,2 | cut -c 1-37)" "$(
		cat <<-'EOF'
			Crossed a gap in the trace (overflow)
			at leaf:5 _start
			at _start:2
			Crossed a gap in the trace (overflow)
			at leaf:6 _start
			at _start:3
		EOF
	)"
	same "$(stacks run.cs rsi at)" 'leaf:6 _start:2'
}

@test "libraries that held one address in turn each get their own breakpoints" {
	for name in one two; do
		assemble $name -Wl,-Ttext-segment=0x800000,-e,$name <<<".globl $name; .type $name, %function; $name: ret; .size $name, 4"
		mv $name $name.so
	done
	assemble prog <<<'.globl _start; .type _start, %function; _start: blr x0; svc #0; b _start; .size _start, 12'
	rec-text >perf.data <<-'EOF'
		comm prog exec; mmap prog
		mmap one.so; start _start; timestamp; atoms E; address one; atoms E; address _start+4
		exception call _start+8; timestamp; flush
		mmap two.so; start _start+8; timestamp; atoms EE; address two; atoms E; address _start+4
		exception call _start+8; timestamp; flush
	EOF
	decode perf.data >run.cs
	same "$(stacks run.cs 'set breakpoint pending on' 'break one' 'break two' rc at rc at c at)" \
		"$(printf '%s:0 _start:0\n' two one two)"
}

@test "a kernel has its lines from vmlinux, or its names and code from a kcore, above user code" {
	kernel vmlinux
	assemble prog <<<'.globl _start; .type _start, %function; _start: svc #0; nop; .size _start, 8'
	mkdir -p run/kcore_dir
	rec-text >run/data <<-EOF
		$(kernel_map vmlinux "$SLIDE"); comm prog exec; mmap prog
		start _start; exception call _start+4; address vector context el=1; atoms EE; flush
	EOF
	decode run -k vmlinux >vmlinux.cs
	same "$(stacks vmlinux.cs at)" 'handler:6 vector:4 _start:0'

	kcore_of vmlinux $((TEXT + SLIDE)) >run/kcore_dir/kcore
	kallsyms_of vmlinux "$SLIDE" >run/kcore_dir/kallsyms
	decode run | cs-symbolize >kcore.cs
	debug kcore.cs at 'break vector' rc at 'disassemble handler' >said
	same "$(sed -n 's/^at //p' said)" $'handler:0 vector:0 _start:0\nvector:0 _start:0'
	same "$(awk '/<\+[0-9]+>:/ { print $NF }' said | xargs)" 'nop nop ret'
}

@test "a module has its lines, in each of its sections" {
	kernel vmlinux
	mkdir -p root/lib/modules
	aarch64-linux-gnu-gcc -g -c -o module.o -x assembler - <<-'EOF'
		.type entry, %function; entry: nop
			bl cold; nop; .size entry, 12
		.section .text.unlikely, "ax"; .type cold, %function; cold: nop
			ret; .size cold, 8
	EOF
	aarch64-linux-gnu-ld -r --build-id -o root/lib/modules/mod.ko module.o
	rec-text >perf.data <<-EOF
		$(kernel_map vmlinux "$SLIDE")
		mmap /lib/modules/mod.ko kernel elf=root/lib/modules/mod.ko addr=$((TEXT - 0x100000)) buildid
		start entry el=1; atoms EE; flush
	EOF
	decode perf.data --symfs root -k vmlinux >run.cs
	same "$(stacks run.cs at)" 'cold:4 entry:2'
}

@test "a stripped function is delimited, so that it can be left" {
	aarch64-linux-gnu-gcc -s -o prog "$BATS_FILE_TMPDIR"/{prog,library}.c
	rec-run -o run -- ./prog
	decode run.data | cs-symbolize >run.cs
	debug run.cs 'set breakpoint pending on' 'break exit' rc reverse-finish reverse-stepi at reverse-next at >said
	grep -E '^at prog\+0x[0-9a-f]+:0 ' said
	run -1 grep 'Cannot find bounds' said
}

@test "a separate debug file gives lines, wherever cs-decode found it" {
	mkdir -p "root/usr/lib/debug$PWD" "root$PWD"
	assemble prog -g <<<'.globl _start; .type _start, %function; _start: nop
		b _start; .size _start, 8'
	aarch64-linux-gnu-objcopy --only-keep-debug prog "root/usr/lib/debug$PWD/prog.debug"
	aarch64-linux-gnu-objcopy -S --add-gnu-debuglink "root/usr/lib/debug$PWD/prog.debug" prog "root$PWD/prog"
	rec-text <<<'comm prog exec; mmap prog buildid; start _start; atoms E; flush' >perf.data
	rm prog
	decode perf.data --symfs root >run.cs
	same "$(stacks run.cs at)" _start:2
}

@test "Cortex-M firmware steps by Thumb instructions, into a handler and out" {
	needs arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -g -nostdlib -static -x assembler -o firmware.elf - <<-'EOF'
		.syntax unified; .cpu cortex-m4; .thumb; .globl _start
		.thumb_func; _start: bl work
			b _start; .size _start, .-_start
		.thumb_func; work: nop.w
			nop
			bx lr; .size work, .-work
		.thumb_func; tick: nop
			bx lr; .size tick, .-tick
	EOF
	rec-text --bare=raw >dump <<-'EOF'
		recording no-timestamps no-context; symbols firmware.elf
		start _start thumb aarch32; atoms E; exception 15 work thumb; address tick thumb; atoms E
	EOF
	cs-demux --raw --framing=none --core Cortex-M33 dump | cs-order | cs-decode --image firmware.elf |
		cs-symbolize >run.cs
	same "$(stacks run.cs at rsi at rsi at 'break tick' c at)" \
		$'tick:8 work:4 _start:2\ntick:7 work:4 _start:2\n_start:2\ntick:7 work:4 _start:2'
}

@test "a 32-bit program is followed between A32 and T32" {
	needs arm-linux-gnueabihf-gcc qemu-arm
	echo '__attribute__((target("arm"))) void wide(void)
	{
	}
	void _start(void)
	{
		wide();
		__asm__("mov r0, #0; mov r7, #1; svc 0");
	}' | arm-linux-gnueabihf-gcc -g -fomit-frame-pointer -nostdlib -static -o prog -x c -
	rec-run -o run -- ./prog
	decode run.data >run.cs
	same "$(stacks run.cs 'break wide' rc at finish at reverse-step at)" $'wide:3 _start:6\n_start:7\nwide:3 _start:6'
}

@test "--pid chooses a process" {
	cs-decode "$STORED/packed.cs" >run.cs
	cs-gdb --pid 100 run.cs -nx -batch -ex 'info threads' | grep 'Thread 100 "loop"'
	run -1 cs-gdb --pid 7 run.cs -nx -batch
	[[ $output == *"no instruction ran in process 7"* ]]
}

@test "a cut stream is shown as far as it goes, and an undecoded one is refused" {
	head -c -24 "$RUN" >cut.cs
	run -1 debug cut.cs 'break main' rc at
	[[ $output == *"cut short"*"at main:10" ]]
	run -1 debug "$STORED/ordered.cs" at
	[[ $output == *"put cs-decode before"* ]]
}

@test "the server answers sound packets, and asks again for others" {
	packet() { printf '$%s#%02x' "$1" $(($(printf %s "$1" | od -An -v -tu1 | xargs | tr ' ' +) & 255)); }
	same "$({ printf 'noise$g#00' && packet m401018,4 && printf - && packet m0,4 && packet qUnknown &&
		packet "m$(printf %020000d 0)"; } | cs-gdbserver --pid 200 "$STORED/decoded.cs")" \
		"-+$(packet 1f2003d5)$(packet 1f2003d5)+$(packet E01)+\$#00+\$#00"
}
