#!/usr/bin/env bats
# cs-profile's addresses for a kernel and its modules.

load helpers
load images

@test "a kernel is one binary wherever it was loaded, and llvm-profgen counts from its text" {
	kernel vmlinux
	for offset in 0 "$SLIDE"; do
		rec-text <<<"$(kernel_map vmlinux "$offset"); start exported el=1; atoms E" >perf.data
		decode perf.data -k vmlinux >"$offset.cs"
	done
	at=$((0x$(address vmlinux exported)))
	page=$(aarch64-linux-gnu-readelf -lW vmlinux | awk '$1 == "LOAD" && /E 0x/ { print $3; exit }')
	cs-profile --format=autofdo --binary='[kernel.kallsyms]' ./*.cs | grep -x "$(printf '%x-%x:2' $at $((at + 4)))"
	at=$((at - (page & ~4095)))
	cs-profile --format=llvm-profgen ./*.cs | grep -x "$(printf '%x-%x:2' $at $((at + 4)))"
}

@test "a module's addresses are offsets in its file" {
	kernel vmlinux
	aarch64-linux-gnu-gcc -c -o net.ko -x assembler - <<<'.globl work; work: nop; nop; ret'
	rec-text >perf.data <<-EOF
		$(kernel_map vmlinux 0)
		mmap $PWD/net.ko kernel addr=$((TEXT - 0x100000))
		start work el=1; atoms E
	EOF
	at=$((0x$(aarch64-linux-gnu-objdump -h net.ko | awk '$2 == ".text" { print $6 }')))
	decode perf.data -k vmlinux | cs-profile --format=partial >counts
	cs-profile --format=autofdo --binary='[net]' counts | grep -x "$(printf '%x-%x:1' $at $((at + 8)))"
}
