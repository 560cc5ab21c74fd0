# shellcheck shell=bash
# For the tests of ordering and splitting.

# spinner FILE: an E atom goes round `loop`, of two instructions, and an N leaves it for `out`.
spinner() {
	needs aarch64-linux-gnu-gcc
	assemble "$1" <<-EOF
		.globl _start
		_start:
		loop: nop; b.ne loop
		out: nop; nop; b loop
	EOF
}

# demuxed [REC-TEXT OPTIONS] < TEXT
demuxed() {
	rec-text "$@" | cs-demux
}

# fields TYPE NAME... < STREAM: those fields of each such record, with - for an absent one.
fields() {
	cs-print --records | awk -v type="$1" -v names="${*:2}" '
		BEGIN { count = split(names, wanted) }
		$1 == type {
			delete value
			for (i = 2; i <= NF; i++) {
				split($i, pair, "=")
				value[pair[1]] = pair[2]
			}
			for (i = 1; i <= count; i++)
				printf "%s%s", wanted[i] in value ? value[wanted[i]] : "-", i < count ? " " : "\n"
		}'
}

# turns < STREAM: each change of source or time among the pieces, as SOURCE@TIME on one line.
turns() {
	fields piece source time | tr ' ' @ | uniq | xargs
}

# trace_demo NAME [REC-RUN OPTIONS]: traces the stored demo program.
trace_demo() {
	needs qemu-aarch64
	install -D "$ROOT/fixtures/demo/bin/demo" root/bin/demo
	rec-run --symfs "$PWD/root" "${@:2}" -o "$1" -- root/bin/demo </dev/null >/dev/null
}

# ran_exactly TRUTH < ORDERED: each thread's instructions are those of the truth, in order.
ran_exactly() {
	cs-decode --symfs root | cs-print --itrace=i1 -F tid,ip | squeeze |
		sort -s -n -k1,1 | cmp - "$1"
}

# within MIB COMMAND...: fails if the command takes more memory, where that can be measured.
within() {
	command time -f %M -o peak "${@:2}"
	[[ -n ${CS_VARIANT:-} ]] || (($(<peak) < $1 * 1024))
}
