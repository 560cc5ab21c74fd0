#!/usr/bin/env bats
# cs-latency: each function's calls, against traces that spell them out and against QEMU's runs.

load helpers
load latency

# of FUNCTION FILTER [OPTIONS] < STREAM
of() {
	cs-latency --json "${@:3}" | jq -c --arg name "$1" "select(.function == \$name) | $2"
}

@test "the least, median, 99th percentile, greatest and total are exact" {
	server prog
	served >run.cs <<<"repeat 200 n; $(request '(n*77%200+1)'); end"
	# The calls take 4, 6, ... 402 instructions, and 187 * 77 is 199 modulo 200.
	same "$(of serve '[.calls, .exact, .instructions]' <run.cs)" \
		'[200,true,{"min":4,"median":202,"p99":398,"max":402,"total":40600,"slowest":188}]'
	same "$(of serve 'has("cycles") or has("time")' <run.cs)" false
	cs-latency run.cs | squeeze | grep -A1 -x 'serve: 200 calls' | grep -x 'instructions 4 202 398 402 40600 188'
}

@test "a tail call counts in the call that made it, and cs-filter numbers calls alike" {
	server prog
	served >run.cs <<<"$(request 1); $(request 1 slow); $(request 1)"
	same "$(of serve '.instructions | [.max, .slowest]' <run.cs) $(of slow .instructions.max <run.cs)" '[6,2] 3'
	same "$(cs-filter --call serve:2 run.cs | cs-stat --json | jq .instructions)" 6
}

@test "-S gives a histogram that holds every call, and the slowest calls in order" {
	server prog
	served >run.cs <<<"repeat 200 n; $(request '(n*77%200+1)'); end"
	same "$(of serve '.slowest | map([.call, .instructions])' -S serve --slowest 3 <run.cs)" '[[188,402],[175,400],[162,398]]'
	same "$(of serve '.histogram | [.[0].low, .[-1].high, (map(.calls) | add)]' -S serve <run.cs)" '[4,402,200]'
	same "$(of serve '.histogram | all(.calls == (.high / 2 | floor) - ((.low - 1) / 2 | floor))' -S serve <run.cs)" true
	same "$(cs-latency -S serve run.cs | grep -c ': .* call')" 1
	run -0 cs-latency -S absent run.cs
	[[ $output == *"no call of 'absent'"* ]]
}

@test "cycles and time are those between a call's ends, and time includes a sleep" {
	server prog
	served 'recording cycles' >run.cs <<-EOF
		timestamp 1000001000; atoms E; cycles 1; timestamp 1000002000
		atoms NNE; address back; cycles 40; timestamp 1000002300
		atoms EE; cycles 2; timestamp 1000003000
		atoms N; cycles 7; timestamp 1000003100; exception irq serve+8; on serve+8; timestamp 1000008000
		atoms NE; address back; cycles 9; timestamp 1000008400; atoms E; timestamp 1000009000; flush time=1000010000
	EOF
	same "$(of serve '[.cycles.min, .cycles.max, .time.min, .time.max]' <run.cs)" '[16,40,300,5400]'
	same "$(of serve '.slowest[0] | [.call, .start]' -S serve <run.cs)" '[2,1000003000]'
	same "$(of serve '.slowest[0].call' -S serve --weight=cycles <run.cs)" 1
}

@test "a weight that the trace cannot give is refused, with the option that gives it" {
	server prog
	served >run.cs <<<"$(request 1)"
	run -1 cs-latency --weight=cycles run.cs
	[[ $output == *cycacc* ]]
	run -1 cs-latency --weight=time run.cs
	[[ $output == *timestamp* ]]
	run -2 cs-latency --slowest 3 run.cs
}

@test "figures that a gap or the end of the trace touches are marked" {
	server prog
	served >cut.cs <<<"$(request 3); atoms E; atoms E"
	same "$(of serve '[.calls, .unfinished, .exact, .instructions.min]' <cut.cs)" '[2,1,false,8]'
	served >lost.cs <<<"$(request 3); atoms EE; overflow; start serve; atoms NNE; address back; atoms E"
	same "$(of serve '[.with_gap, .exact]' <lost.cs)" '[1,false]'
	cs-latency -S serve lost.cs | grep ' ~8 '
}

# bats test_tags=slow
@test "millions of different values stay exact, in bounded memory" {
	server prog
	local count=1200000
	served 'recording raw' >run.cs <<-EOF
		let t 1000001000; timestamp t
		repeat $count n
			atoms E; let t t+1; timestamp t; atoms NNE; address back; let t t+n*7%$count+1; timestamp t; atoms E
		end
		flush time=t+1
	EOF
	command time -f %M -o peak cs-latency --json run.cs >out
	same "$(jq -c 'select(.function == "serve").time | [.max - .min, .median - .min, .p99 - .min]' out)" \
		"[$((count - 1)),$((count / 2 - 1)),$((count * 99 / 100 - 1))]"
	[[ -n ${CS_VARIANT:-} ]] || (($(<peak) < 256 * 1024))
}

# bats test_tags=slow
@test "a real run's calls take what QEMU ran between their ends" {
	needs aarch64-linux-gnu-gcc qemu-aarch64
	aarch64-linux-gnu-gcc -O1 -static -x c -o prog - <<-'EOF'
		__attribute__((noinline)) int steps(unsigned n) { int s = 0; for (; n > 1; s++) n = n & 1 ? 3 * n + 1 : n / 2; return s; }
		int main(void) { int s = 0; for (unsigned n = 1; n <= 101; n++) s += steps(n); return !s; }
	EOF
	rec-run --irq 300 --slice 2000 --cycles -o run -- ./prog
	aarch64-linux-gnu-nm -S prog | grep ' steps$' >symbol
	read -r start size _ <symbol
	awk -v low="$(printf %x "0x$start")" -v high="$(printf %x $((0x$start + 0x$size)))" '
		"x" $2 >= "x" low && "x" $2 < "x" high { n++; next } n { print n; n = 0 }' run.truth | sort -n >ran
	same "$(decode run.data | cs-symbolize | of steps '[.calls, (.instructions | .min, .median, .p99, .max)]')" \
		"[101,$(sed -n '1p;51p;100p;101p' ran | paste -sd,)]"
}
