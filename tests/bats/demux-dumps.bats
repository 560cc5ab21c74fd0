#!/usr/bin/env bats
# Trace with no records around it: bare dumps, and snapshot directories.

load helpers
load demux

# Long enough for several DSTREAM blocks, with IDs that change at odd and even bytes.
SHARED_SINK='cpu 0; cpu 1; repeat 30
select cpu=0; piece 1; select cpu=1 queue=0; piece 2; ignore i%4; end'
SHARED_PIECES=$({ printf '0x10:1 %.0s' {1..30} && printf '0x12:2 %.0s' {1..30}; } | xargs)

# snapshot [FORMAT]: the directory "snap", with two cores whose trace is the file "in".
snapshot() {
	mkdir -p snap
	cp in snap/etb.bin
	head -c 4096 /dev/zero >snap/code.bin
	cat >snap/snapshot.ini <<-EOF
		[snapshot]
		version=1.0

		[device_list]
		device0=core0.ini
		device1=core1.ini
		device2=etm0.ini
		device3=etm1.ini

		[trace]
		metadata=trace.ini
	EOF
	cat >snap/trace.ini <<-EOF
		[trace_buffers]
		buffers=buffer0

		[buffer0]
		name=ETB_0
		file=etb.bin
		format=${1:-coresight}

		[source_buffers]
		etm0=ETB_0
		etm1=ETB_0

		[core_trace_sources]
		core0=etm0
		core1=etm1
	EOF
	for n in 0 1; do
		printf '%s\n' '[device]' "name=core$n" class=core type=Cortex-A53 \
			'[dump]' file=code.bin "address=0x${n}8000" >snap/core$n.ini
		printf '%s\n' '[device]' "name=etm$n" class=trace_source type=ETM4 '[regs]' \
			'TRCCONFIGR(id:0x4)=0x840' "TRCTRACEIDR(0x010)=0x1$((2 * n))" \
			'TRCIDR0(id:0x78,size:32)=0x28000ea1' TRCIDR1=0x4100f433 TRCIDR2=0x1088 \
			TRCIDR{8,9,10,11,12,13}=0 >snap/etm$n.ini
	done
}

@test "a bare dump from memory, a trace port or a DSTREAM" {
	for pair in frames:memory tpiu:tpiu hsync:tpiu dstream:dstream; do
		record --bare="${pair%:*}" <<<"$SHARED_SINK"
		clean --raw --framing "${pair#*:}" in
		same "$(pieces trace_id)" "$SHARED_PIECES"
		trickle 1 100 <in | cs-demux --raw --framing "${pair#*:}" | cmp - out
	done
}

@test "a bare dump with no framing" {
	record --bare=raw <<<'piece 1; piece 2'
	clean --raw --framing none --trace-id 7 in
	same "$(pieces trace_id)" "0x7:1 0x7:2"
}

@test "the bytes show a dump's framing" {
	for framing in frames tpiu hsync dstream; do
		record --bare=$framing <<<"$SHARED_SINK"
		clean --raw in
		same "$(pieces trace_id)" "$SHARED_PIECES"
	done
	for text in 'piece 1; piece 2' 'piece 1; repeat 300; atoms ENE; address 0x1000+i*52; end; piece 2'; do
		for framing in raw frames; do
			record --bare=$framing <<<"$text"
			clean --raw --trace-id 0x10 in
			same "$(pieces trace_id)" "0x10:1 0x10:2"
		done
	done
	record --bare <<<'hex 0102030405'
	demux 0 --raw in
	says "give --core, --protocol or --framing"
}

@test "a dump may begin at any byte of a frame" {
	record --bare <<<"cpu 0; cpu 1; cpu 2; select cpu=2 queue=0; hex 0102030405; cut
		select cpu=0; ${SHARED_SINK#*1; }"
	for cut in {1..15}; do
		demux 0 --raw < <(tail -c +$((cut + 1)) in)
		says "$((16 - cut)) byte"
		same "$(pieces trace_id)" "$SHARED_PIECES"
	done
}

@test "the zeros that fill the rest of a buffer are no damage, though the last packet ends in some" {
	printf '\x00\xbf\x00\xbf\xfc\xe7' >firmware # nop; nop; b .-4
	for framing in raw frames; do
		# In frames, these 45 bytes end with no padding ID.
		record --bare=$framing <<<'recording no-context no-timestamps; start 0x101 aarch32
			atoms EE; ignore 16; exception irq 0x103 long32'
		truncate -s 300000 in
		same "$(cs-demux --raw --core Cortex-M33 --reg TRCIDR1=0x4100f433 in |
			 cs-order | cs-decode --image firmware@100 |
			cs-stat --json | jq -c '[.instructions, .gaps]')" '[7,{}]'
	done
}

@test "the ones that an empty sink reads as are not trace, unless they complete its last frame" {
	for pair in raw:26 frames:28; do
		record --bare="${pair%:*}" <<<'piece 1; hex f7ffff'
		head -c 200000 /dev/zero | tr '\0' '\377' >>in
		clean --raw in
		same "$(cs-stat --json out | jq .bytes)" "${pair#*:}"
	done
}

@test "unwritten memory before the trace, or within it, does not hide the framing" {
	for framing in raw frames tpiu dstream; do
		record --bare=$framing <<<'repeat 20; piece 1; end'
		for fill in '\0' '\377'; do
			demux 0 --raw < <(head -c 256K /dev/zero | tr '\0' "$fill" && cat in)
			same "$(pieces | wc -w)" 20
		done
		demux 0 --raw < <(cat in && head -c 8K /dev/zero && cat in)
		(($(pieces | wc -w) >= 39))
	done
}

@test "frames whose only trace ID was cut off are a source of their own" {
	for framing in frames tpiu; do
		record --bare=$framing <<<'atoms EN; ignore 100; repeat 20; piece 1; end'
		for cut in 3 16 21; do
			demux 0 --raw < <(tail -c +$((cut + 1)) in)
			same "$(pieces | wc -w)" 20
		done
	done
	# They may be another unit's.
	record --bare <<<'cpu 0; cpu 1; ignore 20; piece 1; select cpu=1 queue=0; piece 2; select cpu=0; piece 3'
	demux 0 --raw --trace-id 0x12 < <(tail -c +17 in)
	same "$(pieces trace_id)" 0x12:2
}

@test "a dump that was saved as text is refused, with commands that convert it" {
	record --bare <<<'piece 1'
	od -An -v -tx1 in >hex
	aarch64-linux-gnu-objcopy -I binary -O ihex in ihex
	demux 1 --raw hex
	says 'xxd -r -p'
	demux 1 --raw ihex
	says 'objcopy -I ihex -O binary'
	aarch64-linux-gnu-objcopy -I ihex -O binary ihex converted
	clean --raw converted
}

@test "random frames give each ID the bytes that the architecture's rules give it" {
	python3 - <<-'EOF'
		import random
		random.seed(1)
		frames, sources, current = bytearray(), {}, None
		for _ in range(20000):
		    frame = bytearray(random.randbytes(16))
		    chance = random.choice([0, 0, 0.1, 0.8])
		    for at in range(0, 16, 2):
		        flag, previous = frame[15] >> at // 2 & 1, current
		        if random.random() < chance:
		            current = random.randint(1, 5)
		            frame[at] = current << 1 | 1
		        else:
		            frame[at] = frame[at] & 0xfe or 2
		            sources.setdefault(current, bytearray()).append(frame[at] | flag)
		            flag = 0
		        if at < 14:
		            sources.setdefault(previous if flag else current, bytearray()).append(frame[at + 1])
		    frames += frame
		open("in", "wb").write(frames)
		for source in range(1, 6):
		    open(f"expected{source}", "wb").write(sources[source])
	EOF
	demux 0 --raw --framing memory --trace-id 1,2,3,4,5 in
	"$ROOT/tests/spec/reframe.py" 0 <out | python3 -c '
import struct, sys
stream, at = sys.stdin.buffer.read(), 16
while at < len(stream):
    kind, size, count = struct.unpack_from("<H2xII", stream, at)
    data = at + 32 + 56 * count
    for run in range(count if kind == 6 else 0):
        source, length = struct.unpack_from("<H2xI", stream, at + 32 + 56 * run)
        open(f"got{source + 1}", "ab").write(stream[data:data + length])
        data += length
    at += 8 + size + -size % 8'
	for source in {1..5}; do
		cmp "got$source" "expected$source"
	done
}

@test "a trace port is joined at any byte, and a lost byte costs only the frames to the next sync" {
	record --bare=tpiu <<<'repeat 8; sync; info; timestamp 1+i; cut; end'
	# A sync and two pieces take 68 bytes.
	demux 0 --raw --framing tpiu < <(tail -c +8 in)
	says "61 bytes dropped"
	same "$(pieces trace_id)" "$(echo 0x10:{3..8})"
	demux 0 --raw --framing tpiu < <(head -c 135 in && tail -c +137 in)
	says "1 gap"
	[[ $(pieces trace_id) == "0x10:1 0x10:2 0x10:3 "*"0x10:5 0x10:6 0x10:7 0x10:8" ]]
}

@test "a bare dump's protocol, core and registers come from options" {
	record --bare <<<'piece 1'
	clean --raw in
	same "$(units protocol profile arch config)" "etm4 A aa64 0x0"
	clean --raw --core Cortex-M7 --reg TRCCONFIGR=0xc1,trcidr1=0x4100f401 --reg TRCIDR8=2 in
	same "$(units protocol profile arch config idr1 idr8)" "etm4 M v7 0xc1 0x4100f401 0x2"
	clean --raw --framing memory --reg ETMCR=0x1000 --protocol ptm --core Cortex-A9 in
	same "$(units protocol arch config)" "ptm v7 0x1000"
	clean --raw --framing memory --protocol etm3 --core cortex-r5 in
	same "$(units protocol profile)" "etm3 R"
}

@test "--core implies the protocol and the ID registers, unless options give them" {
	record --bare <<<'piece 1'
	for pair in Cortex-M3:etm3 Cortex-M7:etm4 Cortex-A9:ptm Cortex-A53:etm4 Neoverse-N2:ete; do
		clean --raw --framing memory --core "${pair%:*}" in
		same "$(units protocol)" "${pair#*:}"
	done
	clean --raw --core Cortex-M7 in
	same "$(units idr1 idr8)" "0x4100f401 0x1"
	clean --raw --core Neoverse-N2 --protocol etm4 --reg TRCIDR8=2 in
	same "$(units protocol idr8)" "etm4 0x2"
}

@test "a microcontroller's dump decodes against its firmware, with no other file" {
	printf '\x00\xbf\x00\xbf\xfc\xe7' >firmware # nop; nop; b .-4
	record --bare=hsync <<<'recording no-context no-timestamps; start 0x101 aarch32; atoms EE'
	same "$(cs-demux --raw --core Cortex-M7 in | cs-order | cs-decode --image firmware@100 |
		cs-print --ranges -F traceid,ip,end,count | squeeze)" $'10 100 106 3\n10 100 106 3'
}

@test "--trace-id keeps other sources of a bare dump from being taken for instruction trace" {
	record --bare <<<"$SHARED_SINK"
	demux 0 --raw --trace-id 0x12 in
	says "trace ID 0x10 has no metadata; its 750 bytes"
	same "$(units trace_id protocol)" "0x12 etm4,0x10 unknown"
}

@test "options that make no sense for a bare dump are refused" {
	record --bare <<<'piece 1'
	for options in '--framing tpiu' '--raw --protocol stm' '--raw --framing swo' '--raw --core Z80' \
		'--raw --reg ETMCR=1' '--raw --reg TRCIDR0' '--raw --reg TRCIDR0=0x100000000' \
		'--raw --trace-id 0x70' '--raw --framing none --trace-id 1,2' '--buffer ETB_0' \
		'--raw .'; do
		read -ra words <<<"$options"
		demux 2 "${words[@]}" in
		says "cs-demux: "
	done
	demux 1 --raw --framing tpiu in
	says "is --framing right?"
	record <<<'piece 1'
	demux 1 --raw in
	says "leave --raw out"
}

@test "a snapshot's registers, whose keys may hold colons, and its memory" {
	record --bare <<<"$SHARED_SINK"
	snapshot
	printf '%s\n' '[dump]' file=code.bin address=0x900 offset=0x100 length=0x20 >>snap/core1.ini
	clean snap
	same "$(units cpu trace_id config idr0 idr1 arch)" \
		"0 0x10 0x840 0x28000ea1 0x4100f433 v8,1 0x12 0x840 0x28000ea1 0x4100f433 v8"
	same "$(row map cpu start size offset)" "0 0x8000 0x1000 0x0,1 0x18000 0x1000 0x0,1 0x900 0x20 0x100"
	same "$(fields map path | uniq)" "$(pwd -P)/snap/code.bin"
	same "$(pieces trace_id)" "$SHARED_PIECES"
	cs-demux snap/snapshot.ini | cmp - out
}

@test "snapshots from a trace port and a DSTREAM hold the packets that trc_pkt_lister finds" {
	needs trc_pkt_lister
	for triple in frames:coresight: tpiu:tpiu:-tpiu hsync:tpiu:-tpiu_hsync \
		dstream:dstream_coresight:-dstream_format; do
		IFS=: read -r framing format option <<<"$triple"
		record --bare="$framing" <<<"$SHARED_SINK"
		snapshot "$format"
		clean snap
		same "$(pieces trace_id)" "$SHARED_PIECES"
		[[ $format != tpiu ]] || snapshot coresight
		same "$(shown --packets | sed -E 's/.*trace_id=0x(\w+) .* (I_\w+) :.*/\1 \2/' | sort -s -k 1,1)" \
			"$(trc_pkt_lister -ss_dir snap -logstdout ${option:+"$option"} |
				sed -nE 's/.*ID:(\w+);\s*(I_\w+) :.*/\1 \2/p' | sort -s -k 1,1)"
	done
}

@test "frames from a port are told from frames in memory, barriers and all" {
	record --bare=hsync <<<"$SHARED_SINK"
	clean --raw in
	same "$(pieces trace_id)" "$SHARED_PIECES"
	snapshot coresight
	clean snap
	same "$(pieces trace_id)" "$SHARED_PIECES"
	record --bare <<<'barrier; piece 1; barrier; barrier; piece 2'
	demux 0 --raw in
	same "$(row run gap size)" "truncated 25,truncated 25"
}

@test "a snapshot's first buffer is read, unless --buffer names another" {
	record --bare <<<'piece 1'
	snapshot
	record --bare=raw <<<'piece 2; piece 3'
	head -c 30 in >snap/a.bin
	tail -c +31 in >snap/b.bin
	sed -i 's/^buffers=.*/&, buffer1/; s/^etm1=.*/etm1=ETR/' snap/trace.ini
	printf '%s\n' '[buffer1]' name=ETR file=a.bin,b.bin format=source_data >>snap/trace.ini
	clean snap
	same "$(pieces)" "0:1"
	clean --buffer ETR snap
	same "$(pieces)" "1:2 1:3"
	demux 1 --buffer ETF snap
	says "choose from ETB_0, ETR"
}

@test "snapshots of Cortex-M and Cortex-R cores" {
	record --bare <<<'piece 1'
	for triple in Cortex-M4:M:v7 Cortex-M55:M:v8 ARMv8.1-M:M:v8 Cortex-R5F:R:v7 Cortex-R52:R:v8 \
		Cortex-R82:R:aa64 Cortex-A710:A:aa64 Neoverse-N1:A:aa64; do
		IFS=: read -r core profile arch <<<"$triple"
		snapshot
		sed -i "s/Cortex-A53/$core/" snap/core0.ini
		clean snap
		same "$(units profile arch)" "$profile $arch,A v8"
	done
}

@test "STM and ITM sources are counted, and are no loss" {
	record --bare <<<"$SHARED_SINK"
	for type in STM ITM; do
		snapshot
		printf '%s\n' '[device]' name=etm0 class=trace_source type=$type '[regs]' \
			'STMTCSR(0x3A0)=0x100005' ITMTCR=0x100001 >snap/etm0.ini
		clean snap
		same "$(cs-stat --json out | jq -r '.sources[0] | "\(.protocol) \(.trace_id) \(.bytes)"')" \
			"${type,,} 0x10 750"
	done
}

@test "a missing device file or memory dump is a warning, and the rest is read" {
	record --bare <<<'cpu 0; cpu 1; select cpu=1; piece 1'
	snapshot
	rm snap/etm0.ini snap/code.bin
	demux 0 snap
	says "etm0.ini: No such file"
	says "no device file describes source etm0"
	says "code.bin: No such file"
	same "$(pieces)" "1:1"
}

@test "a core or buffer that the files disagree about is named" {
	record --bare <<<'piece 1'
	snapshot
	sed -i 's/^core1=/cpu1=/' snap/trace.ini
	demux 0 snap
	says "no device file describes core cpu1"
	sed -i 's/^class=core/class=cpu/' snap/core0.ini
	demux 0 snap
	says "core0.ini: its class is 'cpu'"
	sed -i 's/^name=ETB_0/name=ETB/' snap/trace.ini
	demux 0 snap
	says "gives buffer 'ETB' no known source"
}

@test "a number with a leading zero is decimal" {
	record --bare <<<'piece 1'
	snapshot
	printf '%s\n' length=0100 offset=09 >>snap/core1.ini
	clean snap
	same "$(row map size offset)" "0x1000 0x0,0x64 0x9"
}

@test "a FIFO that a snapshot names is not read" {
	record --bare <<<'piece 1'
	for pair in code.bin:0 etm1.ini:0 etb.bin:1 trace.ini:1; do
		rm -rf snap && snapshot
		rm "snap/${pair%:*}" && mkfifo "snap/${pair%:*}"
		demux "${pair#*:}" snap
		says "${pair%:*}: not a regular file"
	done
}

@test "a snapshot reads the same however its .ini files were saved" {
	record --bare <<<"$SHARED_SINK"
	snapshot
	cs-demux snap >plain
	for edit in 's/$/\r/' 's/^\w*=/\U&/' '1s/^/\xef\xbb\xbf/' 's/=/ = /' 's/^/\t/; s/$/  /' 's/$/ ; note/' \
		's/^\[.*/\n# note\n\U&/' 's/=0x/=0X/' \
		's/^\(name\|type\|file\|metadata\|address\)=\(.*\)/\1="\2"/' 's/^file=/&.\\/'; do
		snapshot
		sed -i "$edit" snap/*.ini
		clean snap
		same "$(shown --records | sed 's,/\./,/,')" "$(cs-print --records plain)"
	done
}

# bats test_tags=slow
@test "past the limit on devices or lines, a snapshot is refused" {
	# devices COUNT LINES: that many more devices, each with that many registers.
	devices() {
		snapshot
		printf '%s\n' '[device]' name=stm class=trace_source type=STM '[regs]' >snap/more.ini
		seq -f 'R%.0f=0' "$2" >>snap/more.ini
		seq -f 'more%.0f=more.ini' "$1" | sed -i '/^device3=/r /dev/stdin' snap/snapshot.ini
		demux 1 snap
	}
	record --bare <<<'piece 1'
	devices 4093 1
	says "more than 4096 devices"
	devices 17 65000
	says "1048576 lines about them"
	devices 1 65536
	says "more.ini:65537: the limit is 65536 lines"
}

@test "a fault in a snapshot's .ini file is named, with its line" {
	record --bare <<<'piece 1'
	faulty() {
		snapshot
		sed -i "$2" "snap/$1"
		demux 1 snap
		says "$3"
	}
	faulty etm0.ini 's/0x840/0x84o/' "etm0.ini:6: TRCCONFIGR is '0x84o'"
	faulty core1.ini '2s/=/ /' "core1.ini:2: expected [section] or key=value"
	faulty core0.ini /address/d "core0.ini: [dump] needs a file and an address"
	faulty trace.ini s/=coresight/=swo/ "format 'swo' is not supported"
	faulty core0.ini 'H; $!d; x; s/\n/\r/g' "lines must end as on Unix or Windows"
	faulty snapshot.ini /metadata/d "a snapshot with no trace"
	faulty etm1.ini "1i ;$(printf '%05000d' 0)" "etm1.ini:1: the limit is"
	snapshot
	iconv -t UTF-16 -o snap/trace.ini snap/trace.ini
	demux 1 snap
	says "in ASCII or UTF-8"
}
