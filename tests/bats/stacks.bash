# For the tests of call stacks: a program whose calls can be read off, and ways to fold its trace.

PROG=$BATS_FILE_TMPDIR/prog

# Statements that map the program as the kernel too, at the offset "kernel".
# shellcheck disable=SC2034 # the tests use it
AS_KERNEL="let kernel 0xffff800000000000
	mmap [kernel.kallsyms]_start kernel elf=$PROG base=kernel start=_start pgoff=_start size=4096"

assemble_prog() {
	needs aarch64-linux-gnu-gcc
	assemble "$PROG" <<-'EOF'
		.macro function name, code:vararg
		.globl "\name"; .type "\name", %function; "\name": \code
		.endm
		function _start, bl outer
			b _start
		.size _start, .-_start
		function outer, bl inner
			blr x1
			ret
		.size outer, .-outer
		function inner, cbz x0, inner
			ret
		.size inner, .-inner
		function deep, cbz x0, 1f
			bl deep
		1:	ret
		.size deep, .-deep
		function handler, ret
		.size handler, .-handler
		function restorer, svc #0
			nop
		.size restorer, .-restorer
		function vector, bl serve
			eret
		.size vector, .-vector
		function serve, isb
			ret
		.size serve, .-serve
		function trampoline, nop
			ret
		.size trampoline, .-trampoline
		function sleeper, bl __schedule
			eret
		.size sleeper, .-sleeper
		function __schedule, bl serve
			bl handler
			ret
		.size __schedule, .-__schedule
		function ping, cbz x0, pong
			ret
		.size ping, .-ping
		function pong, b ping
		.size pong, .-pong
		function warm, cbz x0, warm.cold
			ret
		.size warm, .-warm
		function warm.cold, bl handler
			b warm+4
		.size warm.cold, .-warm.cold
	EOF
}

# traced STATEMENTS [SETUP [CS-DECODE OPTIONS]]: the symbolized stream of prog under that trace.
traced() {
	rec-text <<<"${2:-}; comm prog exec; mmap $PROG; fork pid=100 tid=101; $1" >perf.data
	decode perf.data "${@:3}" 2>losses | cs-symbolize
}

folded() {
	traced "$@" | cs-calls --format=folded
}

# Statements: _start calls outer, which calls inner and then, through a register, the next address.
# shellcheck disable=SC2034
TO_REGISTER_CALL='start _start; atoms EENE; address outer+4; atoms E'

# record_flow [REC-RUN OPTIONS]: fixtures/programs/flow.c under QEMU, as run.data, run.truth, run.cs.
record_flow() {
	needs aarch64-linux-gnu-gcc qemu-aarch64
	aarch64-linux-gnu-gcc -O2 -g -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run "$@" -o run -- ./flow >/dev/null
	decode run.data | cs-symbolize --lines >run.cs
}

# total < FOLDED
total() {
	awk '{ sum += $NF } END { print sum + 0 }'
}
