#!/usr/bin/env bats
# cs-calls --format=backtrace: how each thread ended.

load helpers
load stacks

setup_file() {
	assemble_prog
}

# Without addresses, binaries and what only says when.
backtrace() {
	cs-calls --format=backtrace | sed -E 's/0x[0-9a-f]{16} //; s/ \([[/][^)]*\)//; s/ on CPU [0-9]+ at [0-9.]+//' |
		squeeze | grep .
}

@test "a crash shows the faulting instruction, and each caller with its line" {
	needs qemu-aarch64 jq
	cat >crash.c <<-'EOF'
		int *volatile nowhere;
		static inline void store(int n) { *nowhere = n; }
		__attribute__((noipa)) int inner(int n) { store(n); return n; }
		__attribute__((noipa)) int passes_on(int n) { return inner(n + 1); }
		int main(int argc, char **argv) { return passes_on(argc) * 2; }
	EOF
	aarch64-linux-gnu-gcc -O2 -g -static -o crash crash.c
	ulimit -c 0
	rec-run --step -o run -- ./crash
	decode run.data | cs-symbolize --lines | cs-calls --format=backtrace --json --max-depth=4 >run.json
	same "$(jq -r '.exception, (.frames[] | "\(.function) \(.line) \(.inlined) \(.tail_call)")' run.json)" \
		$'fault\nstore 2 true false\ninner 3 false false\npasses_on 4 false true\nmain 5 false false'
	address=$(jq -r '.frames[0].address[2:]' run.json)
	same "$(jq -r '.frames[0].instruction' run.json)" \
		"$(aarch64-linux-gnu-objdump -d crash | awk -v at="$address:" '$1 == at { print $3, $4, $5 }')"
}

@test "the stored example crashes where its source says, and has the instructions that QEMU ran" {
	decode "$ROOT/fixtures/service/perf.data" --symfs "$ROOT/fixtures/service" | cs-symbolize --lines >run.cs
	same "$(backtrace <run.cs | awk '/^#/ { sub(/\+.*/, "", $2); print $2 }' | xargs)" 'touch report main _start'
	same "1000 $(cs-calls --format=folded run.cs | total)" "$(cat "$ROOT/fixtures/service/perf.truth")"
}

@test "a thread in a fault comes first, with the kernel's frames above the instruction" {
	same "$(traced 'start _start; timestamp; atoms EE; exception data-fault inner
		address vector+kernel context el=1; atoms E; timestamp
		select cpu=1 tid=101; start outer; timestamp; atoms E; timestamp' "cpu 0; cpu 1; $AS_KERNEL" \
		-k "$PROG" | backtrace | sed 's/\(=> [a-z]*\).*/\1/')" 'Thread 100 (prog):
#0 vector+0x0
=> bl
<fault>
#1 inner+0x0
=> cbz
#2 outer+0x0
#3 _start+0x0
Thread 101 (prog):
#0 outer+0x0
=> bl'
}

@test "a call through a null pointer shows who made it" {
	same "$(traced "$TO_REGISTER_CALL; exception inst-fault 0 target" | backtrace)" 'Thread 100 (prog):
<fault>
#0 [unknown]+0x0
#1 outer+0x4
#2 _start+0x0'
}

@test "a recursion that overflows the stack is counted, and its callers are all there" {
	same "$(traced "$TO_REGISTER_CALL; address deep; repeat 100000; atoms NE; end
		exception data-fault deep" | backtrace | grep -v '=>')" 'Thread 100 (prog):
<fault>
#0 deep+0x0
#1 deep+0x4
... 99999 more frames like it
#100001 outer+0x4
#100002 _start+0x0'
}

@test "a stack that a gap follows is shown, and marked" {
	same "$(traced 'start _start; atoms EEN; overflow' | backtrace | grep -v '=>')" \
		$'Thread 100 (prog), before a gap in its trace:\n#0 inner+0x0\n#1 outer+0x0\n#2 _start+0x0'
}
