# Loaded by every test file: the programs on PATH, and each test in a directory of its own.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
PATH=${CS_BIN:-$ROOT/bin}:$ROOT/bin:${CS_TEST_BIN:-$ROOT/build/tests}:$PATH
unset DEBUGINFOD_URLS

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
}

# needs PROGRAM...: skips the test without them, except in CI, where that is a failure.
needs() {
	local program
	for program; do
		command -v "$program" >/dev/null && continue
		[[ -z ${CI:-} ]] || { echo "$program is not installed" && return 1; }
		skip "$program is not installed; make setup installs it"
	done
}

# assemble NAME [GCC OPTIONS] < SOURCE: a bare arm64 program, which starts at _start.
assemble() {
	aarch64-linux-gnu-gcc -nostdlib -static -Wl,--build-id -x assembler -o "$1" "${@:2}" -
}

# address FILE SYMBOL [OFFSET]: the symbol's address, in bare hex.
address() {
	local value
	value=$(aarch64-linux-gnu-nm "$1" | awk -v name="$2" '$3 == name { print $1; exit }')
	printf '%x\n' $((0x$value + ${3:-0}))
}

# decode RECORDING [CS-DECODE OPTIONS]: the decoded stream, on which both engines agree.
decode() {
	cs-demux "$1" | cs-order | cs-decode --engine=verify "${@:2}"
}

# squeeze: single blanks between fields, and none around them.
squeeze() {
	awk '{ $1 = $1; print }'
}

# same ACTUAL EXPECTED
same() {
	diff -u --label expected --label actual <(printf '%s\n' "$2") <(printf '%s\n' "$1")
}

# Debian 13's create_llvm_prof only says that it was built without LLVM.
writes_llvm_profiles() {
	[[ $(create_llvm_prof 2>&1) != *'support was not enabled'* ]]
}
