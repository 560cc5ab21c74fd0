# For the tests of finding, naming and packing code.

setup() {
	set -o pipefail
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD/home
	needs aarch64-linux-gnu-gcc jq
}

# program FILE [NAME] [GCC OPTIONS]: _start calls NAME, then makes a system call.
program() {
	local name=${2:-work}
	mkdir -p "$(dirname "$1")"
	assemble "$1" "${@:3}" <<-EOF
		.globl _start
		_start: nop; bl $name
		back: svc 0
		$name: nop; nop; ret
		.word $(cksum <<<"$name" | cut -d' ' -f1) // names alone do not change a build ID
	EOF
}

# record OUTPUT STATEMENTS [REC-TEXT OPTIONS]: a run of that program, which the statements map.
record() {
	rec-text "${@:3}" >"$1" <<-EOF
		$2
		start _start; timestamp; atoms EE; address back; exception call back+4; timestamp
	EOF
}

# named: for each range of a decoded stream, its first instruction's name and its length.
named() {
	cs-symbolize | cs-print --ranges -F ip,sym,symoff,count | awk '{ $1 = ""; print }' | squeeze
}

# ran [NAME]: what `named` shows for that run.
ran() {
	printf '%s\n' '_start+0x0 2' "${1:-work}+0x0 3" 'back+0x0 1'
}

# records TYPE JQ-FILTER: fields of a stream's records.
records() {
	cs-print --records --json | jq -r --arg type "$1" "select(.type == \$type) | $2"
}

# visit STATEMENTS ADDRESS...: a recording in which the one instruction at each address runs.
visit() {
	local at
	{
		echo "$1"
		for at in "${@:2}"; do
			echo "start $at ${CONTEXT:-}; exception irq $at+4; timestamp"
		done
	} | rec-text
}

# names: the symbol of each range of a decoded stream.
names() {
	cs-symbolize | cs-print --ranges --json -F ip,sym | jq -r '.sym // "[unknown]"'
}

# without_privilege COMMAND...: so that a file's mode holds even for root.
without_privilege() {
	if ((EUID)); then "$@"; else setpriv --inh-caps=-all --bounding-set=-dac_override,-dac_read_search "$@"; fi
}

build_id() {
	aarch64-linux-gnu-readelf -n "$1" | awk '/Build ID/ { print $3 }'
}

# by_build_id DIRECTORY FILE: DIRECTORY/.build-id/ID, whose parent is made.
by_build_id() {
	local id
	id=$(build_id "$2")
	mkdir -p "$1/.build-id/${id:0:2}"
	echo "$1/.build-id/${id:0:2}/${id:2}"
}

# split_debug FILE DEBUG-FILE: moves the symbols and DWARF.
split_debug() {
	mkdir -p "$(dirname "$2")"
	aarch64-linux-gnu-objcopy --only-keep-debug --compress-debug-sections "$1" "$2"
	aarch64-linux-gnu-strip "$1"
}

# Stand-in kernels are linked at TEXT, and with KASLR run SLIDE higher.
TEXT=0xffff800008000000
# shellcheck disable=SC2034 # the tests use it
SLIDE=0x200000000

# kernel FILE [PATCH] [GCC OPTIONS]: `vector` calls `handler`, which begins with PATCH, and returns.
kernel() {
	assemble "$1" -Wl,-Ttext=$TEXT,-e,_text -g "${@:3}" <<-EOF
		.globl _text, _stext, exported
		_text: .skip 64
		_stext: nop
		vector: nop; bl handler
		leave: eret
		handler: ${2:-nop}; nop; ret
		patched: ret
		exported: nop; ret
		.skip 64
	EOF
}

# kallsyms_of FILE SLIDE [MODULE]: the lines that a running kernel would list for the file.
kallsyms_of() {
	local value type name
	aarch64-linux-gnu-nm -n --defined-only "$1" | while read -r value type name; do
		printf '%016x %s %s%s\n' $((0x$value + $2)) "$type" "$name" "${3:+$'\t'[$3]}"
	done
}

little_endian() {
	local size=$1 value i
	for value in "${@:2}"; do
		for ((i = 0; i < size; i++)); do
			printf '%b' "$(printf '\\x%02x' $((value >> 8 * i & 255)))"
		done
	done
}

# frame TYPE [FLAGS] < PAYLOAD
frame() {
	local payload=payload.$BASHPID size
	cat >$payload
	size=$(stat -c %s $payload)
	little_endian 2 "$1" "${2:-0}"
	little_endian 4 "$size"
	cat $payload
	head -c $((-size & 7)) /dev/zero
}

# kcore_of FILE ADDRESS...: an ELF core with the .text of each file at the address after it.
kcore_of() {
	local count=$(($# / 2)) size
	local offset=$((64 + 56 * count))
	printf '\177ELF\2\1\1\0\0\0\0\0\0\0\0\0'
	little_endian 2 4 183 1 0
	little_endian 8 0 64 0
	little_endian 2 0 0 64 56 "$count" 0 0 0
	: >kcore.body
	for ((; $#; offset += size)); do
		aarch64-linux-gnu-objcopy -O binary -j .text "$1" kcore.text
		size=$(stat -c %s kcore.text)
		cat kcore.text >>kcore.body
		little_endian 4 1 7
		little_endian 8 "$offset" "$2" 0 "$size" "$size" 0
		shift 2
	done
	cat kcore.body
}

# kernel_map FILE SLIDE [MMAP ARGUMENTS]: the statement for the map that perf makes up.
kernel_map() {
	echo "mmap [kernel.kallsyms]_text kernel elf=$1 base=$2 start=_text pgoff=_text size=4096 ${*:3}"
}

# Statements: that kernel handles an exception, unpatched. EL is its exception level.
handled() {
	echo "start vector el=${1:-1}; timestamp; atoms EE; address leave; atoms E; timestamp"
}

# What `named` shows for them.
kernel_ran() {
	printf '%s\n' 'vector+0x0 2' 'handler+0x0 3' 'leave+0x0 1'
}

# unchecked: a stream with the framing of format 1.0, which has no checksums and so can be spliced.
unchecked() {
	"$ROOT/tests/spec/reframe.py" 0
}

# frames_from TYPE: such a stream, from its first frame of that type on.
frames_from() {
	python3 -c 'import struct, sys
stream, at = sys.stdin.buffer.read(), 16
while (header := struct.unpack_from("<HHI", stream, at))[0] != int(sys.argv[1]):
    at += 8 + header[2] + -header[2] % 8
sys.stdout.buffer.write(stream[at:])' "$1"
}

# interrupted EARLY LATE COMMAND...: one ordered stream, of the first and then of the second's trace.
# The command runs between them, once the reader has had to take in 24 MiB of unknown frames.
interrupted() {
	unchecked <"$1" | head -c -16
	for _ in {1..12}; do
		little_endian 4 0x7000 $((2 << 20))
		head -c 2M /dev/zero
	done
	"${@:3}"
	unchecked <"$2" | frames_from 6
}
