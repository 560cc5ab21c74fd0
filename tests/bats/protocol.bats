#!/usr/bin/env bats
# The corners of the protocols, where OpenCSD departs from the architecture. Each expected flow is
# worked out by hand from the code and the packets, and both engines must give it.
# shellcheck disable=SC2016,SC2034 # ran() evaluates the packets

load helpers

# firmware [GCC OPTIONS] < SOURCE: Thumb code at 0x100. Every instruction that runs has a label.
firmware() {
	needs arm-linux-gnueabihf-gcc
	{ echo '.syntax unified; .thumb; .globl _start; _start:' && cat; } |
		arm-linux-gnueabihf-gcc -nostdlib -static -mfloat-abi=soft -Wl,-Ttext=0x100,--build-id=none \
			"${1:--march=armv8.1-m.main+mve}" -x assembler -o prog -
}

# program < SOURCE: the same in A64, at 0x1000.
program() {
	needs aarch64-linux-gnu-gcc aarch64-linux-gnu-nm
	{ echo '.globl _start; _start:' && cat; } | assemble prog -Wl,-Ttext=0x1000
}

labels() {
	nm prog | awk '$2 == "t" && $3 !~ /^\$/ { sub(/^0*/, "0x", $1); print $1, $3 }'
}

# at LABEL[+OFFSET] | NUMBER
at() {
	echo $(($(labels | awk -v name="${1%+*}" '$2 == name { found = $1 } END { print found ? found : name }') +
		$([[ $1 == *+* ]] && echo "${1#*+}" || echo 0)))
}

bytes() {
	local byte
	for byte; do printf '%b' "\\x$(printf %02x $((byte & 255)))"; done
}

# Packets of ETMv4 and ETE. A context is the byte that follows its header.
EL0=0x30 EL1=0x31 AARCH32=0x21 THREAD=0x00 HANDLER=0x03
sync() { bytes 0 0 0 0 0 0 0 0 0 0 0 0x80 1 "${@-0}"; }
on() { bytes 4; }
eret() { bytes 7; }
commit() { bytes 0x2d "$1"; }
cancel() { bytes 0x2e "$1"; }
exception() { bytes 6 $(($1 << 1 | 1)); }
exception_at_target() { bytes 6 $(($1 << 1 | 0x40)); }

atoms() {
	local i
	for ((i = 0; i < ${#1}; i++)); do
		if [[ ${1:i:1} == E ]]; then bytes 0xf7; else bytes 0xf6; fi
	done
}

# a64 PLACE [CONTEXT], t32 PLACE [CONTEXT]
a64() {
	local a
	a=$(at "$1")
	bytes $(($# > 1 ? 0x82 : 0x9a)) $((a >> 2 & 127)) $((a >> 9 & 127)) $((a >> 16)) $((a >> 24)) "${@:2}"
}

t32() {
	local a
	a=$(at "$1")
	bytes $(($# > 1 ? 0x83 : 0x9b)) $((a >> 1 & 127)) $((a >> 8)) $((a >> 16)) $((a >> 24)) "${@:2}"
}

# Packets of ETMv3, in Thumb state: v3_start PLACE; v3_atoms EXECUTED; v3_branch PLACE [EXCEPTION BYTES]
v3_start() {
	local a
	a=$(at "$1")
	bytes 0 0 0 0 0 0x80 8 1 $((a | 1)) $((a >> 8)) $((a >> 16)) $((a >> 24))
}

v3_atoms() { bytes $((0x80 | $1 << 2)); }
v3_eret() { bytes 0x76; }

v3_branch() {
	local a
	a=$(at "$1")
	bytes $((a | 0x81)) $((a >> 7 | 0x80)) $((a >> 14 | 0x80)) $((a >> 21 | 0x80)) \
		$((a >> 28 | ($# > 1 ? 0x50 : 0x10))) "${@:2}"
}

# ran 'CS-DEMUX OPTIONS' 'PACKETS' 'FLOW': each instruction's label, <gap>s, and (exception@place)s.
ran() {
	eval "$2" >dump
	# shellcheck disable=SC2086
	cs-demux --raw --framing none $1 dump | cs-order |
		cs-decode --engine=verify --image prog >decoded 2>stderr || (($? == 3))
	same "$(cs-print --records decoded | awk '
		function number(hex,   i, n) {
			for (i = 3; i <= length(hex); i++) n = 16 * n + index("0123456789abcdef", substr(hex, i, 1)) - 1
			return n + 0
		}
		function label(address) { return address in name ? name[address] : sprintf("%x", address) }
		NR == FNR { name[number($1)] = $2; next }
		{ delete f; for (i = 2; i <= NF; i++) { split($i, pair, "="); f[pair[1]] = pair[2] } }
		$1 == "block" { size[f["id"]] = f["size"] }
		$1 == "step" {
			start = number(f["address"])
			for (a = start; a < start + size[f["block"]]; a += 2) if (a in name || a == start) print label(a)
		}
		$1 == "gap" { print "<" f["reason"] ">" }
		$1 == "exception" { print "(" f["number"] "@" label(number(f["address"])) ")" }
	' <(labels) - | xargs)" "$3"
}

caller_and_leaf() {
	program <<-'EOF'
		call: bl leaf; back: b.eq call; next: nop; loop: b call
		leaf: nop; tail: ret
		vector: eret
		far: blr x1; outer: ret
	EOF
}

loop_and_handlers() {
	firmware <<-'EOF'
		one: adds r0, #1; wide: ldm.w r0, {r1-r8}; two: adds r1, #1; loop: b one
		tick: adds r2, #1; tock: bx lr
		pend: bx lr
	EOF
}

RETURN_STACK='--reg TRCCONFIGR=0x1001'

@test "a predicted return keeps its target over a sync" {
	caller_and_leaf
	ran "$RETURN_STACK" 'sync; on; a64 call $EL0; atoms EE; sync; atoms N; a64 next $EL0; atoms E' \
		'call leaf tail back next loop'
}

@test "an exception at a branch's target pops no return" {
	caller_and_leaf
	ran "$RETURN_STACK" 'sync; on; a64 call $EL1; atoms E; exception 14; a64 tail; a64 vector; atoms E; eret
		exception_at_target 14; a64 tail; a64 vector; atoms E; eret; a64 tail; atoms EN' \
		'call leaf (14@tail) vector (14@tail) vector tail back'
}

@test "returns are not predicted from before code that could not be read" {
	caller_and_leaf
	# The unreadable code calls leaf, which returns to it and not to outer.
	ran "$RETURN_STACK" 'sync; on; a64 far $EL0; atoms E; a64 0x9000; atoms E; a64 leaf; atoms EE
		a64 next; atoms E' 'far <unreadable> leaf tail <unsynced> next loop'
}

@test "a fault's location holds the instruction that did not finish" {
	loop_and_handlers
	ran '--core Cortex-M33' 'sync; on; t32 one $THREAD; exception 5; t32 wide; t32 pend; atoms E' 'one (5@wide) pend'
	cs-print --records decoded | grep '^block.* address=0x102 ' | grep -q ' size=4 '
}

@test "an indirect branch with no target is a gap" {
	caller_and_leaf
	ran '' 'sync; on; a64 leaf $EL0; atoms EEE; a64 next; atoms E' 'leaf tail <impossible> next loop'
}

@test "a commit takes the elements from before the first sync first" {
	caller_and_leaf
	ran '--reg TRCIDR8=16' 'sync 4 2; a64 back $EL0; atoms E; commit 2; cancel 1; atoms NE; commit 2' \
		'back next loop'
}

@test "cycle count packets of each format commit" {
	caller_and_leaf
	local unit='--reg TRCIDR0=0x08000ea1,TRCIDR8=16' start='sync; on; a64 back $EL0; atoms NEEE'
	ran "$unit" "$start; bytes 0x0e 2 5" 'back next loop'
	ran "$unit" "$start; bytes 0x0c 0x21" 'back next loop call'
	ran "$unit" "$start; bytes 0x0d 0x10" 'back next loop'
	ran "$unit" "$start; bytes 0x10" 'back'
}

@test "a mispredict drops the address that the wrong path led to" {
	caller_and_leaf
	ran '--reg TRCIDR8=8' 'sync; on; a64 back $EL0; atoms E; a64 leaf; bytes 0x30; atoms E; commit 2' \
		'back next loop'
}

@test "a discard is a loss only if it drops something" {
	caller_and_leaf
	ran '--reg TRCIDR8=8' 'sync; on; a64 back $EL0; atoms NE; commit 2; bytes 0 3' 'back next loop'
	ran '--reg TRCIDR8=8' 'sync; on; a64 back $EL0; atoms NE; commit 1; bytes 0 3' 'back <overflow>'
}

@test "an exception whose address the code cannot reach is a gap" {
	caller_and_leaf
	ran '' 'sync; on; a64 next $EL1; exception 14; a64 tail; a64 vector; atoms E' '<impossible> (14@tail) vector'
	ran '' 'sync; on; a64 next $EL1; exception 14; a64 call; a64 vector; atoms E' '<impossible> (14@call) vector'
}

@test "the address that flow reached before a pause is kept" {
	caller_and_leaf
	ran '' 'sync; on; a64 leaf $EL1; exception 14; a64 tail; a64 0x80200480 0x32; on; a64 tail $EL1; atoms E' \
		'leaf (14@tail) tail'
	same "$(cs-print -F flags,addr decoded | awk '/hw int/ { print $NF }')" 80200480
}

@test "ETE's reset and instrumentation packets cost no trace" {
	caller_and_leaf
	ran '--protocol ete' 'sync; on; a64 back $EL1; atoms N; bytes 6 1 0x70; a64 next; atoms E' \
		'back (0@0) next loop'
	ran '--protocol ete --reg TRCDEVARCH=0x47735a13' \
		'sync; on; a64 back $EL1; atoms N; bytes 9 1 8 8 8 8 8 8 8 8; atoms E' 'back next loop'
}

@test "a source address passes the branches that were not taken" {
	caller_and_leaf
	ran '--protocol ete' 'sync; on; a64 back $EL0; bytes 0xb4 3; atoms E' 'back next loop call'
	ran '--protocol ete' 'sync; on; a64 back $EL0; bytes 0xb4 5' '<impossible> tail'
}

@test "a Q element has a path where the code leaves no choice" {
	caller_and_leaf
	ran '--protocol ete' 'sync; on; a64 next $EL0; bytes 0xac 2; a64 call; atoms E' 'next loop call'
	ran '--protocol ete' 'sync; on; a64 back $EL0; bytes 0xac 3; a64 call; atoms E' 'call'
}

@test "a context keeps the instruction set that a BLX chose" {
	firmware -march=armv7-a <<<'call: blx arm; back: b call; .arm; .balign 4; arm: isb; more: nop; tail: bx lr'
	ran '--core Cortex-A53' 'sync; on; t32 call $AARCH32; atoms EE; bytes 0x81 $AARCH32; atoms E; t32 back; atoms E' \
		'call arm more tail back'
}

@test "A64's newer branches end their blocks" {
	# RETAASPPC; RETABSPPCR x2; CBNE back by 1; CBHEQ on by 2; CBLT x28, #63 back by 4; BC.EQ back by 1
	program <<-'EOF'
		a: .inst 0x5500003f; b: .inst 0xd65f0fe2
		c: nop; d: .inst 0x74e13fe0; e: .inst 0x74c5c045; f: nop; g: .inst 0xf53fbf9c; h: .inst 0x54fffff0
	EOF
	ran '--protocol ete' 'sync; on; a64 a $EL0; atoms E; a64 b; atoms E; a64 c; atoms ENEENNNN' \
		'a b c d c d e g c d e f g h'
	ran '--protocol ete' 'sync; on; a64 h $EL0; atoms EN' 'h g'
}

@test "pointer authentication needs no --core that has it" {
	program <<<'a: .inst 0xd65f0bff; b: b b'
	ran '--core Cortex-A53' 'sync; on; a64 a $EL0; atoms E; a64 a; atoms E' 'a a'
}

@test "Armv8.1-M's loops and authenticated return are branches, and CLRM is not" {
	firmware <<-'EOF'
		a: wls lr, r0, d; b: dls lr, r0; c: le lr, b
		d: wlstp.32 lr, r3, g; e: clrm {r0, apsr}; f: letp lr, e
		g: le d
		h: .inst.w 0xfb5ecf1d @ bxaut r12, lr, sp
	EOF
	ran '--core Cortex-M55' 'sync; on; t32 a $THREAD; atoms NENNENEE; on; t32 h; atoms E; t32 a; atoms EE' \
		'a b c b c d e f e f g d h a d'
}

@test "an interrupt inside a wide instruction leaves it to run again" {
	loop_and_handlers
	ran '--core Cortex-M33' 'sync; on; t32 one $THREAD; exception 2; t32 wide+2; t32 tick $HANDLER; atoms E
		eret; t32 wide $THREAD; atoms E' 'one (2@wide) tick tock wide two loop'
}

@test "nothing runs before a tail chain, a reset or a lockup" {
	loop_and_handlers
	local tick='sync; on; t32 one $THREAD; exception 15; t32 wide; t32 tick $HANDLER; atoms E; eret'
	ran '--core Cortex-M33' "$tick; exception 14; t32 0xfffffffe; t32 pend; atoms E" \
		'one (15@wide) tick tock (14@0) pend'
	ran '--core Cortex-M33' "$tick; exception 14; t32 wide; t32 pend; atoms E" \
		'one (15@wide) tick tock (14@wide) pend'
	ran '--core Cortex-M33' 'sync; on; t32 tick $HANDLER; atoms E; t32 0xfffffff8; eret; exception 14; t32 wide
		t32 pend; atoms E' 'tick tock (14@wide) pend'
	ran '--core Cortex-M33' 'sync; on; t32 two $THREAD; atoms E; exception 1; t32 two; t32 pend; atoms E' \
		'two loop (1@0) pend'
	ran '--core Cortex-M33' 'sync; on; t32 two $THREAD; atoms E; exception 2; t32 0xeffffffe; t32 pend; atoms E' \
		'two loop (2@0) pend'
}

@test "exception and function returns are committed on Armv8-M" {
	loop_and_handlers
	ran '--core ARMv8-M --reg TRCIDR8=8' 'sync; on; t32 tick $HANDLER; atoms E; eret; t32 pend $THREAD; atoms E
		bytes 5; t32 two; atoms EE; commit 5; cancel 1' 'tick tock pend two loop'
}

@test "a core's name gives its protocol and its registers" {
	loop_and_handlers
	ran '--core Cortex-M7' 'sync; on; t32 two $THREAD; atoms E; commit 1; atoms E' 'two loop one wide two loop'
	ran '--core Cortex-M33' 'sync; on; t32 pend $THREAD; atoms E; bytes 5; t32 two; atoms E' 'pend two loop'
	# The alternative encoding, in which two bytes of address are followed by an exception.
	for core in Cortex-M3 Cortex-M4 Cortex-M23; do
		ran "--core $core" 'v3_start one; v3_atoms 1; bytes $(($(at tick) & 126 | 0x81)) 0x42 30; v3_atoms 1' \
			'one (15@wide) tick'
	done
}

@test "an instruction that ETMv3 cancels did not run" {
	loop_and_handlers
	local tick='v3_branch tick 0x3e; v3_atoms 2; v3_eret; v3_branch wide; v3_atoms 2'
	for before in 'v3_atoms 2' 'v3_atoms 1; v3_atoms 1'; do
		ran '--core Cortex-M3' "v3_start one; $before; $tick" 'one (15@wide) tick tock wide two'
	done
}

@test "an ETMv3 exception returns to the next instruction, or to a branch's target" {
	loop_and_handlers
	ran '--core Cortex-M3' 'v3_start two; v3_atoms 2; v3_branch pend 30; v3_atoms 1; v3_eret; v3_branch one
		v3_branch pend 28; v3_atoms 1' 'two loop (15@one) pend (14@one) pend'
	ran '--core Cortex-M3' 'v3_start one; v3_atoms 1; v3_branch pend 0x82 1; v3_atoms 1' 'one (17@0) pend'
}

@test "an ETMv3 tail chain follows a handler that has returned" {
	loop_and_handlers
	for pendsv in 0x1c 0x3c; do
		ran '--core Cortex-M3' "v3_start one; v3_atoms 1; v3_branch tick 30; v3_atoms 2; v3_eret
			v3_branch pend $pendsv; v3_atoms 1; v3_eret; v3_branch wide; v3_atoms 1" \
			'one (15@wide) tick tock (14@0) pend wide'
	done
}

@test "code that ETMv3 lacks is unreadable, and no loss of sync" {
	loop_and_handlers
	ran '--core Cortex-M3' 'v3_start pend; v3_atoms 1; v3_branch 0x1fff0000; v3_atoms 3; v3_atoms 2
		v3_branch two; v3_atoms 1' 'pend <unreadable> two'
}
