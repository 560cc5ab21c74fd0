# shellcheck shell=bash
# For the tests of cs-latency and cs-diff.

# A server that calls `serve` for ever. That goes round a loop of two instructions, and then either
# returns or jumps to `slow`, which has three.
server() {
	needs aarch64-linux-gnu-gcc
	assemble "$1" "${@:2}" <<-'EOF'
		.macro function name
		.globl \name; .type \name, %function; \name:
		.endm
		function _start; bl serve; back: b _start
		.size _start, .-_start
		function serve; nop; b.ne serve; cbz x0, slow; ret
		.size serve, .-serve
		function slow; nop; nop; ret
		.size slow, .-slow
	EOF
}

# request TURNS [slow]: the trace of one call, of 2 * TURNS + 2 instructions, or 2 more if slow.
request() {
	local last=N
	[[ -z ${2:-} ]] || last=E
	echo "atoms E; repeat $1-1; atoms E; end; atoms N${last}E; address back; atoms E"
}

# served [SETUP] < STATEMENTS: the symbolized stream of ./prog under that trace.
served() {
	{ echo "${1:-recording no-timestamps}; comm prog exec; mmap prog; start _start" && cat; } |
		rec-text | cs-demux | cs-order | cs-decode 2>/dev/null | cs-symbolize
}
