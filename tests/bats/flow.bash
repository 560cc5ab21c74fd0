# For tests that spell out packets over a small program, and read the flow as words.

# loop NAME [PREFIX] [GCC OPTIONS]: every label is a symbol, so two programs differ by their prefix.
loop() {
	needs aarch64-linux-gnu-gcc
	sed "s/@/${2:-}/g" <<-'EOF' | assemble "$1" "${@:3}"
		.globl _start
		_start:	b	@main
		@main:	nop
			bl	@leaf
		@back:	nop
			b.ne	@main
		@call:	svc	0
		@again:	nop
			blr	x1
		@spin:	b	@spin
		@leaf:	nop
		@tail:	ret
	EOF
}

# story [CS-DECODE OPTIONS] < TEXT: a word for each step and break. Steps are named as in ./prog.
story() {
	rec-text >run.data
	decode run.data "$@" 2>stderr >decoded || (($? == 3))
	cs-print --records decoded | awk '
		NR == FNR { sub(/^0*/, "0x", $1); name[$1] = $3; next }
		{ delete field; for (i = 2; i <= NF; i++) { split($i, pair, "="); field[pair[1]] = pair[2] } }
		$1 == "step" { print field["address"] in name ? name[field["address"]] : field["address"] }
		$1 == "gap" { print "<" field["reason"] ">" }
		$1 == "exception" { print "<" field["class"] ">" }
		$1 ~ /^(pause|exception_return|cycles|event|no_path)$/ { print "<" $1 ">" }
	' <(aarch64-linux-gnu-nm prog | grep -i ' t ') - | xargs
}

# ran_as < TEXT: each range as TID:SYMBOL.
ran_as() {
	rec-text >run.data
	decode run.data 2>stderr | cs-symbolize | cs-print --ranges -F tid,sym | awk '{ print $1 ":" $2 }' | xargs
}

# executed RECORDING [CS-DECODE OPTIONS]: every instruction, in the form of rec-run's truth.
executed() {
	cs-demux "$1" | cs-order | cs-decode --strict "${@:2}" | cs-print --itrace=i1 -F tid,ip | squeeze |
		sort -s -n -k1,1
}
