#!/usr/bin/env bats
# cs-inject's output as perf reads it, against perf's own decoding and QEMU's runs.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc qemu-aarch64 perf
	assemble prog -Wl,-Ttext=0x401000 <<-'EOF'
		.macro function name
		.globl \name; .type \name, %function; \name:
		.endm
		function _start
			bl outer	// 1000
			svc #0		// 1004
			b _start	// 1008
		.size _start, .-_start
		function outer
			bl inner	// 100c
			ret		// 1010
		.size outer, .-outer
		function inner
			nop		// 1014
			cbz x0, inner	// 1018
			ret		// 101c
		.size inner, .-inner
	EOF
	aarch64-linux-gnu-gcc -O2 -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run --irq 300 --slice 2000 --repeat 1 --relocate -o run -- ./flow >/dev/null
	decode run.data >run.cs
}

PROG=$BATS_FILE_TMPDIR/prog
FLOW=$BATS_FILE_TMPDIR/flow
RUN=$BATS_FILE_TMPDIR/run.cs
TRUTH=$BATS_FILE_TMPDIR/run.truth

# perf COMMAND...: with a home of its own, so that no build-ID cache or configuration interferes.
perf() {
	HOME=$PWD command perf "$@"
}

# shown ITRACE FIELDS [PERF OPTIONS] < STREAM: what perf makes of the samples, without complaint.
shown() {
	cs-inject --itrace="$1" -o samples.data
	perf script -i samples.data -F "${@:2}" 2>complaints | squeeze
	# A perf for another architecture says this of any arm64 recording.
	! grep -v '^unwind: target platform' complaints >&2
}

# traced STATEMENTS [CS-DECODE OPTIONS]: the decoded stream of prog under that trace.
traced() {
	rec-text <<<"${SETUP:-}; comm prog exec; mmap $PROG; $1" >perf.data
	decode perf.data "${@:2}" 2>losses
}

# bare: branch stacks without the flags, which perf's versions print differently.
bare() {
	sed -E 's|0x([0-9a-f]+)/0x([0-9a-f]+)/[^ ]*|\1>\2|g'
}

@test "each thread's samples are every Nth instruction that QEMU ran" {
	for period in 1 7 1000; do
		awk -v period=$period '++count[$1] % period == 0' "$TRUTH" >want
		shown i${period}i tid,ip <"$RUN" | sort -s -n -k 1,1 | diff want -
	done
}

@test "samples and branch stacks equal those of perf inject" {
	ldd "$(type -P perf)" >libraries || true
	grep -q libopencsd libraries || needs "a perf linked with OpenCSD"
	# perf 6.1 needs old metadata, is exact only per thread, and can lose the end of a long chunk.
	for strobe in '' --strobe=700:2000; do
		rec-run --per-thread --metadata 1 --slice 1000 --irq 3000 $strobe -o run -- "$FLOW" >output
		decode run.data >run.cs
		for itrace in i1000il64 i100000il i37il5; do
			perf inject --itrace=$itrace --strip -i run.data -o perfs.data
			# Where a chunk ends, perf samples twice: the second time for no instructions.
			perf script -i perfs.data -F tid,period,ip,dso,brstack | squeeze | awk '$2' >want
			(($(wc -l <want) > 20))
			shown $itrace tid,period,ip,dso,brstack <run.cs | diff want -
		done
	done
}

@test "a branch stack is newest first, and reaches past no pause or gap" {
	for break in on 'exception irq inner+8; on' 'overflow; start'; do
		same "$(SETUP='recording user-only' traced "start _start; atoms EEEN; $break inner+8
			atoms E; address outer+4; atoms E" | shown i4il2 period,ip,brstack | bare)" \
			'4 401018 40100c>401014 401000>40100c
2 401018 401018>401014 40100c>401014
2 401010 40101c>401010'
	done
}

@test "the pipe form holds what the file form does, compressed or not" {
	needs zstd
	fields=comm,pid,tid,cpu,time,period,ip,sym,dso,brstack
	shown i500il8 $fields --ns <"$RUN" >want
	grep -q ' fibonacci ' want
	cs-inject --itrace=i500il8 "$RUN" | perf script -i - -F $fields --ns | squeeze | diff want -
	cs-inject --itrace=i500il8 --strip -z -i "$RUN" -o samples.zst
	zstd -dc samples.zst | perf script -i - -F $fields --ns | squeeze | diff want -
}

@test "a dictionary that is reset again and again changes no sample" {
	cs-inject --itrace=i50il8g "$RUN" | perf script -i - -F tid,ip,dso,brstack >want
	decode "$BATS_FILE_TMPDIR/run.data" --max-blocks 20 | cs-inject --itrace=i50il8g |
		perf script -i - -F tid,ip,dso,brstack | diff want -
}

@test "perf report gives each function the instructions that QEMU ran in it" {
	aarch64-linux-gnu-gcc -O2 -static -o flow "$ROOT/fixtures/programs/flow.c"
	rec-run -o run -- ./flow >output
	read -r start size < <(aarch64-linux-gnu-nm -S flow | awk '$4 == "fibonacci" { print $1, $2 }')
	for ((at = 0x$start; at < 0x$start + 0x$size; at += 4)); do printf '1000 %x\n' $at; done >inside
	decode run.data | cs-inject --itrace=i1i -o samples.data
	perf report -i samples.data --stdio -n --sort comm,dso,sym | squeeze >listed
	grep -q "^# Event count (approx.): $(wc -l <run.truth)$" listed
	grep -q "% $(grep -cxFf inside run.truth) flow flow \[.\] fibonacci$" listed
	same "$(perf buildid-list -i samples.data)" \
		"$(aarch64-linux-gnu-readelf -n flow | awk '/Build ID/ { print $3 }') $PWD/flow"
	perf report -i samples.data --header-only | grep -x '# arch : aarch64'
}

@test "a sample has its thread, CPU and time" {
	rec-text >perf.data <<-EOF
		cpu 3; cpu 130 id=0x20; comm prog exec; mmap $PROG; fork pid=100 tid=101; comm worker tid=101
		select cpu=3; time 2000000123; start outer; timestamp; atoms E; timestamp
		select cpu=130 tid=101; time 3000000456; start _start; timestamp; atoms E; timestamp
	EOF
	same "$(decode perf.data | shown i1i comm,pid,tid,cpu,time,ip,sym --ns)" \
		'prog 100/100 [003] 2.000000123: 40100c outer
worker 100/101 [130] 3.000000456: 401000 _start'
}

@test "samples around an exec name the program of their moment" {
	aarch64-linux-gnu-objcopy --redefine-sym outer=another "$PROG" other
	same "$(traced 'start outer; timestamp; atoms E; exception call inner; timestamp; flush
		comm other exec; mmap other; start another; timestamp; atoms E; timestamp' |
		shown i1i comm,ip,sym,dso)" "prog 40100c outer ($PROG)
other 40100c another ($PWD/other)"
}

@test "branch samples are every taken branch, or the calls, or the returns" {
	traced 'start _start; atoms EEENE; address outer+4; atoms E; address _start+4; atoms E' >run.cs
	same "$(shown b ip,addr <run.cs | awk '{ print $1, $NF }')" '0 401000
401000 40100c
40100c 401014
401018 401014
40101c 401010
401010 401004
401008 0'
	same "$(shown c ip <run.cs)" $'401000\n40100c'
	same "$(shown ri5i event,ip <run.cs | sed 's/:.* / /' | xargs)" \
		'instructions 401014 branches 40101c branches 401010 instructions 401008'
}

# chains: each sample's functions on a line, innermost first.
chains() {
	awk 'NF { line = line (line ? " " : "") $2; next } line { print line; line = "" }'
}

@test "a call chain is the sample and then its return addresses, up to the depth asked for" {
	traced 'start _start; atoms EEN' >run.cs
	# perf 6.1 shows a chain's addresses as file offsets.
	same "$(shown i4ig ip <run.cs | sed 's/^40//' | xargs)" '1018 1010 1004'
	same "$(shown i4ig2 ip,sym <run.cs | chains)" 'inner outer'
}

@test "call chains follow recursion, longjmp and a signal" {
	cs-symbolize "$RUN" | shown i1ig64 ip,sym | chains | sed -n 's/ main .*/ main/p' | sort -u >seen
	grep -qx "$(printf 'fibonacci %.0s' {1..12})apply_all main" seen
	grep -qx "$(printf 'descend %.0s' {1..21})main" seen
	grep -qx 'on_signal .* main' seen
	run -1 grep -E '(fibonacci ){13}|(raise|gsignal).*descend' seen
}

@test "the kernel's samples are its own, and their chains go on into user code" {
	assemble vmlinux -Wl,-Ttext=0xffff800008000000 <<<'.globl _start, _stext
		_start: _stext: bl 1f; eret; 1: nop; ret'
	traced 'mmap [kernel.kallsyms]_stext kernel addr=0xffff800008000000 size=0x1000 pgoff=0xffff800008000000
		start _start; atoms EE; exception irq inner; address 0xffff800008000000 context el=1
		atoms EE' -k vmlinux >run.cs
	cs-inject --itrace=i1i -o samples.data run.cs
	same "$(perf script -i samples.data -F misc,ip | squeeze | xargs)" \
		'U 401000 U 40100c K ffff800008000000 K ffff800008000008 K ffff80000800000c'
	cs-inject --itrace=i5ig -o samples.data run.cs
	same "$(perf script -i samples.data -D | awk '/^\.\.\.\.\. / { print $3 }' | xargs)" \
		'ffffffffffffff80 ffff80000800000c ffff800008000004 fffffffffffffe00 0000000000401014 0000000000401010 0000000000401004'
}

@test "a bare capture's samples are the host's, at whatever level they ran" {
	rec-text --bare=raw <<<'start 0x401000 el=2; atoms E; on 0x40100c el=1; atoms E' >trace
	same "$(cs-demux --raw --framing=none trace | cs-order | cs-decode --image "$PROG" |
		shown i1i ip)" $'401000\n40100c'
}

@test "a gap is an error record, only if asked for" {
	traced 'start _start; atoms E; overflow; start outer; atoms E' >run.cs
	cs-inject --itrace=i1ie -o samples.data run.cs
	perf script -i samples.data -F ip 2>complaints >lines
	grep -q 'cpu 0 pid 100 tid 100 ip 0 code 5: overflow$' lines
	same "$(shown i1i ip <run.cs)" $'401000\n40100c'
}

@test "several inputs follow one another, though their times and threads repeat" {
	shown i1000i tid,time,ip,sym,dso <"$RUN" >once
	cat "$RUN" "$RUN" | cs-inject --itrace=i1000i -o twice.data
	perf script -i twice.data -F tid,time,ip,sym,dso | squeeze | diff <(cat once once) -
}

@test "a cut stream gives its samples to the standard output, but leaves no file" {
	head -c -16 "$RUN" >cut.cs
	run -1 cs-inject --itrace=i1000i -o cut.data cut.cs
	[[ ! -e cut.data ]]
	run -1 bash -c 'cs-inject --itrace=i1000i cut.cs >piped.data'
	same "$(perf script -i - -F tid,ip <piped.data | squeeze)" "$(shown i1000i tid,ip <"$RUN")"
}

@test "cs-inject names the stage that it lacks, and refuses what it cannot make" {
	cs-demux "$BATS_FILE_TMPDIR/run.data" | cs-order >ordered.cs
	run -1 cs-inject -o samples.data ordered.cs
	[[ $output == *"put cs-decode before"* ]]
	for itrace in x l64 g i1il1025 ''; do
		run -2 cs-inject --itrace=$itrace -o samples.data "$RUN"
	done
	run -2 cs-inject -i "$RUN" "$RUN"
	[[ ! -e samples.data ]]
}

@test "the header counts the CPUs, and each record of the pipe form is a whole number of words" {
	needs python3
	assemble prog <<<'.globl _start; _start: b _start'
	rec-text >run.data <<<'cpu 2; cpu 130 id=0x20; mmap prog buildid; select cpu=130; start _start; atoms EEE'
	decode run.data | cs-inject --itrace=i1 >piped.data
	python3 - <<-'EOF'
		import struct
		data, at, cpus, types = open("piped.data", "rb").read(), 16, 0, set()
		while at < len(data):
		    kind, _, size = struct.unpack_from("<IHH", data, at)
		    assert size % 8 == 0, (kind, size)
		    if kind == 80 and data[at + 8] == 7:
		        cpus, = struct.unpack_from("<I", data, at + 16)
		    types.add(kind)
		    at += size
		assert cpus >= 131 and 67 in types, (cpus, types)
	EOF
}

@test "perf names each BPF program that ran at an address" {
	local at=0xffff800080100000 run='el=1; timestamp; atoms E; timestamp'
	same "$(traced "ksymbol bpf_prog_1_one $at code=c0035fd6; start $at $run
		ksymbol bpf_prog_2_two $at code=1f2003d5c0035fd6; start $at $run" | shown i1 ip,sym)" \
		"ffff800080100000 bpf_prog_1_one
ffff800080100000 bpf_prog_2_two
ffff800080100004 bpf_prog_2_two"
}
