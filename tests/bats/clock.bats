#!/usr/bin/env bats
# cs-order: the fit of a trace's own clock to perf's, and the count behind a time.

load helpers
load ordering

# turn FROM UNTIL: a thread's turn on the CPU, whose trace runs between those nanoseconds. The
# counter reads COUNT(t), and the kernel takes 5 microseconds on either side.
turn() {
	echo "let t $1; switch in time=t-5000; start 0x1000; timestamp $COUNT; atoms E"
	echo "let t $2; timestamp $COUNT; atoms E; switch out time=t+4000; flush time=t+5000"
}

# worst FIRST STEP LENGTH < ORDERED: how far CPU 0's times are from turns that begin at FIRST + N * STEP.
worst() {
	fields piece source time | sed -n 's/^0 //p' | uniq | awk -v first="$1" -v step="$2" -v size="$3" '
		{ off = $1 - first - int((NR - 1) / 2) * step - (NR + 1) % 2 * size }
		off * off > worst * worst { worst = off < 0 ? -off : off }
		END { print NR, worst + 0 }'
}

# fits TURNS LIMIT FIRST STEP LENGTH < ORDERED: each turn has its two times, within LIMIT ns.
fits() {
	local count off
	read -r count off < <(worst "${@:3}")
	echo "$count times, off by $off"
	((count == 2 * $1 && off <= $2))
}

@test "a counter of any rate and origin is fitted to perf's clock" {
	for COUNT in 't/40+123456789' '(t-900000000)*12/625' 't+77' 't*2+(1<<60)'; do
		demuxed <<-EOF | cs-order >out
			recording user-only; cpu 0 ts_source=0; timeconv zero=50000000000
			repeat 20; $(turn 1000000000+i*1000000 t+300000); end
		EOF
		same "$(fields timebase timebase fitted <out)" 'perf 1'
		fits 20 1000 1000000000 1000000 300000 <out
		(($(fields fit error <out) <= 12000))
	done
}

@test "a counter that TIME_CONV fits is converted by it, exactly" {
	COUNT=t/40-1000
	demuxed <<-EOF | cs-order >out
		recording user-only; cpu 0 ts_source=0; timeconv mult=40 shift=0 zero=40000
		repeat 3; $(turn 1000000000+i*1000000 t+300000); end
	EOF
	fits 3 0 1000000000 1000000 300000 <out
	same "$(fields fit error <out)" ''
}

@test "the fit follows a counter that drifts, and time never steps back" {
	# The rate changes by 100 ppm in a minute.
	for sign in + -; do
		COUNT="t/10$sign(t/1000000)*(t/1000000)/12000"
		demuxed <<-EOF | cs-order >out
			recording user-only; cpu 0 ts_source=0
			repeat 600; $(turn 1000000000+i*100000000 t+300000); round; end
		EOF
		fits 600 20000 1000000000 100000000 300000 <out
		fields fit time <out | sort -nc
	done
}

@test "damaged timestamps do not bend the fit" {
	for bad in 7 '1<<55' t/40+50000; do
		COUNT=t/40
		demuxed <<-EOF | cs-order >out
			recording user-only; cpu 0 ts_source=0; cpu 1 ts_source=0
			repeat 20; $(turn 1000000000+i*1000000 t+300000); end
			select cpu=1; let t 1005500000; $(COUNT=$bad turn t t+1000)
		EOF
		fits 20 1000 1000000000 1000000 300000 <out
	done
}

@test "one long chunk is fitted by the turns that threads take in it" {
	COUNT=t/40+999
	demuxed <<-EOF | cs-order >out
		recording user-only; cpu 0 ts_source=0; itrace-start time=500000000
		start 0x1000
		repeat 20
			select tid=101+i; let t 1000000000+i*1000000
			switch in time=t-5000; on 0x1000; timestamp $COUNT; atoms E
			let t t+300000; context; timestamp $COUNT; atoms E; switch out time=t+5000
		end
		flush time=3000000000
	EOF
	fits 20 1000 1000000000 1000000 300000 <out
}

@test "a map falls at its place in trace whose clock is fitted" {
	spinner first
	assemble second <<<'.globl _start; _start: nop; nop; nop; b.ne _start'
	COUNT=t/40+999
	demuxed <<-EOF | cs-order >out
		recording user-only; cpu 0 ts_source=0; mmap first time=900000000
		repeat 3; let t 1000000000+i*1000000; switch in time=t-5000; start loop; timestamp $COUNT; switch out time=t+4000; flush time=t+5000; end
		let t 1010000000; switch in time=t-5000; start loop; timestamp $COUNT
		repeat 9; atoms E; let t t+1000; timestamp $COUNT; exception call loop target; on loop; timestamp $COUNT; end
		let t t+400000; timestamp $COUNT; mmap second time=t+200000
		let t t+400000; on _start; timestamp $COUNT; atoms E; let t t+1000; timestamp $COUNT
		switch out time=t+4000; flush time=t+5000
	EOF
	same "$(cs-decode out | cs-print --ranges -F count | xargs)" '2 2 2 2 2 2 2 2 2 4'
}

@test "--clock=trace keeps the count, and a recording without times has nothing to fit" {
	local trace='cpu 0 ts_source=0; start 0x1000; timestamp 100; atoms E; timestamp 300; atoms E'
	same "$(demuxed <<<"$trace" | cs-order --clock=trace | turns)" '0@100 0@300'
	same "$(demuxed <<<"recording per-thread no-time; $trace" | cs-order | turns)" '0@100 0@300'
}

@test "the listing's timestamp is the trace's own, however the time came from it" {
	spinner prog
	local stamps='25000001 25000003 25007777' setup
	for setup in 'cpu 0 ts_source=0' 'cpu 0 ts_source=0; timeconv none' 'timeconv mult=641 shift=4 zero=77'; do
		same "$(demuxed <<-EOF | cs-order | cs-decode | cs-print --ranges -F timestamp | xargs
			$setup; mmap prog time=1; itrace-start time=1001000000; start loop
			$(for stamp in $stamps; do echo "timestamp $stamp; atoms E"; done)
			flush time=1002000000
		EOF
		)" "$stamps"
	done
}
