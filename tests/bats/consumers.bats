#!/usr/bin/env bats
# The tools that take profiles answer a wrong address with an empty result, so look inside theirs.

load helpers

# record GCC-OPTIONS...: builds hot, and decodes a run that interrupts and migrations cut up.
record() {
	needs clang ld.lld qemu-aarch64 aarch64-linux-gnu-gcc
	compile -o hot -Wl,--emit-relocs "$@"
	rec-run --irq 700 --slice 3000 -o run -- ./hot >want
	decode run.data >run.cs
}

compile() {
	clang --target=aarch64-linux-gnu -O2 -gdwarf-4 "$ROOT/fixtures/programs/hot.c" "$@"
}

# each_layout COMMAND
each_layout() {
	local linker layout
	for linker in bfd lld; do
		for layout in -pie -no-pie; do
			echo "$linker $layout"
			record -fuse-ld=$linker $layout
			"$@"
		done
	done
}

# Entries, call targets and line counts in LLVM's text format, and then as clang takes them.
sample_profile_holds() {
	same "$(awk -F: '/^(often|seldom|never):/ { print $1, $3 }' hot.prof | sort)" \
		$'often 900\nseldom 100'
	grep -Eq '^ 4(\.[0-9]+)?: 900 often:900$' hot.prof
	grep -Eq '^ 6(\.[0-9]+)?: 100 seldom:100$' hot.prof
	compile -fprofile-sample-use=hot.prof -S -emit-llvm -o hot.ll
	# LLVM adds one to an entry count.
	grep -q '"function_entry_count", i64 901' hot.ll
	grep -q '"function_entry_count", i64 101' hot.ll
}

through_autofdo() {
	cs-profile --format=autofdo --base=load --binary="$PWD/hot" -o hot.txt run.cs
	create_llvm_prof --profiler=text --profile=hot.txt --binary=hot --format=text --out=hot.prof
	sample_profile_holds
}

through_profgen() {
	cs-profile --format=llvm-profgen --binary="$PWD/hot" -o hot.txt run.cs
	llvm-profgen-19 --binary=hot --unsymbolized-profile=hot.txt --format=text --output=hot.prof
	sample_profile_holds
}

through_bolt() {
	cs-profile --format=bolt --binary="$PWD/hot" -o hot.txt run.cs
	perf2bolt-19 --pa -p hot.txt -o hot.fdata hot >log
	grep -q 'traces mismatching disassembled function contents: 0' log
	same "$(awk '$2 == "work" && $5 != "work" && $6 == 0 { print $5, $8 }' hot.fdata | sort)" \
		$'often 900\nseldom 100'
	llvm-bolt-19 hot -o hot.bolt --data=hot.fdata --reorder-blocks=ext-tsp \
		--reorder-functions=exec-count
	# The busiest function now comes first.
	same "$(aarch64-linux-gnu-nm -n hot.bolt | grep -Ewo 'often|seldom|work' | paste -sd ' ')" \
		'often seldom work'
	[[ $(address hot.bolt often) != "$(address hot often)" ]]
	qemu-aarch64 -L /usr/aarch64-linux-gnu ./hot.bolt | cmp - want
}

@test "create_llvm_prof finds the hot path in every layout, and clang compiles with it" {
	needs create_llvm_prof
	each_layout through_autofdo
}

@test "llvm-profgen finds the hot path in every layout, and clang compiles with it" {
	needs llvm-profgen-19
	each_layout through_profgen
}

@test "perf2bolt finds the hot path in every layout, and the rewritten program runs" {
	needs perf2bolt-19 llvm-bolt-19
	each_layout through_bolt
}
