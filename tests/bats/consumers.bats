#!/usr/bin/env bats
# The tools that take profiles answer a wrong address with an empty result, so look inside theirs.

# bats file_tags=slow

load helpers

LAYOUTS=({bfd,lld}{-pie,-no-pie})

# Builds hot in each layout, and decodes a run that interrupts and migrations cut up.
setup_file() {
	needs clang ld.lld qemu-aarch64 aarch64-linux-gnu-gcc
	for layout in "${LAYOUTS[@]}"; do
		mkdir "$BATS_FILE_TMPDIR/$layout"
		cd "$BATS_FILE_TMPDIR/$layout" || return
		compile -o hot -Wl,--emit-relocs -fuse-ld="${layout%%-*}" "-${layout#*-}"
		rec-run --irq 700 --slice 3000 -o run -- ./hot >want
		decode run.data >run.cs
		cs-inject --itrace=i97il64 --strip -i run.cs -o samples.data
	done
}

compile() {
	clang --target=aarch64-linux-gnu -O2 -gdwarf-4 "$ROOT/fixtures/programs/hot.c" "$@"
}

# each_layout COMMAND: runs it with $built, $hot and $run, in a directory of its own.
each_layout() {
	local layout built hot run
	for layout in "${LAYOUTS[@]}"; do
		echo "$layout"
		built=$BATS_FILE_TMPDIR/$layout hot=$built/hot run=$built/run.cs
		mkdir "$BATS_TEST_TMPDIR/$layout"
		cd "$BATS_TEST_TMPDIR/$layout" || return
		HOME=$PWD "$1"
	done
}

# BOLT goes by its name, and does not know Debian's perf2bolt-19.
perf2bolt() (
	exec -a perf2bolt llvm-bolt-19 "$@"
)

# The calls of the three leaves, as hot.prof and hot.fdata have them.
entries() {
	awk -F: '/^(often|seldom|never):/ { print $1, $3 }' hot.prof | sort
}

bolt_calls() {
	awk '$2 == "work" && $5 != "work" && $6 == 0 { print $5, $8 }' hot.fdata | sort
}

# Entries, call targets and line counts in LLVM's text format, and then as clang takes them.
sample_profile_holds() {
	same "$(entries)" $'often 900\nseldom 100'
	grep -Eq '^ 4(\.[0-9]+)?: 900 often:900$' hot.prof
	grep -Eq '^ 6(\.[0-9]+)?: [0-9]+ seldom:100$' hot.prof
	compile -fprofile-sample-use=hot.prof -S -emit-llvm -o hot.ll
	# LLVM adds one to an entry count.
	grep -q '"function_entry_count", i64 901' hot.ll
	grep -q '"function_entry_count", i64 101' hot.ll
}

needs_autofdo() {
	needs create_llvm_prof
	writes_llvm_profiles || skip "this create_llvm_prof was built without LLVM"
}

through_autofdo() {
	cs-profile --format=autofdo --base=load --binary="$hot" -o hot.txt "$run"
	create_llvm_prof --profiler=text --profile=hot.txt --binary="$hot" --format=text --out=hot.prof
	sample_profile_holds
}

through_profgen() {
	cs-profile --format=llvm-profgen --binary="$hot" -o hot.txt "$run"
	llvm-profgen-19 --binary="$hot" --unsymbolized-profile=hot.txt --format=text --output=hot.prof
	sample_profile_holds
}

through_bolt() {
	cs-profile --format=bolt --binary="$hot" -o hot.txt "$run"
	perf2bolt --pa -p hot.txt -o hot.fdata "$hot" >log
	# BOLT does not follow ranges in the PLT.
	grep -Eq 'traces mismatching disassembled function contents: [0-9]+ \(0\.' log
	same "$(bolt_calls)" $'often 900\nseldom 100'
	llvm-bolt-19 "$hot" -o hot.bolt --data=hot.fdata --reorder-blocks=ext-tsp \
		--reorder-functions=exec-count
	# The busiest function now comes first.
	same "$(aarch64-linux-gnu-nm -n hot.bolt | grep -Ewo 'often|seldom|work' | paste -sd ' ')" \
		'often seldom work'
	[[ $(address hot.bolt often) != "$(address "$hot" often)" ]]
	qemu-aarch64 -L /usr/aarch64-linux-gnu ./hot.bolt | cmp - "$built/want"
}

# nine_to_one CALLS: samples give only the proportion.
nine_to_one() {
	echo "$1"
	awk '{ calls[$1] = $2 } END {
		exit !(NR == 2 && calls["often"] > 8 * calls["seldom"] && calls["often"] < 10 * calls["seldom"])
	}' <<<"$1"
}

samples_through_autofdo() {
	create_llvm_prof --profile="$built/samples.data" --binary="$hot" --format=text --out=hot.prof
	nine_to_one "$(entries)"
}

samples_through_profgen() {
	llvm-profgen-19 --binary="$hot" --perfdata="$built/samples.data" --format=text --output=hot.prof
	nine_to_one "$(entries)"
}

samples_through_bolt() {
	perf2bolt -p "$built/samples.data" -o hot.fdata "$hot" >log
	grep -q 'traces mismatching disassembled function contents: 0' log
	nine_to_one "$(bolt_calls)"
}

@test "create_llvm_prof finds the hot path in every layout, and clang compiles with it" {
	needs_autofdo
	each_layout through_autofdo
}

@test "llvm-profgen finds the hot path in every layout, and clang compiles with it" {
	needs llvm-profgen-19
	each_layout through_profgen
}

# instructions_in < PROFILE: the sum over its ranges from leaf on, since llvm-profgen skips the PLT.
instructions_in() {
	local first last count sum=0 leaf=$((0x$(address callers leaf) & 0xffff))
	while IFS=-: read -r first last count; do
		((0x$first < leaf)) || ((sum += (0x$last - 0x$first + 4) * count / 4))
	done < <(grep -E '^ *[0-9a-f]+-[0-9a-f]+:' | tr -d ' ')
	echo $sum
}

# call_in CALLER CALLEE: the address of that call.
call_in() {
	aarch64-linux-gnu-objdump --disassemble="$1" callers |
		awk -v callee="<$2>" '$3 == "bl" && $5 == callee { print $1 }' | tr -d :
}

@test "llvm-profgen tells a function's callers apart, with lines and with pseudo probes" {
	needs llvm-profgen-19 clang-19
	cat >callers.c <<-'EOF'
		#define KEEP __attribute__((noinline, disable_tail_calls))
		volatile int sum;
		KEEP void leaf(int n) { if (n) sum += n; }
		KEEP void first(void) { leaf(1); }
		KEEP void second(void) { leaf(0); }
		int main(void) {
			for (int i = 0; i < 700 + !sum - !sum; i++) first();
			for (int i = 0; i < 300 + !sum - !sum; i++) second();
		}
	EOF
	for options in '-no-pie' '-pie -fpseudo-probe-for-profiling'; do
		# shellcheck disable=SC2086 # they are two words
		clang-19 --target=aarch64-linux-gnu -O1 -g $options -o callers callers.c
		rec-run --irq 50 -o run -- ./callers
		decode run.data | cs-symbolize >run.cs
		cs-profile --format=llvm-profgen-cs --binary=callers -o hot.txt run.cs
		profgen=(llvm-profgen-19 --binary=callers --perfscript=hot.txt --format=text)
		"${profgen[@]}" --csspgo-preinliner=0 --gen-cs-nested-profile=0 --output=hot.prof
		"${profgen[@]}" --skip-symbolization --output=unwound
		if [[ $options == *probe* ]]; then
			# clang 19 gives arm64 calls no probes, so only the unwinder's output has contexts.
			for caller in first:700 second:300; do
				context="[0x$(call_in main "${caller%:*}") @ 0x$(call_in "${caller%:*}" leaf)]"
				same "$(awk -v context="$context" '/^\[/ { inside = $0 == context } inside' unwound |
					grep -E -- "->$(printf %x $((0x$(call_in "${caller%:*}" leaf) + 4))):" |
					cut -d: -f2)" "${caller#*:}"
			done
			grep -Eq '^\[leaf\]:[0-9]+:1000$' hot.prof
		else
			same "$(grep -E '^\[main.* @ leaf\]' hot.prof | sed -E 's/:[0-9.]+ @//g; s/\]:[0-9]+:/] /' | sort)" \
				$'[main first leaf] 700\n[main second leaf] 300'
		fi
		# Every instruction is counted once.
		same "$(instructions_in <unwound)" "$(cs-profile --format=llvm-profgen --binary=callers run.cs | instructions_in)"
	done
}

@test "perf2bolt finds the hot path in every layout, and the rewritten program runs" {
	needs llvm-bolt-19
	each_layout through_bolt
}

@test "create_llvm_prof finds the hot path in cs-inject's samples" {
	needs_autofdo
	# autofdo 0.19 misplaces every perf.data sample in what lld linked; hence --base=load.
	LAYOUTS=(bfd-pie bfd-no-pie)
	each_layout samples_through_autofdo
}

@test "llvm-profgen finds the hot path in cs-inject's samples" {
	needs llvm-profgen-19 perf
	each_layout samples_through_profgen
}

@test "perf2bolt finds the hot path in cs-inject's samples" {
	needs llvm-bolt-19 perf
	# BOLT 19 misplaces them when lld's code shares a 64 KiB page with the file's start.
	LAYOUTS=(bfd-pie bfd-no-pie lld-no-pie)
	each_layout samples_through_bolt
}
