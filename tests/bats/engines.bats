#!/usr/bin/env bats
# Both engines against what QEMU executed, and against each other.

load helpers
load flow

# exact REC-RUN ARGUMENTS...: the file gives the truth under audit, and so does the pipe alone.
exact() {
	rec-run -o run "$@" >/dev/null
	[[ -s run.truth ]]
	executed run.data --engine=verify -v 2>stderr | cmp - run.truth
	grep -q 'handled 100\.0%' stderr
	executed run.pipe | cmp - run.truth
}

build() {
	needs qemu-aarch64 aarch64-linux-gnu-gcc
	aarch64-linux-gnu-gcc -O2 -o "$1" "$ROOT/fixtures/programs/$2" "${@:3}"
}

# random_program SEED: functions that call only later ones, so that it ends.
random_program() {
	awk -v seed="$1" 'function below(n) { state = (state * 75 + 74) % 65537; return state % n }
	BEGIN {
		state = seed; n = 24
		print ".globl _start; _start: mov x19, 7; mov x20, 40"
		print "1: bl f0; subs x20, x20, 1; b.ne 1b; mov x0, 0; mov x8, 93; svc 0"
		for (f = 0; f < n; f++) {
			print "f" f ": str x30, [sp, -16]!"
			for (i = below(8); i >= 0; i--) {
				callee = f + 1 + below(5); kind = below(6)
				print "add x19, x19, x19, lsl 2; eor x19, x19, x19, lsr 7"
				print "tbz x19, " below(32) ", 1f"
				if (kind < 2 && callee < n) print "bl f" callee
				else if (kind == 2 && callee < n) print "adr x1, f" callee "; blr x1"
				else if (kind == 3) print "mov x8, 172; svc 0; isb"
				else if (kind == 4) print "adr x1, 1f; br x1; nop"
				else print "mov x2, " 1 + below(40) "; 2: subs x2, x2, 1; b.ne 2b"
				print "1:"
			}
			print "ldr x30, [sp], 16; " (f + 1 < n && below(3) == 0 ? "b f" f + 1 : "ret")
		}
	}'
}

# bats test_tags=slow
@test "a dynamic program decodes to what it executed, however it was recorded" {
	build prog flow.c
	exact --repeat 2 --relocate --slice 3000 -- ./prog
	exact --per-thread -- ./prog
	exact --trbe --vmid --timestamps dense -- ./prog
	exact --return-stack --cycles -- ./prog
	exact --metadata 0 --unrelated-clock --late-aux -- ./prog
	exact --strobe 500:700 --broadcast -- ./prog
}

@test "one thread that runs two programs at the same addresses decodes each from its own" {
	build first flow.c -static
	build second hot.c -static
	exact --exec -- ./first -- ./second
	exact --exec --timestamps sync -- ./first -- ./second
}

# bats test_tags=slow
@test "AArch32 tasks decode to what they executed, in A32 and Thumb" {
	needs qemu-arm arm-linux-gnueabihf-gcc
	for set in -marm -mthumb; do
		arm-linux-gnueabihf-gcc -O2 $set -o prog "$ROOT/fixtures/programs/flow.c"
		exact --irq 300 -- ./prog
	done
	exact --return-stack -- ./prog
}

# bats test_tags=slow
@test "random programs decode to what they executed" {
	needs qemu-aarch64 aarch64-linux-gnu-gcc
	local modes=(--per-thread --trbe --return-stack --cycles)
	for seed in {1..8}; do
		random_program "$seed" | assemble prog
		exact --seed "$seed" --irq 200 --sync 256 "${modes[seed % 4]}" -- ./prog
	done
}

@test "the engines agree on random streams of packets" {
	TMPDIR=$PWD engines-test 0 500 2>stderr
}

@test "a block cache that is reset again and again changes nothing" {
	build prog flow.c
	rec-run -o run --repeat 9 --slice 2000 -- ./prog >/dev/null
	executed run.data --max-blocks 50 --engine=verify | cmp - run.truth
	cs-demux run.data | cs-order | cs-decode --max-blocks 50 | cs-stat --json | jq -e '.frames.reset > 20'
}
