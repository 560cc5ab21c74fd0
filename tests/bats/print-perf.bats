#!/usr/bin/env bats
# cs-print beside perf script, on a synthetic recording that perf 6.1 decodes correctly: one thread,
# old metadata, no interrupts.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs perf aarch64-linux-gnu-gcc qemu-aarch64
	ldd "$(command -v perf)" | grep libopencsd >/dev/null || needs "a perf linked with OpenCSD"
	cat >prog.c <<-'EOF'
		#define FUNCTION __attribute__((noinline))
		volatile int sum;
		FUNCTION void odd(int n) { sum += n; }
		FUNCTION void even(int n) { while (n--) odd(n); }
		void (*volatile table[])(int) = { even, odd };
		void _start(void) {
			for (int i = 0; i < 40; i++)
				table[i & 1](i);
			__asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
		}
	EOF
	aarch64-linux-gnu-gcc -O1 -g -nostdlib -static -o prog prog.c
	rec-run --per-thread --metadata 1 --cpus 0 --irq 0 -o run -- ./prog
	decode run.data | cs-symbolize --lines >run.cs
}

# Between 6.1 and 6.12 perf changed the width of columns, the blank before a binary in brstack and
# the suffix of an event's name, so those are not compared. It does not mark indirect branches.
plain() {
	squeeze | sed -E 's/ \(ind\)//; s/ \(/(/g; s/(branches|instructions)[:a-zA-Z]*/\1/'
}

# both OPTIONS...: writes `theirs` and `ours`.
both() {
	HOME=$PWD perf script -i "$BATS_FILE_TMPDIR/run.data" "$@" 2>messages | plain >theirs
	cs-print "$@" "$BATS_FILE_TMPDIR/run.cs" | plain >ours
	(($(wc -l <ours) > 20))
}

agree() {
	both "$@"
	diff -u theirs ours | head -n 20
}

# perf leaves out the last branch, where the trace ends.
branches_agree() {
	both --itrace=b "$@"
	sed '$d' ours | diff -u theirs - | head -n 20
}

@test "branches have perf's columns and flags" {
	branches_agree -F comm,pid,tid,period,event,flags,ip,sym,symoff,dso,addr
	branches_agree -F addr,sym,tid
	branches_agree -F -cpu,-dso,-symoff,+pid,+addr
}

@test "c and r select the branches that perf calls calls and returns" {
	both --itrace=b -F flags,ip,addr
	cs-print --itrace=cr -F flags,ip,addr "$BATS_FILE_TMPDIR/run.cs" | plain | sed '$d' >selected
	grep -E 'call|return' theirs | diff -u - selected | head -n 20
}

@test "instruction samples are perf's, for any period" {
	for period in 1 3 7 100; do
		agree --itrace=i${period}i -F -cpu
	done
	agree --itrace=i5i -F ip,addr,insn
}

@test "branch stacks are perf's" {
	for options in 'i7il4 -F ip,brstack' 'i100il -F ip,dso,brstack'; do
		# shellcheck disable=SC2086
		both --itrace=$options
		# perf adds a sample where the trace ends; 6.1 has one flag fewer.
		diff -u <(sed '$d; s,/0/[^ ]*,,g' theirs) <(sed 's,/0/[^ ]*,,g' ours) | head -n 20
	done
}

@test "source lines are perf's" {
	agree --itrace=i50i -F ip,sym,srcline
}

@test "lengths, source text and the other forms of branch stacks are perf's" {
	agree --itrace=i3i -F ip,insnlen,insn
	agree --itrace=i50i -F ip,sym,srccode
	for field in brstacksym brstackoff; do
		both --itrace=i7il4 -F ip,$field
		# perf puts no blank before the first name, and gives a fixed program's addresses as offsets.
		diff -u <(sed '$d; s,/0/[^ ]*,,g; s/0x400/0x/g' theirs | tr -d ' ') <(sed 's,/0/[^ ]*,,g' ours | tr -d ' ') | head -n 20
	done
}
