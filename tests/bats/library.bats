#!/usr/bin/env bats
# libcs-pipe and the Python package, from an installed copy. The expected values are worked out by
# hand from fixtures/streams/loop.S and loop.txt, or come from an emulator.
# shellcheck disable=SC2154 # run sets stderr

load helpers

STORED=$ROOT/fixtures/streams/1.0

setup_file() {
	[[ -z ${CS_VARIANT:-} ]] || return 0
	cd "$BATS_FILE_TMPDIR" || return
	export PREFIX=$PWD/prefix
	export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig PYTHONPATH=$PREFIX/python
	make -s -C "$ROOT" install PREFIX="$PREFIX" PYTHONDIR="$PYTHONPATH"
	# shellcheck disable=SC2046 # the flags are words
	cc -std=c99 -pedantic -Wall -Wextra -Werror -o count "$PREFIX/share/cs-pipe/examples/count.c" \
		$(pkg-config --cflags --libs cs-pipe) -Wl,-rpath,"$PREFIX/lib"
	PATH=$PWD:$PATH
}

setup() {
	[[ -z ${CS_VARIANT:-} ]] || skip "the plain build is the one that is installed"
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
}

# python [ARGUMENT...] < PROGRAM, in which `stream` is the first argument, opened.
python() {
	/usr/bin/python3 -c "import sys, cspipe, numpy
stream = cspipe.open(*sys.argv[1:2])
def rows(batches): return numpy.concatenate(list(batches))
$(cat)" "$@" <"${INPUT:-/dev/null}"
}

@test "the C example counts files and pipes, plain, compressed and joined" {
	same "$(count "$STORED/decoded.cs")" 21
	same "$({ cs-filter -z --user "$STORED/symbolized.cs" && cat "$STORED/decoded.cs"; } | count)" 42
}

@test "it links statically too" {
	# shellcheck disable=SC2046 # the flags are words
	cc -static -o alone "$PREFIX/share/cs-pipe/examples/count.c" $(pkg-config --static --cflags --libs cs-pipe)
	same "$(./alone "$STORED/decoded.cs")" 21
}

@test "only the public names are exported, and nothing that prints or exits is imported" {
	public=$(grep -oE '\bcspipe_[a-z_]+\(' "$PREFIX/include/cs-pipe.h" | tr -d '(' | sort -u)
	same "$(nm -Dj --defined-only "$PREFIX/lib/libcs-pipe.so")" "$public"
	same "$(nm -gj --defined-only "$PREFIX/lib/libcs-pipe.a")" "$public"
	run -1 grep -E '^(_?exit|abort|stderr|stdout|write|raise|sigaction)\b' <(nm -Dju "$PREFIX/lib/libcs-pipe.so")
	readelf -d "$PREFIX/lib/libcs-pipe.so" | grep -F 'soname: [libcs-pipe.so.1]'
}

@test "an error comes after what could be read, with its reason" {
	head -c -16 "$STORED/decoded.cs" >cut.cs
	cs-filter --user "$STORED/decoded.cs" | head -c -1 >damaged.cs && printf x >>damaged.cs
	cs-order absent >failed.cs 2>/dev/null || true
	for case in 'cut.cs:21:cut short' 'damaged.cs:21:is damaged' "$STORED/ordered.cs:0:put cs-decode before" \
		'failed.cs:0:a stage that made the stream failed' 'absent:0:No such file'; do
		IFS=: read -r file total reason <<<"$case"
		run -1 --separate-stderr count "$file"
		[[ $output == "$total" && $stderr == "count: $file: "*"$reason"* ]]
	done
	run -1 python cut.cs <<<'for batch in stream.ranges(): print(batch["count"].sum(), flush=True)'
	[[ $output == 21$'\n'*"cspipe.Error: cut.cs: the stream is cut short"* ]]
}

# bats test_tags=slow
@test "lack of memory is an error like any other" {
	{ printf '\211CSPIPE\n\1\0\0\0\7\0\0\0\0\200\0\0\0\0\0\1' && head -c 16M /dev/zero; } >large.cs
	run -1 --separate-stderr prlimit --as=$((12 << 20)) count large.cs
	same "$stderr" "count: out of memory"
}

@test "Python gives ranges, with their threads, names and lines" {
	same "$(INPUT=$STORED/symbolized.cs python <<-'EOF' | uniq
		for row in rows(stream.ranges())[[0, 1, 2, -1]]:
		    place = stream.place(row["place"])
		    print(hex(row["address"]), row["count"], row["taken"], row["cpu"], row["time"],
		          *stream.thread(row["thread"]), place.image.name, hex(place.offset), place.size,
		          place.symbol.name, place.lines[0].number)
	EOF
	)" "$(printf '%s\n' '0x401000 2 True 0 2000000000 100 100 loop /bin/loop 0x1000 8 _start 4' \
		'0x401018 2 True 0 2000000000 100 100 loop /bin/loop 0x1018 8 leaf 13' \
		'0x401008 2 True 0 2000000000 100 100 loop /bin/loop 0x1008 8 _start 6' \
		'0x401018 1 False 3 3000000000 200 200 again /bin/loop 0x1018 4 leaf 13')"
}

@test "Python gives branches, calls and marks, and reads a file again with the same IDs" {
	same "$(python "$STORED/symbolized.cs" <<-'EOF'
		branches, calls, marks = rows(stream.branches()), rows(stream.calls()), rows(stream.marks())
		print(*(f"{cspipe.BranchKind(row['kind']).name}:{row['from_address']:x}>{row['to_address']:x}"
		        for row in branches[:3]), stream.function(branches[0]["to_place"]))
		print(*sorted(f"{stream.function(row['place'])}:{row['instructions']}:{row['depth']}"
		              for row in calls if stream.thread(row["thread"]).tid == 100 and row["instructions"]))
		print(*marks[marks["kind"] == cspipe.MarkKind.GAP]["value"],
		      (marks["kind"] == cspipe.MarkKind.EXCEPTION).sum())
	EOF
	)" 'CALL:401004>401018 RETURN:40101c>401008 CONDITIONAL:40100c>401004 leaf
_start:18:1 leaf:2:2 leaf:2:2 leaf:2:2
5 2'
}

@test "Python refuses a second reading of a pipe, a closed stream and a wrong ID" {
	run -1 python <(cat "$STORED/decoded.cs") <<<'list(stream.ranges()), list(stream.calls())'
	[[ $output == *"a pipe cannot be read twice" ]]
	run -1 python "$STORED/decoded.cs" <<<'stream.close(); stream.place(1)'
	[[ $output == *"the stream is closed" ]]
	run -1 python "$STORED/decoded.cs" <<<'stream.place(99)'
	[[ $output == *"no place has the ID 99'" ]]
}

# bats test_tags=slow
@test "the manual's analysis is the installed example, and counts what an emulator ran" {
	needs aarch64-linux-gnu-gcc qemu-aarch64
	example=$PREFIX/share/cs-pipe/examples/hottest.py
	same "$(sed -n '/^import sys/,/^print/p' "$ROOT/man/cspipe.3")" "$(<"$example")"
	assemble prog <<<'.globl _start; .type _start, %function; .type leaf, %function
		_start: mov x19, 9000; 1: bl leaf; subs x19, x19, 1; b.ne 1b; mov x0, 0; mov x8, 93; svc 0
		.size _start, .-_start; leaf: nop; ret; .size leaf, 8'
	rec-run -o run -- ./prog
	decode run.data | cs-symbolize >run.cs
	same "$(/usr/bin/python3 "$example" run.cs | squeeze)" $'_start 27004\nleaf 18000'
	same "$(count run.cs)" "$(wc -l <run.truth)"
}
