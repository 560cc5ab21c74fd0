#!/usr/bin/env bats
# cs-order's memory: how much it holds, and where, changes nothing.

load helpers
load ordering

# CPU 1 is quiet, so that all of CPU 0's 1.3 MB must be held.
held_stream() {
	demuxed <<-EOF
		recording raw; cpu 0; cpu 1
		repeat 40; start 0x1000; repeat 4000; timestamp; atoms E; address 0x2000+i%7*0x400; end; flush; round; end
	EOF
}

# spill_files PID: the open files of that process in ./spill.
spill_files() {
	find "/proc/$1/fd" -lname "$PWD/spill/*"
}

@test "the spill threshold and how the input arrives never change the result" {
	local seed=0
	mkdir spill
	while read -ra options; do
		trace_demo run --seed $((++seed)) --repeat 3 --slice 900 "${options[@]}"
		cs-demux run.data >in
		cs-order --memory 0 --spill-dir spill in >spilled
		ran_exactly run.truth <spilled
		for memory in 300 4K 20K 1G; do
			dd if=in bs=$((seed * 37)) status=none | TMPDIR=spill cs-order --memory $memory | cmp - spilled
		done
	done <<-EOF
		--timestamps dense --trbe --hold 1
		--timestamps sparse --hold 3 --late-aux
		--per-thread
	EOF
	same "$(ls -A spill)" ''
}

@test "how a chunk is parted into runs does not change its pieces" {
	local trace='recording raw; start 0x1000
		repeat 9000; timestamp; atoms E; end; repeat 70000; atoms N; end; on 0x1000; repeat 9000; address 0x1000*i; end'
	demuxed <<<"$trace; timestamp" | cs-order | fields piece size time span pauses >whole
	for size in 24 1000 33000; do
		demuxed <<<"$trace; timestamp; mark size; aux; repeat (size-1)/$size; auxtrace size=$size; end; auxtrace" >in
		(($(fields run size <in | wc -l) > 2))
		cs-order in | fields piece size time span pauses | cmp - whole
	done
}

@test "spilled trace is compressed, in a file with no name that a kill does not leave behind" {
	held_stream | head -c -16 >in
	mkdir spill
	mkfifo input
	cs-order --memory 0 --spill-dir spill <input >out 3>&- &
	local pid=$! file size
	{
		cat in
		for _ in {1..300}; do
			file=$(spill_files $pid)
			[[ -z $file ]] || break
			sleep 0.1
		done
		size=$(stat -Lc %s "$file")
		same "$(ls -A spill)" ''
		kill -KILL $pid
	} >input
	wait $pid || true
	((size < $(stat -c %s in) / 2))
	same "$(ls -A spill)" ''
}

@test "a spill that fails is an error, and the trace that was held is still written" {
	held_stream >in
	# The source itself takes 768K of this.
	run -1 bash -c 'cs-order --memory 1268K --spill-dir absent in >out'
	[[ $output == *absent* ]]
	same "$(fields end status <out || true)" 1
	(($(fields run size <out | awk '{ sum += $1 } END { print sum }') > 400000))
}

@test "millions of ranges between two timestamps come out the same through any buffer, in bounded memory" {
	spinner prog
	# Each byte is 23 E atoms and an N, so that all but the last range go round the loop.
	demuxed >in <<-EOF
		mmap prog; start loop; timestamp
		repeat 12500; hex f4f7f4f7f4f7f4f7f4f7f4f7f4f7f4f7; end; timestamp
	EOF
	within 32 cs-order in >out
	cs-order --memory 0 in | cmp - out
	same "$(within 256 cs-decode out | cs-stat --json | jq .instructions)" $((100000 * (24 * 2 + 3)))
}

@test "256 CPUs and a flood of tiny AUX records and switches take little memory, and come out in order" {
	# There are no rounds, and each CPU's records come together, so nothing is settled before the end.
	demuxed >in <<-EOF
		recording raw no-context; repeat 256; cpu i ete id=1; end
		repeat 256 cpu
			select cpu=cpu
			repeat 800
				let at 1000+(i*256+cpu)*10
				switch in time=at; sync; info; timestamp at+1; aux time=at+2
			end
			auxtrace
		end
	EOF
	within 40 cs-order --memory 2M in >out
	cs-print --records out | awk -v total=$((800 * 256)) '
		$1 == "switch" && $2 != "time=" 1000 + 10 * switches++ { exit 1 }
		$1 == "piece" && $2 $4 != "source=" pieces % 256 "time=" 1001 + 10 * pieces++ { exit 1 }
		END { if (switches != total || pieces != total) exit 1 }'
}

@test "frames carry enough trace to be decoded in parallel" {
	demuxed >in <<-EOF
		recording raw no-context; time step=10
		repeat 300; switch in; start 0x1000; repeat 1000; timestamp; hex f7f7f7f7f7f7f7f7; end; flush; round; end
	EOF
	cs-order in | cs-print --records | awk '
		$1 == "run" && last != "run" { frames++ }
		$1 == "piece" { bytes += substr($3, length("size=") + 1) }
		{ last = $1 }
		END { exit bytes < 3000000 || bytes / frames < 256 * 1024 || bytes / frames > 1024 * 1024 }'
}
