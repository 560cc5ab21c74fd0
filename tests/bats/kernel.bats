#!/usr/bin/env bats
# Kernel trace through the whole pipeline, with small stand-ins for kernels and modules.
# shellcheck disable=SC2153,SC2154 # images.bash sets SLIDE, and run sets stderr

load helpers
load images

MODULE_ADDRESS=$((TEXT + SLIDE - 0x100000))

# Statements: the kernel runs with `handler` patched to branch to `patched`.
handled_patched() {
	echo 'start vector el=1; timestamp; atoms EEE; address leave; atoms E; timestamp'
}

patched_ran() {
	printf '%s\n' 'vector+0x0 2' 'handler+0x0 1' 'patched+0x0 1' 'leave+0x0 1'
}

# saved DIRECTORY FILE SLIDE: what `perf record --kcore` saves of a kernel.
saved() {
	mkdir -p "$1"
	kcore_of "$2" $((TEXT + $3)) >"$1/kcore"
	kallsyms_of "$2" "$3" >"$1/kallsyms"
}

# module FILE [TEXT BEFORE]: its calls are left to the kernel's linker.
module() {
	mkdir -p "$(dirname "$1")"
	aarch64-linux-gnu-gcc -g -c -o module.o -x assembler - <<-EOF
		.globl helper, cold
		entry: nop; bl helper
		second: bl exported
		third: bl elsewhere
		helper: cbz x0, cold; ret
		.section .init.text, "ax"; setup: nop; ret
		${2:-}
		.section .text.unlikely, "ax"; .balign 64
		cold: nop; nop; nop; ret
	EOF
	echo 'SECTIONS { .text 0 : { *(.text) } }' >module.lds
	aarch64-linux-gnu-ld -r --build-id -T module.lds -o "$1" module.o
}

# module_run KERNEL-SLIDE: entry, helper and cold, back in second, then the kernel and third.
module_run() {
	rec-text <<-EOF
		$(kernel_map vmlinux "$1")
		mmap /lib/modules/my-mod.ko kernel elf=root/lib/modules/my-mod.ko addr=$MODULE_ADDRESS buildid
		start entry el=1; timestamp; atoms EEE; address second; atoms EE; timestamp
	EOF
}

module_ran() {
	printf '%s\n' 'entry+0x0 2' 'helper+0x0 1' 'cold+0x0 4' 'second+0x0 1' 'exported+0x0 2'
}

@test "vmlinux is moved by the slide that the kernel's map gives, as perf or simpleperf writes it" {
	kernel vmlinux
	for map in "$(kernel_map vmlinux 0)" "$(kernel_map vmlinux "$SLIDE")" "$(kernel_map vmlinux "$SLIDE" old)" \
		"mmap [kernel.kallsyms]_stext kernel elf=vmlinux base=$SLIDE start=_stext pgoff=0 size=0-1-_stext"; do
		rec-text >run.data <<<"$map; $(handled)"
		same "$(decode run.data -k vmlinux | named)" "$(kernel_ran)"
	done
	same "$(decode run.data -k vmlinux | cs-print --ranges -F ip | head -n 1 | squeeze)" \
		"$(address vmlinux vector "$SLIDE")"
}

@test "with a map that kptr_restrict zeroed, or none, vmlinux is not moved unless kallsyms says so" {
	kernel vmlinux
	kallsyms_of vmlinux "$SLIDE" | grep -v ' _text$' >kallsyms # as without KALLSYMS_ALL
	for map in 'mmap [kernel.kallsyms]_text kernel addr=0 size=0' 'comm sh'; do
		rec-text >run.data <<<"$map; symbols vmlinux; $(handled)"
		same "$(decode run.data -k vmlinux | named)" "$(kernel_ran)"
		rec-text >run.data <<<"$map; symbols vmlinux base=$SLIDE; $(handled)"
		same "$(decode run.data -k vmlinux --kallsyms kallsyms | named)" "$(kernel_ran)"
	done
}

@test "vmlinux is found by release under --symfs and by build ID in the cache, and is verified" {
	kernel vmlinux
	kernel other 'b patched'
	rec-text >run.data <<<"osrelease 6.1.0-test; buildid [kernel.kallsyms] kernel elf=vmlinux
		$(kernel_map vmlinux "$SLIDE"); $(handled)"
	install -D vmlinux root/usr/lib/debug/boot/vmlinux-6.1.0-test
	install -D other root/boot/vmlinux-6.1.0-test
	install -D vmlinux "$(by_build_id cache vmlinux)/elf"
	same "$(decode run.data --symfs root | named)" "$(kernel_ran)"
	same "$(decode run.data --buildid-dir cache | named)" "$(kernel_ran)"
	run -3 --separate-stderr decode run.data -k other -o decoded
	[[ $stderr == *"$PWD/other has another build ID"*"try -k VMLINUX"* ]]
}

@test "kcore gives the code of a patched kernel, and vmlinux its names and lines" {
	kernel vmlinux
	kernel running 'b patched'
	mkdir perf.data
	kcore_of running $((TEXT + SLIDE)) >kcore
	install -D kcore perf.data/kcore_dir/kcore
	rec-text >perf.data/data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled_patched)"
	same "$(decode perf.data -k vmlinux | named)" "$(patched_ran)"
	for kcore in kcore perf.data perf.data/kcore_dir; do
		same "$(decode perf.data/data -k vmlinux --kcore $kcore | named)" "$(patched_ran)"
	done
	same "$(decode perf.data -k vmlinux | cs-symbolize --lines | records line .number | sort)" $'4\n5\n6\n7'
}

@test "kcore and kallsyms do without vmlinux, saved with the recording or in the cache" {
	kernel running 'b patched'
	saved perf.data/kcore_dir running "$SLIDE"
	rec-text >perf.data/data <<<"$(kernel_map running "$SLIDE" buildid); $(handled_patched)"
	same "$(decode perf.data | named)" "$(patched_ran)"

	kernel unpatched
	saved "cache/[kernel.kcore]/$(build_id running)/2026010100000000" running "$SLIDE"
	saved "cache/[kernel.kcore]/$(build_id running)/2026020200000000" unpatched $((SLIDE + 64))
	same "$(decode perf.data/data --buildid-dir cache | named)" "$(patched_ran)"
}

@test "the kcore of another boot is refused, but its kallsyms still gives names" {
	kernel vmlinux
	saved later vmlinux $((SLIDE + 16))
	kcore_of vmlinux $((TEXT + SLIDE)) >kcore
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled)"
	run -3 --separate-stderr decode run.data --kcore later -o decoded
	[[ $stderr == *"later: not used: it is of another boot"* ]]
	same "$(decode run.data --kcore kcore --kallsyms later/kallsyms | named)" "$(kernel_ran)"
}

@test "a kallsyms with a byte-order mark and CRLF, or in UTF-16, is read" {
	kernel vmlinux
	kallsyms_of vmlinux "$SLIDE" | grep ' _stext$' >plain
	{ printf '\357\273\277' && sed 's/$/\r/' plain; } >marked
	iconv -t UTF-16 plain >wide
	rec-text >run.data <<<"symbols vmlinux base=$SLIDE; $(handled)"
	for copy in marked wide; do
		same "$(decode run.data -k vmlinux --kallsyms $copy | named)" "$(kernel_ran)"
	done
}

@test "a kallsyms whose addresses are hidden is reported" {
	kernel vmlinux
	kallsyms_of vmlinux 0 | sed 's/^[0-9a-f]*/0000000000000000/' >hidden
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled)"
	same "$(decode run.data -k vmlinux --kallsyms hidden 2>errors | named)" "$(kernel_ran)"
	grep -q 'hidden: not used: it gives no addresses' errors
}

@test "flow that vmlinux cannot have is flagged: an unconditional branch that was not taken" {
	kernel vmlinux 'b patched'
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE")
		start vector el=1; timestamp; atoms ENE; address leave; atoms E; timestamp"
	same "$(decode run.data -k vmlinux 2>errors | cs-stat --json | jq .gaps.impossible)" 1
}

# Code that a kernel may patch, with the tables that say where. Only `plain` keeps its flow.
patchable() {
	cat <<-'EOF'
		.macro alternative name, old, new
		\name: nop; 1: \old; ret
		2: \new
		.pushsection .altinstructions, "a"; .long 1b - ., 2b - .; .short 0; .byte 4, 4; .popsection
		.endm
		.globl _stext; _stext:
		alternative was_branch, "b .+4", nop
		alternative is_branch, nop, "cbz x0, ."
		alternative plain, nop, "mov x0, x1"
		label: nop; 1: nop; ret
		.section __jump_table, "a"
		__start___jump_table: .long 1b - ., label - .; .quad 0
		__stop___jump_table:
	EOF
}

@test "without kcore, an alternative or jump label that may change the flow is a gap and no guess" {
	patchable | assemble vmlinux "-Wl,-Ttext=$TEXT,-e,_stext"
	patchable | aarch64-linux-gnu-gcc -c -o mod.ko -x assembler -
	for module_map in '' "mmap mod.ko kernel addr=$MODULE_ADDRESS"; do
		rec-text >run.data <<-EOF
			mmap [kernel.kallsyms]_stext kernel elf=vmlinux base=$SLIDE start=_stext pgoff=_stext
			$module_map
			$(printf 'start %s el=1; atoms E; timestamp\n' was_branch is_branch plain label)
		EOF
		decode run.data -k vmlinux >decoded 2>errors
		same "$(named <decoded | grep ' 3$')" 'plain+0x0 3'
		same "$(cs-stat --json decoded | jq .gaps.unreadable)" 3
		grep -q 'lacks code that the kernel patched.*record with perf record --kcore' errors
	done
}

@test "in kallsyms, a function is preferred to the mark of its section" {
	kernel vmlinux
	kcore_of vmlinux $((TEXT + SLIDE)) >kcore
	kallsyms_of vmlinux "$SLIDE" | sed 's/\(.*\) t handler/&\n\1 T __sched_text_start/' >kallsyms
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled)"
	same "$(decode run.data --kcore kcore --kallsyms kallsyms | named)" "$(kernel_ran)"
}

@test "a TEXT_POKE changes the code from its time on" {
	kernel vmlinux
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled)
		poke handler old=1f2003d5 new=03000014; $(handled_patched)
		poke handler old=03000014 new=1f2003d5; $(handled)"
	same "$(decode run.data -k vmlinux | named)" "$(kernel_ran && patched_ran && kernel_ran)"
}

@test "a bare dump of the kernel ends in its stack, from a kcore and its kallsyms alone" {
	kernel vmlinux
	saved kcore_dir vmlinux "$SLIDE"
	rec-text --bare >dump.bin <<<"symbols vmlinux base=$SLIDE; start vector el=1; timestamp; atoms EE"
	cs-demux --raw --core neoverse-n1 --reg TRCCONFIGR=0x840 dump.bin | cs-order |
		cs-decode --kcore kcore_dir | cs-symbolize | cs-calls --format=backtrace --json >stack
	same "$(jq -r '.frames[].function' stack | xargs)" 'handler vector'
}

@test "a module's calls are linked, within it and to the kernel, and it has names and lines" {
	kernel vmlinux
	module root/lib/modules/my-mod.ko
	module_run "$SLIDE" >run.data
	same "$(decode run.data --symfs root -k vmlinux | named)" "$(module_ran)"
	same "$(decode run.data --symfs root -k vmlinux | cs-symbolize --lines |
		cs-print --ranges --json -F ip,srcline | jq -r '.srcline | sub(".*:"; "")')" $'2\n5\n9\n3\n8'
}

@test "a kernel that no map names does not hide its modules" {
	kernel vmlinux
	module root/lib/modules/my-mod.ko
	kallsyms_of vmlinux "$SLIDE" >kallsyms
	# shellcheck disable=SC2317 # module_run calls it
	kernel_map() { :; }
	module_run "$SLIDE" >run.data
	same "$(decode run.data --symfs root -k vmlinux --kallsyms kallsyms | named)" "$(module_ran)"
}

@test "a compressed module is read, or else the one that it was made from" {
	needs xz gzip zstd
	kernel vmlinux
	for packing in xz:xz gzip:gz 'zstd -q --rm:zst' true:missing; do
		module my-mod.ko
		rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE")
			mmap $PWD/my-mod.ko.${packing#*:} kernel elf=my-mod.ko addr=$MODULE_ADDRESS buildid
			start entry el=1; timestamp; atoms EEE; address second; atoms EE; timestamp"
		${packing%:*} my-mod.ko
		same "$(decode run.data -k vmlinux | named)" "$(module_ran)"
	done
}

@test "a module's call to an unknown symbol, or through a veneer, is a gap and not a branch" {
	kernel vmlinux
	module root/lib/modules/my-mod.ko
	module_run $((SLIDE + 0x10000000)) >far.data
	decode far.data --symfs root -k vmlinux >decoded 2>errors
	same "$(named <decoded)" "$(module_ran | head -n 3)"
	same "$(cs-stat --json decoded | jq .gaps.unreadable)" 1

	rec-text >unknown.data <<<"$(kernel_map vmlinux "$SLIDE")
		mmap root/lib/modules/my-mod.ko kernel addr=$MODULE_ADDRESS; start third el=1; atoms EE; timestamp"
	run -3 decode unknown.data -k vmlinux -o decoded
	same "$(cs-stat --json decoded | jq .gaps.unreadable)" 1
}

@test "code after a module's PLT, whose size the kernel chose, is placed only by kallsyms" {
	kernel vmlinux
	module root/lib/modules/my-mod.ko '.section .plt, "ax"; .byte 0'
	module_run "$SLIDE" >run.data
	same "$(decode run.data --symfs root -k vmlinux 2>errors | named)" "$(module_ran | grep -vE 'helper|cold')"
	kallsyms_of vmlinux "$SLIDE" >kallsyms
	printf '%x t cold\t[%s]\n' $((MODULE_ADDRESS + 0x340)) my_mod $((MODULE_ADDRESS + 0x1000)) another >>kallsyms
	decode run.data --symfs root -k vmlinux --kallsyms kallsyms >decoded
	same "$(named <decoded)" "$(module_ran)"
	same "$(cs-print --ranges -F ip decoded | sed -n 3p | squeeze)" "$(printf %x $((MODULE_ADDRESS + 0x340)))"
}

@test "a module with no file is read from kcore and named by kallsyms, at each address that it had" {
	kernel vmlinux
	assemble loaded -Wl,-Ttext=0,-e,0 <<<'.globl entry; entry: nop; bl helper; helper: ret'
	assemble again -Wl,-Ttext=0,-e,0 <<<'.globl entry; entry: nop; nop; ret'
	kcore_of vmlinux $((TEXT + SLIDE)) loaded "$MODULE_ADDRESS" again $((MODULE_ADDRESS + 0x8000)) >kcore
	{
		kallsyms_of vmlinux "$SLIDE"
		kallsyms_of loaded "$MODULE_ADDRESS" my_mod | grep -v ' _'
		kallsyms_of again $((MODULE_ADDRESS + 0x8000)) my_mod | grep -v ' _'
	} >kallsyms
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE")
		mmap [my_mod] kernel addr=$MODULE_ADDRESS; start $MODULE_ADDRESS el=1; atoms EE; timestamp
		mmap [my_mod] kernel addr=$MODULE_ADDRESS+0x8000; start $MODULE_ADDRESS+0x8000 el=1; atoms E; timestamp"
	same "$(decode run.data --kcore kcore --kallsyms kallsyms | named)" $'entry+0x0 2\nhelper+0x0 1\nentry+0x0 3'
}

@test "where nothing maps the kernel, kallsyms places its modules and BPF programs in kcore" {
	kernel vmlinux
	assemble loaded -Wl,-Ttext=0,-e,0 <<<'.globl entry; entry: nop; bl helper; helper: ret; .balign 4096; nop; ret'
	kcore_of vmlinux $((TEXT + SLIDE)) loaded "$MODULE_ADDRESS" >kcore
	{
		kallsyms_of vmlinux "$SLIDE"
		kallsyms_of loaded "$MODULE_ADDRESS" my_mod | grep -v ' _'
		printf '%x t bpf_prog_1_count\t[bpf]\n' $((MODULE_ADDRESS + 4096))
	} >kallsyms
	rec-text >run.data <<<"start $MODULE_ADDRESS el=1; atoms EE; address $MODULE_ADDRESS+4096; atoms E; timestamp"
	cs-demux run.data | cs-order | cs-pack --kcore kcore --kallsyms kallsyms >packed
	for source in 'decode run.data --kcore kcore --kallsyms kallsyms' 'cs-decode packed'; do
		same "$($source | named)" $'entry+0x0 2\nhelper+0x0 1\nbpf_prog_1_count+0x0 2'
	done
}

# A system call from prog's `back` to the host kernel at an exception level, and its return.
system_call() {
	echo "start back; timestamp; exception call back+4; address vector context el=$1
		atoms EE; address leave; atoms E; address work context el=0; atoms E; timestamp"
}

@test "the host kernel runs at EL1, per thread too, or at EL2" {
	kernel vmlinux
	program prog
	for host in 'recording|1' 'recording per-thread|1' 'recording vmid|2' 'recording per-thread|2'; do
		rec-text >run.data <<<"${host%|*}; $(kernel_map vmlinux "$SLIDE"); mmap prog; $(system_call "${host#*|}")"
		same "$(decode run.data -k vmlinux | named)" "$(echo 'back+0x0 1' && kernel_ran && echo 'work+0x0 3')"
	done
}

@test "a guest at EL1 under an EL2 host runs the guest's kernel, and never the host's" {
	kernel vmlinux
	kernel guest 'b patched'
	rec-text >run.data <<<"recording vmid; $(kernel_map vmlinux 0)
		$(handled 2); $(handled_patched); $(handled 2)"
	same "$(decode run.data -k vmlinux --guestvmlinux guest | named)" "$(kernel_ran && patched_ran && kernel_ran)"
	same "$(decode run.data -k vmlinux 2>errors | named)" "$(kernel_ran && kernel_ran)"
}

@test "a guest's kernel is moved by the slide in its own map" {
	kernel vmlinux
	kernel guest 'b patched'
	rec-text >run.data <<<"recording vmid; $(kernel_map vmlinux 0); $(handled 2)
		mmap [guest.kernel.kallsyms]_text guest-kernel elf=guest base=$SLIDE start=_text pgoff=_text size=4096
		$(handled_patched)"
	same "$(decode run.data -k vmlinux --guestvmlinux guest | named)" "$(kernel_ran && patched_ran)"
}

@test "code at EL3 is not read from the host's kernel" {
	kernel vmlinux
	rec-text >run.data <<<"$(kernel_map vmlinux 0); $(handled); $(handled '3 secure')"
	same "$(decode run.data -k vmlinux 2>errors | named)" "$(kernel_ran)"
}

@test "host, guest and user code on several CPUs at once do not mix" {
	kernel vmlinux
	kernel guest 'b patched'
	program prog
	rec-text >run.data <<-EOF
		recording vmid; cpu 0; cpu 1; cpu 2
		$(kernel_map vmlinux 0); mmap prog
		repeat 50
			select cpu=0 tid=100; $(system_call 2)
			select cpu=1 tid=101; $(handled_patched)
			select cpu=2 tid=102; $(handled 2)
		end
	EOF
	for threads in 1 3; do
		same "$(decode run.data -j $threads -k vmlinux --guestvmlinux guest | named)" "$(for _ in {1..50}; do
			echo 'back+0x0 1' && kernel_ran && echo 'work+0x0 3' && patched_ran && kernel_ran
		done)"
	done
}

# whole_kernel FILE [PADDING] [EXIT]: with a trampoline, a build ID and a vdso after its text.
whole_kernel() {
	program vdso.so work -shared -Wl,-z,max-page-size=4096
	assemble "$1" "-Wl,-Ttext=$TEXT,-e,_text,--build-id=none" <<-EOF
		.globl _text, _stext, _etext
		_text: .skip 64
		_stext: nop
		vector: nop; bl handler
		leave: eret
		handler: nop; nop; ret
		ret_to_user: nop; movn x29, 0x401, lsl 32; movk x29, 0xfc00, lsl 16; ${3:-movk x29, 0x3000; nop}; br x29
		.fill ${2:-0}
		_etext: .balign 4096
		__start_notes: .long 4, 20, 3; .asciz "GNU"; .fill 20, 1, 0x11 + ${2:-0}
		.balign 4096; .incbin "vdso.so"; .balign 4096
		__entry_tramp_text_start: tramp_vectors: nop; ret; .balign 4096
		tramp_exit: nop; nop; eret
		__entry_tramp_text_end: nop
	EOF
}

whole_map() {
	kernel_map "$@" | sed s/size=4096/size=0x10000/
}

@test "KPTI's trampoline is decoded and named at its alias, from kcore, vmlinux or a packed stream" {
	for exit in '' 'movk x29, 0x2000; add x29, x29, 4096' 'movk x29, 0x2000; adrp x0, tramp_exit'; do
		whole_kernel vmlinux 0 "$exit"
		saved kcore_dir vmlinux "$SLIDE"
		rec-text >run.data <<<"$(whole_map vmlinux "$SLIDE")
			start 0xfffffbfefc002000 el=1; atoms E; address 0xfffffbfefc003000; atoms E; timestamp"
		cs-demux run.data | cs-order | cs-pack --kcore kcore_dir >packed
		for source in 'decode run.data --kcore kcore_dir' 'decode run.data -k vmlinux' 'cs-decode packed'; do
			same "$($source | named | sed s/__entry_tramp_text_start/tramp_vectors/)" $'tramp_vectors+0x0 2\ntramp_exit+0x0 3'
		done
	done
}

@test "the vdso comes from kcore, with its names, if it has the recorded build ID" {
	whole_kernel vmlinux
	saved kcore_dir vmlinux "$SLIDE"
	record plain.data "recording user-only; $(whole_map vmlinux "$SLIDE"); mmap [vdso] elf=vdso.so"
	record other.data "$(whole_map vmlinux "$SLIDE"); mmap [vdso] elf=vdso.so buildid=0123456789abcdef"
	same "$(decode plain.data --kcore kcore_dir | named)" "$(ran)"
	run -3 decode other.data --kcore kcore_dir -o decoded
	cs-demux plain.data | cs-order | cs-pack --kcore kcore_dir >packed
	rm -r kcore_dir
	same "$(cs-decode packed | named)" "$(ran)"
}

@test "a kcore is verified by the build ID in it" {
	whole_kernel vmlinux
	whole_kernel other 4
	rec-text >run.data <<<"$(whole_map vmlinux 0 buildid="$(printf '11%.0s' {1..20})"); $(handled)"
	saved right vmlinux 0
	saved wrong other 0
	same "$(decode run.data --kcore right | records image '.status, .from_kcore')" $'verified\n1'
	run -3 --separate-stderr decode run.data --kcore wrong -o decoded
	[[ $stderr == *"wrong/kcore: not used"*"another build ID"* ]]
}

@test "another kernel's kallsyms is refused, by the recording's own, by vmlinux or by the map's size" {
	whole_kernel vmlinux
	whole_kernel other 4
	saved own vmlinux "$SLIDE"
	kallsyms_of other "$SLIDE" | sed s/handler/wrong/ >kallsyms
	rec-text >run.data <<<"$(whole_map vmlinux "$SLIDE"); $(handled)"
	for files in '--kcore own' '-k vmlinux'; do
		# shellcheck disable=SC2086
		same "$(decode run.data $files --kallsyms kallsyms 2>errors | named)" "$(kernel_ran)"
		grep -q 'kallsyms: not used: it is the kallsyms of another kernel' errors
	done
	rec-text >run.data <<<"$(kernel_map vmlinux "$SLIDE" | sed s/size=4096/size=0x200a00/); $(handled)"
	sed -i '/ _edata$/d; / _end$/d' kallsyms own/kallsyms
	printf '%x D _edata\n%x B _end\n' $((TEXT + SLIDE + 0x200a00)) $((TEXT + SLIDE + 0x300000)) | tee -a own/kallsyms |
		sed s/a00/c00/ >>kallsyms
	same "$(decode run.data --kcore own/kcore --kallsyms own/kallsyms | named)" "$(kernel_ran)"
	same "$(decode run.data --kcore own/kcore --kallsyms kallsyms 2>errors | names | uniq)" '[unknown]'
}

@test "a recording's own kallsyms with no addresses, and its kcore that may not be read, are reported" {
	kernel vmlinux
	saved perf.data/kcore_dir vmlinux "$SLIDE"
	rec-text >perf.data/data <<<"$(kernel_map vmlinux "$SLIDE"); $(handled)"
	cs-demux perf.data | cs-order >ordered
	sed -i 's/^[0-9a-f]*/0000000000000000/' perf.data/kcore_dir/kallsyms
	chmod 0 perf.data/kcore_dir/kcore
	run -3 --separate-stderr without_privilege cs-decode -o decoded ordered
	[[ $stderr == *"kcore_dir/kallsyms: not used: it gives no addresses"* ]]
	[[ $stderr == *"no permission to read $PWD/perf.data/kcore_dir/kcore"* ]]
}

@test "without vmlinux, the kernel's offsets are the same wherever KASLR put it" {
	kernel vmlinux
	for slide in "$SLIDE" $((SLIDE * 3)); do
		saved kcore_dir vmlinux "$slide"
		rec-text >run.data <<<"$(kernel_map vmlinux "$slide"); $(handled)"
		decode run.data --kcore kcore_dir | cs-symbolize >"$slide.cs"
		same "$(records image .text <"$slide.cs")" 0xffff800080000000
		same "$(records symbol 'select(.name == "vector") | .offset' <"$slide.cs")" 0xffff800080000044
	done
}
