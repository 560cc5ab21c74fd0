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
