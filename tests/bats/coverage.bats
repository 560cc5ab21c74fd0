#!/usr/bin/env bats
# cs-profile's lcov, against gcov on an instrumented build of the same source.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc qemu-aarch64
	cp "$ROOT/fixtures/programs/lines.c" .
	aarch64-linux-gnu-gcc -O0 -g -o lines lines.c
	rec-run --irq 100 --slice 1000 -o run -- ./lines >output
	decode run.data | cs-symbolize --lines >run.cs
	cs-profile --format=lcov --binary="$PWD/lines" -o run.info run.cs
}

INFO=$BATS_FILE_TMPDIR/run.info

# line TEXT: the number of the source line that holds it.
line() {
	grep -nF -m 1 "$1" "$ROOT/fixtures/programs/lines.c" | cut -d : -f 1
}

@test "every statement and function has gcov's count" {
	needs aarch64-linux-gnu-gcov
	cp "$ROOT/fixtures/programs/lines.c" .
	aarch64-linux-gnu-gcc -O0 --coverage -o lines lines.c
	qemu-aarch64 -L /usr/aarch64-linux-gnu ./lines >output
	aarch64-linux-gnu-gcov --stdout --branch-probabilities lines.c >gcov
	# gcov counts a function's heading and a case's label, which are not where their code is.
	awk -F ': *' '$3 ~ /^\t/ && $3 !~ /^\tcase / && $1 !~ /-/ { print "DA:" $2 + 0 "," $1 + 0 }' gcov |
		sort >want
	(($(wc -l <want) > 25))
	grep -q ',0$' want
	same "$(sort "$INFO" | comm -12 - want)" "$(cat want)"
	same "$(grep ^FNDA "$INFO" | sort)" \
		"$(awk '$1 == "function" { print "FNDA:" $4 "," $2 }' gcov | sort)"
}

@test "a conditional branch has its untaken and its taken count" {
	same "$(grep "^BRDA:$(line 'i == 7')," "$INFO" | cut -d , -f 4 | sort -n)" $'1\n29'
	same "$(grep "^BRDA:$(line 'i <= 30')," "$INFO" | cut -d , -f 2-)" $'0,0,1\n0,1,30'
	# n is 2, 6, ... 30 here: five are over 10, and two of those under 20.
	same "$(grep "^BRDA:$(line 'n > 10')," "$INFO" | cut -d , -f 2-)" \
		$'0,0,5\n0,1,3\n1,0,2\n1,1,3'
}

@test "genhtml takes the file, and finds what never ran" {
	needs genhtml
	genhtml --branch-coverage -o html "$INFO" >summary 2>errors
	# lcov 2 would like each function's last line too, which lcov 1 cannot read.
	same "$(grep -v unsupported errors)" ""
	grep -q 'functions.*(4 of 5 functions)' summary
	grep -q "branches.*($(sed -n 's/^BRH://p' "$INFO") of $(sed -n 's/^BRF://p' "$INFO") " summary
	grep -rqE 'class="(lineNoCov|tlaUNC[^"]*)">.*return n \+ 1' html
}

@test "two builds of one source add up in one section" {
	aarch64-linux-gnu-gcc -O0 -g -no-pie -o fixed "$BATS_FILE_TMPDIR/lines.c"
	rec-run -o fixed -- ./fixed >output
	decode fixed.data | cs-symbolize --lines |
		cs-profile --format=lcov - "$BATS_FILE_TMPDIR/run.cs" >both.info
	same "$(grep -c "^SF:$BATS_FILE_TMPDIR/lines.c" both.info)" 1
	grep -qx FNDA:12,factorial both.info
	grep -qx "DA:$(line 'i == 7'),60" both.info
}

@test "a program with no line table is an error, and not an empty report" {
	aarch64-linux-gnu-gcc -o bare "$ROOT/fixtures/programs/lines.c"
	rec-run -o bare -- ./bare >output
	decode bare.data | cs-symbolize --lines >run.cs
	run -1 cs-profile --format=lcov --binary="$PWD/bare" run.cs
	[[ $output == *"build with -g"* ]]
}

@test "branches that were never reached are listed, in A64 and T32, and count in the total" {
	needs arm-linux-gnueabihf-gcc qemu-arm
	cat >unreached.c <<-'EOF'
		int unreached(int n)
		{
			while (n > 3)
				n /= 2;
			return n;
		}
		int main(int argc, char **argv) { return argc > 1 ? unreached(**argv) : 0; }
	EOF
	for compiler in aarch64-linux-gnu-gcc 'arm-linux-gnueabihf-gcc -mthumb'; do
		$compiler -O0 -g -static -o unreached unreached.c
		rec-run -o run -- ./unreached
		decode run.data | cs-symbolize --lines | cs-profile --format=lcov >info
		same "$(sed -n '/unreached.c$/,/^end/p' info | grep ^BR | xargs)" \
			'BRDA:3,0,0,- BRDA:3,0,1,- BRDA:7,0,0,0 BRDA:7,0,1,1 BRF:4 BRH:1'
	done
}

@test "a function that ran only inlined is hit, and takes no lines of one that never ran" {
	cat >inlined.c <<-'EOF'
		volatile int sum;
		void never(void) { sum = 1; }
		static inline void only_inlined(int n) { sum += n; }
		void also_inlined(int n) { sum ^= n; }
		int main(int argc, char **argv)
		{
			only_inlined(argc);
			also_inlined(argc);
		}
	EOF
	aarch64-linux-gnu-gcc -O2 -g -static -o inlined inlined.c
	rec-run -o run -- ./inlined
	same "$(decode run.data | cs-symbolize --lines | cs-profile --format=lcov | sed -n '/inlined.c$/,/^end/p' |
		grep ^FNDA | xargs)" 'FNDA:0,never FNDA:1,only_inlined FNDA:1,also_inlined FNDA:1,main'
}
