# For the tests of listing, counting and filtering: a program whose addresses can be read off.

PROG=$BATS_FILE_TMPDIR/prog
KERNEL=$BATS_FILE_TMPDIR/vmlinux

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc jq
	assemble prog -Wl,-Ttext=0x1000,-e,main <<-'EOF'
		.globl main
		main:	nop		// 1000
			bl work		// 1004
			svc #0		// 1008
			blr x1		// 100c
			b main		// 1010
		work:	nop		// 1014
			cbz x0, 1f	// 1018
			nop		// 101c
			nop		// 1020
		1:	ret		// 1024
		hop:	br x2		// 1028
		spin:	nop		// 102c
			b spin		// 1030
	EOF
	assemble vmlinux -Wl,-Ttext=0xffff800000002000,-e,vector <<-'EOF'
		.globl vector
		vector:	nop		// ...2000
			eret		// ...2004
	EOF
}

# record STATEMENTS [SETUP]: writes perf.data, in which process 100 runs the program.
record() {
	rec-text >perf.data <<-EOF
		${2:-}
		comm prog exec; mmap $PROG buildid
		mmap [kernel.kallsyms]vector kernel elf=$KERNEL pgoff=0xffff800000002000 buildid
		$1
	EOF
}

# traced STATEMENTS [SETUP]: also writes run.cs, its symbolized stream.
traced() {
	record "$@"
	decode perf.data -k "$KERNEL" 2>losses | cs-symbolize >run.cs
}

# Statements: main calls work, which returns through 1020, and then makes a system call.
# shellcheck disable=SC2034 # the tests use it
CALL='start main; timestamp; atoms ENE; address 0x1008; exception call 0x100c; timestamp'

# list [CS-PRINT OPTIONS]: of run.cs, with single blanks.
list() {
	cs-print "$@" run.cs | squeeze
}

# expect ACTUAL < EXPECTED
expect() {
	same "$1" "$(cat)"
}

# refused STATUS MESSAGE COMMAND...
refused() {
	local status=0
	"${@:3}" >refused.out 2>refused.err || status=$?
	same "$status" "$1"
	grep -F -- "$2" refused.err || same "$(cat refused.err)" "$2"
}
