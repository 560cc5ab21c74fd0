#!/usr/bin/env bats
# The generator is the other tests' oracle, so here decoders that are not ours judge it.

load helpers

# build NAME SOURCE [GCC OPTIONS]
build() {
	needs qemu-aarch64 aarch64-linux-gnu-gcc
	aarch64-linux-gnu-gcc -O2 -o "$1" "$ROOT/fixtures/programs/$2" "${@:3}"
}

build32() {
	needs qemu-arm arm-linux-gnueabihf-gcc
	arm-linux-gnueabihf-gcc -O2 -o "$1" "$ROOT/fixtures/programs/$2" "${@:3}"
}

needs_perf() {
	needs perf
	ldd "$(command -v perf)" >libraries || true
	grep -q libopencsd libraries || needs "a perf linked with OpenCSD"
}

# perf_script RECORDING OPTIONS...: with a home of its own, so that no build-ID cache interferes.
perf_script() {
	HOME=$PWD perf script -i "$@" | squeeze
}

# perf_agrees REC-RUN ARGUMENTS...: perf 6.1 needs old metadata, and is exact only per thread.
# It can lose the end of a chunk that holds over a thousand ranges, hence the short slices.
perf_agrees() {
	needs_perf
	rec-run --per-thread --metadata 1 --slice 1000 -o run "$@" >output
	[[ -s run.truth ]]
	perf_script run.data --itrace=i1i -F tid,ip | sort -s -n -k1,1 | cmp - run.truth
}

# snapshot ELF TRACE FORMAT PROTOCOL TRCCONFIGR ID...: a directory for trc_pkt_lister.
snapshot() {
	local elf=$1 trace=$2 format=$3 protocol=$4 configr=$5 id
	local idr0=0x28000ea1 idr1=0x4100f430
	[[ $protocol != ETE ]] || idr0=0x2801cea1 idr1=0x4100fff0
	shift 5
	mkdir -p snapshot
	cp "$elf" snapshot/code
	cp "$trace" snapshot/trace
	{
		printf '%s\n' '[snapshot]' version=1.0 '[trace]' metadata=trace.ini '[device_list]'
		for id; do printf '%s\n' "core$id=core$id.ini" "unit$id=unit$id.ini"; done
	} >snapshot/snapshot.ini
	{
		printf '%s\n' '[trace_buffers]' buffers=buffer '[buffer]' name=sink file=trace \
			"format=$format" '[source_buffers]'
		printf 'unit%s=sink\n' "$@"
		echo '[core_trace_sources]'
		for id; do echo "core$id=unit$id"; done
	} >snapshot/trace.ini
	for id; do
		printf '%s\n' '[device]' "name=core$id" class=core type=ARM-AA64 \
			'[dump]' file=code address=0x400000 >"snapshot/core$id.ini"
		printf '%s\n' '[device]' "name=unit$id" class=trace_source "type=$protocol" '[regs]' \
			"TRCCONFIGR=$configr" "TRCTRACEIDR=$id" "TRCIDR0=$idr0" "TRCIDR1=$idr1" \
			TRCIDR2=0x20001088 TRCIDR8=0 TRCDEVARCH=0x47705a13 >"snapshot/unit$id.ini"
	done
}

lister() {
	needs trc_pkt_lister
	trc_pkt_lister -ss_dir snapshot -logstdout "$@"
}

# The lister's A64 ranges as lines of "tid address". Timestamps order a thread across CPUs.
lister_instructions() {
	lister -decode_only "$@" >listing
	awk -F '[ ;:=]+' '
		function hex(text, value, i) {
			for (i = 3; i <= length(text) && text ~ /^0x/; i++)
				value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
			return value
		}
		function after(label) {
			match($0, label "0x[0-9a-f]+")
			return substr($0, RSTART + length(label), RLENGTH - length(label))
		}
		/PE_CONTEXT/ { tid[$4] = hex(after(/VMID=/ ? "VMID=" : "CTXTID=")) }
		/ELEM_TIMESTAMP/ { time[$4] = after("TS=") }
		/INSTR_RANGE/ {
			end = hex(after(":."))
			for (at = hex(after("range=")); at < end; at += 4)
				printf "%s %d %x\n", time[$4], tid[$4], at
		}' listing | LC_ALL=C sort -s -k2,2n -k1,1 | cut -d' ' -f2-
}

@test "perf decodes a dynamic position-independent program to its truth" {
	build demo demo.c
	perf_agrees -- ./demo 100
	same "$(cat output)" "25 primes; the longest chain starts at 97 and takes 118 steps"
	same "$(perf_script run.data --itrace=i1i -F ip,sym,symoff | grep -c ' is_prime+0x0$')" 98
}

@test "perf decodes longjmp and signals in static and fixed-address programs" {
	build static flow.c -static
	build fixed flow.c -no-pie
	perf_agrees --metadata 0 -- ./static timer
	perf_agrees --build-ids mmap -- ./fixed
}

@test "perf decodes A32 and T32" {
	build32 interwork interwork.S -nostdlib -static
	build32 flow flow.c
	perf_agrees --irq 3 -- ./interwork
	same "$(wc -l <run.truth)" 166
	perf_agrees -- ./flow timer
}

@test "perf decodes frequent syncs and interrupts, cycle counts, broadcast and strobing" {
	build flow flow.c -static
	perf_agrees --sync 64 --irq 30 -- ./flow
	local whole
	whole=$(wc -l <run.truth)
	perf_agrees --cycles --build-ids table -- ./flow
	perf_agrees --broadcast -- ./flow
	perf_agrees --strobe 200:600 -- ./flow
	(($(wc -l <run.truth) < whole / 3))
}

@test "perf decodes relocated copies, whose counts are those of --count-only" {
	build demo demo.c -static-pie
	perf_agrees --repeat 2 --relocate -- ./demo 20
	same "$(sort -u -k1,1 run.truth | cut -d' ' -f2 | sort -u | wc -l)" 3
	rec-run --count-only --repeat 2 -o counted -- ./demo 20
	same "$(cat counted.truth)" "$(cut -d' ' -f1 run.truth | uniq -c | awk '{ print $2, $1 }')"
}

@test "a kernel thread runs at the kernel's addresses, beside a process" {
	build vmlinux demo.c -static -Wl,--defsym=_text=__executable_start
	build demo demo.c -static-pie
	rec-run --kernel -o run -- ./vmlinux 20 -- ./demo 20
	grep -q '^1000 ffff8000804' run.truth
	same "$(decode run.data -k vmlinux | cs-print --itrace=i1 -F tid,ip | squeeze | sort -s -k1,1)" "$(cat run.truth)"
}

@test "a fault needs --step, and the faulting instruction is not traced" {
	build flow flow.c -static
	run -1 rec-run -o run -- ./flow fault
	[[ $output == *"--step tells which"* ]]
	perf_agrees --step -- ./flow fault
	perf_agrees --step -- ./flow crash
	local store
	store=$(aarch64-linux-gnu-objdump --disassemble=store_nowhere flow | awk '$3 == "str" { print $1 }')
	same "$(tail -1 run.truth)" "$(printf '1000 %x' $((0x${store%:} - 4)))"
}

@test "the lister decodes processes that share a sink, with the return stack on" {
	build flow flow.c -static
	rec-run --bare --return-stack --cycles --repeat 2 --slice 2000 --sync 100 --irq 300 -o run -- ./flow
	snapshot flow run.trace coresight ETM4 0x1850 1 2 3 4
	lister_instructions | cmp - run.truth
}

@test "the lister decodes raw ETE with dense timestamps and the PID in the VMID" {
	build flow flow.c -static
	rec-run --bare --trbe --cpus 0 --vmid --timestamps dense --repeat 1 -o run -- ./flow
	snapshot flow run.trace source_data ETE 0x8880 1
	lister_instructions | cmp - run.truth
}

@test "--exec runs programs in one thread, with an exec record for each" {
	build demo demo.c -static
	build flow flow.c -static
	needs_perf
	rec-run -o apart -- ./demo 20 -- ./flow
	rec-run --exec --metadata 1 -o run -- ./demo 20 -- ./flow
	sed 's/^1001/1000/' apart.truth | cmp - run.truth
	same "$(perf_script run.data --no-itrace --show-task-events | grep -o 'COMM exec.*')" \
		"COMM exec: demo:1000/1000
COMM exec: flow:1000/1000"
}

@test "the seed alone decides the bytes" {
	build demo demo.c
	rec-run -o first -- ./demo 50
	rec-run -o second -- ./demo 50
	rec-run -o other --seed 2 -- ./demo 50
	cmp first.data second.data
	cmp first.pipe second.pipe
	cmp first.truth other.truth
	run -1 cmp -s first.data other.data
}

call_loop() {
	needs aarch64-linux-gnu-gcc
	assemble loop <<-'EOF'
		.global _start
		_start:	mov x0, #2
		again:	bl leaf
		back:	subs x0, x0, #1
			b.ne again
			svc #0
		done:	nop
		leaf:	ret
	EOF
}

# The trace of call_loop, and the addresses that it stands for.
CALL_LOOP_TRACE='start _start; atoms EE; address back; atoms EEE; address back; atoms N; exception call done'
call_loop_addresses() {
	local place
	for place in _start again leaf back 'back 4' again leaf back 'back 4' 'back 8'; do
		# shellcheck disable=SC2086 # a symbol, and perhaps an offset
		address loop $place
	done
}

@test "perf decodes a text's packets, formatted or raw" {
	call_loop
	needs_perf
	for format in formatted raw; do
		rec-text >text.data <<-EOF
			recording version=1 per-thread no-time no-timestamps
			comm loop exec; mmap loop
			select $format; $CALL_LOOP_TRACE
		EOF
		same "$(perf_script text.data --itrace=i1i -F ip)" "$(call_loop_addresses)"
	done
}

@test "the lister decodes interleaved sources in memory, TPIU and DSTREAM framing" {
	call_loop
	cat >text <<-EOF
		cpu 0; cpu 1; symbols loop
		repeat 20
			select cpu=0 queue=0 tid=1; start _start; atoms EE; address back; ignore i
			select cpu=1 queue=0 tid=2; $CALL_LOOP_TRACE
			select cpu=0 queue=0 tid=1; atoms EEE; address back; atoms N; exception call done
		end
	EOF
	call_loop_addresses >once
	for tid in 1 2; do
		for _ in {1..20}; do sed "s/^/$tid /" once; done
	done >expected
	for framing in frames:coresight: tpiu:coresight:-tpiu hsync:coresight:-tpiu_hsync \
		dstream:dstream_coresight:-dstream_format; do
		IFS=: read -r mode format option <<<"$framing"
		rec-text "--bare=$mode" <text >trace
		snapshot loop trace "$format" ETM4 0x840 16 18
		lister_instructions ${option:+"$option"} | cmp - expected
	done
}

@test "the lister names each packet of a text as the text does" {
	call_loop
	rec-text --bare=raw >trace <<-EOF
		recording cycles; cpu 0 ete
		sync; info threshold=16; on; context el=1 cid=0x1234
		address 0xffff000010002000; address 0xffff000020002000; address 0xffff000020002010
		address 0xffff000010002000; source 0xffff000010002040; q 7 0xffff000010002080
		atoms E NE NNE NEEE ENENE EEEEEEN
		timestamp 0x8000000000000001; timestamp 0x8000000000000105 cycles=9
		cycles 17; cycles 30; cycles 300; exception irq 0x1001 long64
		commit 3; cancel 2; trace-event 5; ignore; discard; overflow
	EOF
	snapshot loop trace source_data ETE 0x850 16
	lister >listing
	same "$(sed -n 's/^Idx:[0-9]*; ID:[0-9a-f]*;[[:space:]]*\(I_[A-Z0-9_]*\).*/\1/p' listing | xargs)" \
		"$(xargs <<<'I_ASYNC I_TRACE_INFO I_TRACE_ON I_CTXT I_ADDR_L_64IS0 I_ADDR_L_32IS0
			I_ADDR_S_IS0 I_ADDR_MATCH I_SRC_ADDR_S_IS0 I_Q I_ATOM_F1 I_ATOM_F2 I_ATOM_F3 I_ATOM_F4
			I_ATOM_F5 I_ATOM_F6 I_TIMESTAMP I_TIMESTAMP I_CCNT_F3 I_CCNT_F2 I_CCNT_F1 I_EXCEPT
			I_ADDR_L_64IS1 I_COMMIT I_CANCEL_F1 I_EVENT I_IGNORE I_DISCARD I_OVERFLOW')"
	for value in CID=0x00001234 Addr=0xFFFF000020002010 Addr=0xFFFF000010002040 'Count(7)' \
		'= 0x8000000000000105; CC=0x9' Count=0x11 Count=0x1e Count=0x12c IRQ; do
		grep -qF -- "$value" listing || { echo "no $value" && cat listing && false; }
	done
}

@test "perf reads a text's sideband, in a file, in a pipe and compressed" {
	needs_perf
	cat >text <<-'EOF'
		comm "a\x20b" exec; fork pid=100 tid=101; switch out; switch in other=7
		mmap "/no such" addr=0x1000 size=0x2000 pgoff=0x3000 buildid=c0ffee
		mmap [kernel.kallsyms]_text kernel old addr=0xffff800008000000
		id-index; lost 3; poke 0xffff800008000010 old=1f2003d5 new=00000014
		repeat 2; exit pid=100 tid=101-i; end; round
	EOF
	(echo 'recording version=1' && cat text) | rec-text >file.data
	(echo 'recording version=1' && cat text) | rec-text --pipe >pipe.data
	(echo 'recording version=1; compress split=50' && cat text) | rec-text >compressed.data
	inputs=(file.data compressed.data)
	# Later versions refuse CoreSight's metadata in a pipe.
	[[ $(perf version) != *' 6.1.'* ]] || inputs+=(-)
	for input in "${inputs[@]}"; do
		perf_script "$input" --no-itrace --show-{task,mmap,switch,lost,text-poke}-events <pipe.data >events
		same "$(sed -n 's/.*PERF_RECORD_//p' events)" "COMM exec: a b:100/100
FORK(100:101):(100:100)
SWITCH OUT
SWITCH_CPU_WIDE IN prev pid/tid: 7/7
MMAP2 100/100: [0x1000(0x2000) @ 0x3000 <c0ffee>]: r-xp /no such
MMAP -1/0: [0xffff800008000000(0x1000) @ 0]: x [kernel.kallsyms]_text
LOST lost 3
TEXT_POKE ffff800008000010 old len 4 new len 4
EXIT(100:101):(1:1)
EXIT(100:100):(1:1)"
	done
}

@test "rec-text names the line and the word that it does not know" {
	run -1 rec-text <<<$'sync\natoms E colour=red'
	same "$output" "rec-text: line 2: 'atoms' does not take 'colour'"
	run -1 rec-text <<<'address nowhere+4'
	same "$output" "rec-text: line 1: 'nowhere' is not a number, a variable or a symbol"
	run -1 rec-text <<<'sync; cpu 1'
	same "$output" "rec-text: line 1: 'cpu' must come before any record or packet"
}
