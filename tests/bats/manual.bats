# The examples of the README and the manual pages, as written. Only perf record is a stand-in.
load helpers

# A microcontroller's loop, as its trace port would send it.
firmware() {
	printf '.thumb\n.globl _start\n.thumb_func\n_start: nop\nb _start\n' |
		arm-linux-gnueabihf-gcc -nostdlib -static -x assembler -o firmware.elf -
	rec-text --bare=tpiu >capture.bin <<-END
		recording no-timestamps no-context
		symbols firmware.elf; start _start thumb aarch32; atoms EEE
	END
}

setup_file() {
	needs aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc qemu-aarch64
	cd "$BATS_FILE_TMPDIR" || return
	cp "$ROOT/fixtures/programs/demo.c" prog.c
	aarch64-linux-gnu-gcc -O1 -gdwarf-4 -Wl,--emit-relocs -o prog prog.c
	rec-run --build-ids mmap --cycles -o recorded -- prog 100
	ln -s / sysroot
	ln -s "$ROOT/fixtures" .
	firmware
}

# What the examples assume: a recording of prog, an Arm machine, and LLVM under its plain names.
perf() {
	[[ $1 == record ]] || { command perf "$@"; return; }
	[[ " $* " != *' -o - '* ]] || cat recorded.pipe
}
PATH=/usr/lib/llvm-19/bin:$PATH
clang() { command clang --target=aarch64-linux-gnu "$@"; }
flamegraph.pl() { perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl "$@"; }

# A closed output would fail a pipeline that is fine.
head() { command head "$@" && cat >/dev/null; }

# blocks FILE: its literal displays or indented paragraphs, each ended by a NUL.
blocks() {
	if [[ $1 == */README ]]; then
		awk -v RS= '/^(\t|    )/ { printf "%s%c", $0, 0 }' "$1"
	else
		sed -n '/^\.Sh EXAMPLES/,$p' "$1" | sed 's/\\&//g; s/\\-/-/g; s/\\e/\\/g' |
			awk '/^\.Ed/ { on = 0; printf "%c", 0 } on; /^\.Bd -literal/ { on = 1 }'
	fi
}

# Other blocks show output. parallel.bats runs the recipe for many machines, and kernel.bats decodes
# a bare dump against a kcore.
is_example() {
	[[ $1 =~ (^|\|)[[:space:]]*cs-[a-z]+\  || $1 =~ $'\n'[[:space:]]*cs-[a-z]+\ .*\| ]] &&
		[[ $1 != *--sshlogin* && $1 != *kcore_dir* ]] && { bash -n <<<"$1"; } 2>/dev/null
}

# examples FILE: each succeeds, in turn, and no stage complains.
examples() {
	local block count=0

	cd "$BATS_FILE_TMPDIR" || return
	cp recorded.data perf.data
	cs-demux perf.data | cs-order | cs-pack -o run.cs
	export -f perf clang flamegraph.pl head
	while IFS= read -rd '' block; do
		is_example "$block" || continue
		[[ $block != *create_llvm_prof* ]] || writes_llvm_profiles || continue
		echo "$block"
		bash -e -o pipefail -c "$block" </dev/null >out 2>messages || { cat messages && false; }
		same "$(grep '^cs-[a-z]*: ' messages)" ""
		count=$((count + 1))
	done < <(blocks "$ROOT/$1")
	((count > 0))
}

consumers() {
	needs perf clang-19 llvm-profgen-19 perf2bolt-19 llvm-bolt-19 create_llvm_prof genhtml nytprofhtml
}

@test "README" {
	needs gdb-multiarch jq
	examples README
	# The figures that it quotes, and the line at which service.c says that it crashes.
	same "$(cs-latency -S request --json service.cs |
		jq -c '[.calls, (.instructions | .slowest, .max, .median)]')" '[150,97,6031,73]'
	same "$(cs-calls --format=backtrace --json service.cs | jq '.frames[0].line')" \
		"$(grep -n 'entry->uses = 0' fixtures/programs/service.c | cut -d: -f1)"
}

@test "cs-pipe(7)" { consumers && examples man/cs-pipe.7; }
@test "cs-annotate(1)" { needs jq && examples man/cs-annotate.1; }
@test "cs-calls(1)" { consumers && examples man/cs-calls.1; }
@test "cs-decode(1)" { examples man/cs-decode.1; }
@test "cs-demux(1)" { examples man/cs-demux.1; }
@test "cs-diff(1)" { needs jq && examples man/cs-diff.1; }
@test "cs-filter(1)" { examples man/cs-filter.1; }
@test "cs-gdb(1)" { needs gdb-multiarch && examples man/cs-gdb.1; }
@test "cs-inject(1)" { consumers && examples man/cs-inject.1; }
@test "cs-latency(1)" { needs jq && examples man/cs-latency.1; }
@test "cs-order(1)" { examples man/cs-order.1; }
@test "cs-pack(1)" { examples man/cs-pack.1; }
@test "cs-print(1)" { needs jq && examples man/cs-print.1; }
@test "cs-profile(1)" { consumers && examples man/cs-profile.1; }
@test "cs-script(1)" { examples man/cs-script.1; }
@test "cs-split(1)" { examples man/cs-split.1; }
@test "cs-stat(1)" { needs jq && examples man/cs-stat.1; }
@test "cs-symbolize(1)" { examples man/cs-symbolize.1; }

@test "each program's page has every option of its --help" {
	needs mandoc
	for source in "$ROOT"/src/cmd/cs-*.c cs-script; do
		name=$(basename "$source" .c)
		mandoc -Tascii -Owidth=1000 "$ROOT/man/$name.1" | sed 's/.\x08//g' >page
		for option in $("$name" --help | grep -oE '^ +(-., )?--[a-z-]+' | grep -o -- '--.*'); do
			grep -qw -- "$option" page || echo "$name $option"
		done
	done >missing
	same "$(cat missing)" ""
}
