#!/usr/bin/env bats
# cs-order: what goes before what, and at which time.

load helpers
load ordering

TWO_CPUS='cpu 0 ts_source=0; cpu 1 ts_source=0'

ordered() {
	demuxed | cs-order "$@"
}

# ranges FIELDS < ORDERED: those fields of each range, between commas.
ranges() {
	cs-decode --engine=verify | cs-print --ranges --ns -F "$1" | squeeze | paste -sd,
}

@test "sources are cut at timestamps and merged by each piece's lower bound" {
	for clock in perf trace; do
		ordered --clock=$clock >out <<-EOF
			$TWO_CPUS
			start 0x1000; timestamp 100; atoms E; timestamp 400; atoms E; timestamp 500; atoms E
			flush
			select cpu=1
			start 0x1000; timestamp 200; atoms E; timestamp 300; atoms E; timestamp 600; atoms E
			flush
		EOF
		same "$(turns <out)" '0@100 1@200 1@300 0@400 0@500 1@600'
		same "$(fields piece time span <out | grep -v ' 0$' | paste -sd,)" \
			'100 300,200 100,300 300,400 100,500 -,600 -'
	done
}

@test "a timestamp that repeats the time does not cut a piece" {
	ordered >out <<<'recording raw; start 0x1000; timestamp 1000
		repeat 300; atoms E; timestamp 1001+i/100; end'
	# An atom has one byte and such a timestamp two.
	same "$(fields piece time size <out | tail -n 4 | paste -sd,)" '1000 3,1001 300,1002 300,1003 297'
}

@test "after a pause or an overflow, a piece has the time of the next timestamp and not the last" {
	for restart in 'on 0x1000' 'overflow; start 0x1000'; do
		for clock in perf trace; do
			ordered --clock=$clock >out <<-EOF
				$TWO_CPUS
				start 0x1000; timestamp 100; atoms E; $restart; atoms E; timestamp 900; flush
				select cpu=1; start 0x1000; timestamp 500; atoms E; flush
			EOF
			same "$(turns <out)" '0@100 1@500 0@900'
		done
	done
}

@test "a piece that borrows a later time says how far back it may have run" {
	ordered >out <<<'start 0x1000; timestamp 100; on 0x1000; atoms E; on 0x1000; atoms E; timestamp 900
		on 0x1000; atoms E; flush time=1000'
	same "$(fields piece time span borrowed <out | tail -n 4 | paste -sd,)" \
		'900 - 800,900 0 -,900 - -,1000 - 100'
}

@test "trace that arrives before its MMAP2 waits for the map" {
	spinner prog
	for mode in '' no-time 'no-time no-timestamps'; do
		ordered >out <<-EOF
			recording $mode; cpu 0; cpu 1; symbols prog
			repeat 4; select cpu=i%2; start loop; timestamp; flush; time now+1000000; round; end
			let mapped now-1
			select cpu=0; start loop; timestamp; atoms EN; timestamp; flush; time now+1000000; round
			mmap prog cpu=1 time=mapped
			repeat 4; select cpu=i%2; start loop; timestamp; flush; time now+1000000; round; end
		EOF
		same "$(ranges count <out)" 2,2
	done
}

@test "a map goes ahead of the piece that it falls in, but not of trace long before it" {
	ordered >out <<-EOF
		mmap /late addr=0x1000 time=35000000000
		start 0x1000; repeat 5; timestamp (i+1)*10000000000; atoms E; end; flush time=60000000000
	EOF
	same "$(cs-print --records out | sed -nE 's/^(map|piece).* time=([0-9]+)000000000.*/\1 \2/p' | uniq | paste -sd,)" \
		'piece 10,map 35,piece 20,piece 30,piece 40,piece 50'
}

@test "a context switch between two timestamps follows the order of the stream" {
	spinner prog
	ordered >out <<-EOF
		mmap prog; fork pid=100 tid=101; fork pid=100 tid=102
		start loop; timestamp; atoms E
		context tid=101; atoms EE; context tid=102; atoms N; context tid=100; atoms E; timestamp
	EOF
	same "$(ranges tid,count <out)" '100 2,101 2,101 2,102 2,100 3'
}

@test "trace before the first timestamp is kept, and has that timestamp's time" {
	spinner prog
	ordered >out <<<'mmap prog; start loop; atoms EN; timestamp 1000002000; atoms E; flush time=1000009000'
	same "$(ranges time,count <out)" '1.000002000: 2,1.000002000: 2,1.000002000: 3'
}

# bats test_tags=slow
@test "timestamps that are zero, tiny, stuck, step back or have bit 63 set never reorder a chunk" {
	spinner prog
	for stamp in 0 i 1000002000 1000009000-i*500 '(1<<63)+i' '1000002000+(i%2<<63)' '(i%2)*0xffffffffffffffff'; do
		for clock in auto perf trace; do
			ordered --clock=$clock >out <<-EOF
				$TWO_CPUS; mmap prog
				repeat 2 cpu
					select cpu=cpu; start loop
					repeat 3; timestamp $stamp; atoms N; timestamp $stamp; atoms EE; end
					flush time=1000020000+cpu
				end
			EOF
			cs-decode out | cs-print --ranges -F cpu,count | squeeze | sort -s -k1,1 >listed
			same "$(xargs <listed)" "$(for cpu in 0 0 0 1 1 1; do echo "[00$cpu] 2 [00$cpu] 3 [00$cpu] 2"; done | xargs)"
			fields piece time <out | sort -nc
		done
	done
}

@test "when timestamps are zero or stuck, a thread that migrates is in the order of the AUX records" {
	for stamp in 'timestamp 0' 'timestamp 1<<62' ''; do
		for source in 0 1; do
			ordered >out <<-EOF
				repeat 3; cpu i ts_source=$source; end
				repeat 7; select cpu=i*i/3%3; start 0x1000; $stamp; atoms E; $stamp; time now+1000000; flush; end
			EOF
			same "$(fields run chunk <out | xargs)" '1 2 3 4 5 6 7'
		done
	done
}

@test "a chunk with no timestamp among those that have them goes after the chunks that ended before it" {
	ordered --clock=trace >out <<-EOF
		$TWO_CPUS
		start 0x1000; timestamp 100; atoms E; timestamp 200; atoms E; flush
		select cpu=1; start 0x1000; atoms E; flush
		select cpu=0; start 0x1000; timestamp 300; atoms E; flush
	EOF
	same "$(turns <out)" '0@100 0@200 1@200 0@300'
}

@test "a timestamp far outside its AUX records' bounds is ignored" {
	ordered >out <<<'start 0x1000; timestamp 100; atoms E; timestamp 1<<50; atoms E; timestamp 300; atoms E'
	same "$(turns <out)" '0@100 0@300'
}

@test "a timestamp that is too high, even within its AUX records' bounds, does not hold the time there" {
	for clock in perf trace; do
		ordered --clock=$clock >out <<-EOF
			$TWO_CPUS
			start 0x1000; timestamp 100; atoms E; timestamp 900200; atoms E; timestamp 900300; atoms E
			sync; info; timestamp 400; atoms E; timestamp 600; atoms E; flush
			select cpu=1; start 0x1000; timestamp 500; atoms E; timestamp 700; atoms E; flush
		EOF
		same "$(turns <out)" '0@100 0@400 1@500 0@600 1@700'
	done
}

@test "on the trace's own clock, the next chunk contradicts a timestamp that is too high" {
	ordered --clock=trace >out <<-EOF
		start 0x1000; timestamp 100; atoms E; timestamp 1<<50; atoms E; flush
		start 0x1000; timestamp 300; atoms E; timestamp 400; atoms E; flush
	EOF
	same "$(turns <out)" '0@100 0@300 0@400'
}

@test "a bad timestamp after a pause leaves the rest of its chunk dated" {
	for bad in 5 '1<<50'; do
		ordered >out <<-EOF
			start 0x1000; repeat 2; sync; info; timestamp 1000000; end; flush time=2000000
			start 0x1000; timestamp $bad; atoms E; timestamp 3000000; atoms E
			on 0x1000; timestamp $bad; atoms E; timestamp 4000000; atoms E; flush time=9000000
		EOF
		same "$(turns <out)" '0@1000000 0@3000000 0@4000000'
	done
}

@test "a 48-bit timestamp counter may wrap" {
	ordered --clock=trace >out <<-EOF
		repeat 2; cpu i ts_source=0 idr0=0x26000ea1; end
		start 0x1000; timestamp (1<<48)-20; atoms E; timestamp 10; atoms E; flush
		select cpu=1; start 0x1000; timestamp (1<<48)-10; atoms E; timestamp 20; atoms E; flush
	EOF
	local wrap=$((1 << 48))
	same "$(turns <out)" "0@$((wrap - 20)) 1@$((wrap - 10)) 0@$((wrap + 10)) 1@$((wrap + 20))"
}

@test "TIME_CONV converts timestamps, also of a short counter that wraps" {
	ordered >out <<-EOF
		timeconv shift=4 mult=48 zero=1000 cycles=0x1fff0 mask=0xffff
		start 0x1000; timestamp 0xfff8; atoms E; timestamp 8; atoms E
	EOF
	same "$(turns <out)" "0@$((1000 + 3 * 0x1fff8)) 0@$((1000 + 3 * 0x20008))"
}

@test "TIME_CONV is trusted if the metadata or --clock says so" {
	local trace='timeconv zero=5000; start 0x1000; timestamp 100; atoms E'
	while read -r source choice expected; do
		ordered --clock="$choice" >out <<<"cpu 0 ts_source=$source; $trace"
		same "$(fields timebase timebase <out) $(turns <out)" "$expected"
	done <<-EOF
		1 auto perf 0@5100
		0 perf perf 0@5100
		1 trace trace 0@100
	EOF
	ordered --clock=perf >out 2>errors <<<'timeconv none; start 0x1000; timestamp 100; atoms E'
	same "$(turns <out)" 0@100
	grep 'no TIME_CONV' errors
}

@test "per CPU without timestamps, chunks go in the order of their AUX records and have those times" {
	ordered >out <<-EOF
		recording no-timestamps; cpu 0; cpu 1
		repeat 2; start 0x1000; atoms E; flush time=100+i*200; end
		select cpu=1; start 0x1000; atoms E; flush time=200
	EOF
	same "$(fields timebase timebase <out) $(turns <out)" 'aux 0@100 1@200 0@300'
}

@test "per thread with timestamps, threads that took turns on a CPU are merged by them" {
	ordered >out <<-EOF
		recording per-thread no-time; cpu 0; cpu 1
		repeat 2 thread
			repeat 2; select tid=100+thread cpu=i; start 0x1000; timestamp 400-thread*100+i*200; atoms E; flush; end
		end
	EOF
	same "$(turns <out)" '0@300 0@400 1@500 1@600'
	same "$(fields run tid <out | xargs)" '101 100 101 100'
}

@test "two threads' chunks of one source are not interleaved, even if their timestamps are" {
	ordered >out <<-EOF
		recording per-thread no-time
		repeat 2; select tid=100+i; start 0x1000; timestamp 100+i; atoms E; timestamp 200+i; atoms E; flush; end
	EOF
	same "$(turns <out)" '0@100 0@200 0@201'
	same "$(fields run tid flags <out | paste -sd,)" '100 first,last,101 first,last'
}

@test "a quiet CPU whose trace arrives at the final flush is merged in its place" {
	for clock in perf trace; do
		ordered --clock=$clock >out <<-EOF
			$TWO_CPUS
			repeat 6; start 0x1000; timestamp (i+1)*1000000; atoms E; flush time=(i+1)*1000000+9; round; end
			select cpu=1; start 0x1000; timestamp 1500000; atoms E; flush time=9000000
		EOF
		same "$(turns <out)" '0@1000000 1@1500000 0@2000000 0@3000000 0@4000000 0@5000000 0@6000000'
	done
}

@test "a shared sink's chunks, written in the order of the CPUs that drained it, are put in the order of time" {
	for mode in '' no-timestamps; do
		ordered >out <<-EOF
			recording $mode; cpu 0; cpu 1; cpu 2
			repeat 3 drain
				repeat 2; select cpu=i queue=2-drain; start 0x1000; timestamp 100*drain+10+i; atoms E; end
				cut
			end
			repeat 3; select cpu=i; flush time=300-100*i; end
		EOF
		same "$(fields run queue source <out | paste -sd,)" '2 0,2 1,1 0,1 1,0 0,0 1'
	done
}

# bats test_tags=slow
@test "real runs keep each thread's order, whatever the clock, the sinks and the delays" {
	local seed=0
	while read -ra options; do
		trace_demo run --seed $((++seed)) --repeat 2 --slice 700 --irq 900 --sync 256 "${options[@]}"
		cs-demux <run.pipe | cs-order | ran_exactly run.truth
	done <<-EOF
		--timestamps none --trbe
		--per-thread --timestamps sparse
		--timestamps dense --trbe --hold 2
		--unrelated-clock --late-aux
		--sinks 2 --hold 1 --metadata 1
	EOF
}

@test "ETMv3 and PTM are cut at their timestamps" {
	# A-sync, I-sync, and then timestamps of seven bits between atoms.
	local sync='hex 000000000080 082000100000'
	for protocol in etm3 ptm; do
		ordered --clock=trace >out <<-EOF
			cpu 0 $protocol etmcr=0x10000000; cpu 1 $protocol etmcr=0x10000000
			$sync 4210 84 4230 84 4250 84; flush
			select cpu=1; $sync 4220 84 4240 84; flush
		EOF
		same "$(turns <out)" '0@16 1@32 0@48 1@64 0@80'
	done
}

# live TURN [OPTIONS] < TEXT: what comes out while the input stays open, once it includes that turn.
live() {
	local pid
	demuxed --pipe | head -c -16 >unfinished
	mkfifo input
	cs-order "${@:2}" <input >out 2>/dev/null 3>&- &
	pid=$!
	{
		cat unfinished
		for _ in {1..300}; do
			turns <out >seen 2>/dev/null || true
			! grep -q "$1" seen || break
			sleep 0.1
		done
	} >input
	wait $pid || true
	cat seen
}

@test "trace is released while the input is still open, once every source has drained past it" {
	same "$(live 1@2 <<-EOF
		cpu 0; cpu 1
		repeat 5 s
			repeat 2; select cpu=i; start 0x1000; timestamp s*1000000000+i+1; atoms E; flush time=s*1000000000+9; end
			round
		end
	EOF
	)" '0@1 1@2 0@1000000001 1@1000000002 0@2000000001 1@2000000002'
}

BUSY_CPU='repeat 7; start 0x1000; timestamp i*1000000000+1; atoms E; flush time=i*1000000000+9; round; end'

@test "--window releases trace without waiting for a quiet CPU" {
	same "$(live 0@2000000001 --window 2500ms <<<"cpu 0; cpu 1; $BUSY_CPU")" '0@1 0@1000000001 0@2000000001'
}

@test "--window keeps what comes late, dates it when it came, and counts it" {
	demuxed >in <<-EOF
		cpu 0; cpu 1; $BUSY_CPU
		select cpu=1; sync; info; timestamp 5; atoms E; timestamp 2500000000; atoms E; flush time=9000000000
	EOF
	cs-order --window 2500ms in >out 2>errors
	same "$(turns <out)" \
		'0@1 0@1000000001 0@2000000001 1@2000000001 1@2500000000 0@3000000001 0@4000000001 0@5000000001 0@6000000001'
	same "$(fields loss kind count <out)" 'late 2'
	grep '2 pieces of trace came late.*--window' errors
	cs-order --window 10s in 2>errors | fields piece source time >waited
	cs-order in | fields piece source time | cmp - waited
	[[ ! -s errors ]]
}

@test "an ordered stream passes unchanged" {
	cs-demux "$ROOT/fixtures/demo/perf.data" | cs-order >once
	cs-order once | cmp - once
}

@test "a size, time or clock that is none is a usage error" {
	for option in --memory=lots --window=soon --clock=wall; do
		run -2 cs-order $option /dev/null
		[[ $output == *"${option#*=}"* ]]
	done
}
