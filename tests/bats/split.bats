#!/usr/bin/env bats
# cs-split: shards that decode alone, and add up to the whole.

load helpers
load ordering

# counts STREAM...: the partial profile of streams that are each decoded by a process of their own.
counts() {
	local stream
	for stream; do
		cs-decode --engine=verify "$stream"
	done | cs-symbolize | cs-profile --format=partial
}

# adds_up STREAM [CS-SPLIT OPTIONS]: splits it into ./shards, whose profiles must equal its own.
adds_up() {
	rm -rf shards
	cs-split "${@:2}" -o shards "$1" >listed
	same "$(sort listed)" "$(printf '%s\n' shards/*)"
	counts "$1" >whole.counts
	counts shards/* >shards.counts
	cmp whole.counts shards.counts
}

handoffs() {
	cat shards/* | fields run flags | grep -c handoff || true
}

# packed < TEXT: the stream of that recording, with its files.
packed() {
	demuxed | cs-order | cs-pack
}

instructions() {
	cs-decode "$@" | cs-stat --json | jq -s 'map(.instructions) | add'
}

# A sync in the middle of the loop, and the loop's next ten turns.
SYNC='sync; info; address loop context; timestamp; atoms EEEEEEEEEE'

# bats test_tags=slow
@test "the shards of real runs add up to exactly what ran, in every recording mode" {
	local seed=0
	while read -ra options; do
		trace_demo run --seed $((++seed)) --repeat 1 --sync 300 --count-only "${options[@]}"
		cs-demux run.data | cs-order | cs-pack --symfs root >stream
		rm -r root
		adds_up stream --size 5K
		(($(handoffs) > 3))
		same "$(instructions shards/*)" "$(awk '{ sum += $2 } END { print sum }' run.truth)"
	done <<-EOF
		--slice 3000
		--trbe --timestamps dense --return-stack --cycles --vmid
		--per-thread --timestamps sync
		--strobe 900:300 --broadcast --hold 1
	EOF
}

@test "--by-cpu gives each CPU its shards, also compressed and of limited size" {
	trace_demo run --repeat 3 --cpus 2,5,130 --slice 3000 --sync 300
	cs-demux run.data | cs-order | cs-pack --symfs root >stream
	adds_up stream --by-cpu
	same "$(cut -d- -f2 listed | sort -V | xargs)" 'cpu2.cs cpu5.cs cpu130.cs'
	for cpu in 2 5 130; do
		same "$(cs-print --packets shards/*-cpu$cpu.cs | cut -d' ' -f2 | sort -u)" cpu=$cpu
	done
	adds_up stream --by-cpu --size 12K -z
	(($(wc -l <listed) > 5))
	zstd -qt shards/*
}

@test "a shard holds about the size that was asked for" {
	spinner prog
	packed >stream <<<"mmap prog; start loop; repeat 2000; $SYNC; end"
	cs-split --size 10K -o shards stream >listed
	(($(wc -l <listed) > 4))
	head -n -1 listed | while read -r shard; do
		fields run size <"$shard" | awk '{ sum += $1 } END { exit sum < 10240 || sum > 10500 }'
	done
}

@test "one thread with no timestamps is cut within its chunks, though other CPUs stay unused" {
	spinner prog
	packed >stream <<-EOF
		recording per-thread no-time; cpu 0; cpu 1; mmap prog
		repeat 2; start loop; repeat 4000; sync; info; address loop context; atoms EEEEEEEEEE; end; flush; end
	EOF
	adds_up stream --size 20K
	(($(handoffs) > 1))
	same "$(instructions shards/*)" $((2 * 4000 * 10 * 2))
}

@test "a range that runs through a sync is counted once, and whole" {
	assemble prog <<-EOF
		.globl _start
		_start: nop; b.ne _start
		middle: isb; b.ne _start; b.ne _start
		last: b _start
	EOF
	packed >stream <<-EOF
		mmap prog; start _start
		repeat 12; atoms N; sync; info; address middle context; timestamp; atoms E; atoms NN; repeat 9; atoms E; end; end
	EOF
	adds_up stream --size 1
	(($(handoffs) > 3))
	cs-profile --format=llvm-profgen shards.counts |
		grep -x "$(address prog _start -0x400000)-$(address prog last -0x400000):12"
}

@test "a sync with atoms before its address, or one that a damaged packet swallows, is no place to cut" {
	spinner prog
	for trace in 'sync; info; atoms EE; address loop context; timestamp; atoms EEEEEEEEEE' "hex 9a; $SYNC"; do
		packed >stream <<<"recording raw; mmap prog; start loop; timestamp; repeat 9; $trace; end"
		adds_up stream --size 1
		same "$(handoffs)" 0
	done
}

# bats test_tags=slow
@test "a pause, an exception and an overflow may fall at any place near a cut" {
	spinner prog
	for event in 'on loop' 'exception irq loop target; on loop' 'overflow'; do
		packed >stream <<-EOF
			mmap prog; time now+3000000000; start loop; timestamp
			repeat 2; repeat 12 before
				$SYNC; sync; info; address loop context; timestamp
				repeat before; atoms E; end; $event; repeat 9; atoms E; end
			end; end
		EOF
		adds_up stream --size 1
		(($(handoffs) > 3))
	done
}

@test "ETMv3 and speculative trace are cut only between chunks" {
	for unit in 'etm3 etmcr=0' 'etm4 idr8=8'; do
		rm -rf shards
		demuxed <<<"cpu 0 $unit; let loop 0x1000; repeat 3; repeat 9; $SYNC; end; flush; end" | cs-order |
			cs-split --size 1 -o shards >listed
		same "$(cat shards/* | fields run flags | xargs) $(wc -l <listed)" 'first,last first,last first,last 3'
	done
}

@test "no cut is made in a chunk while only the trace can tell on which side of an exec it is" {
	local turn='repeat 9; sync; info; address 0x1000 context; atoms EEEEEEEEEE; end'
	demuxed <<-EOF | cs-order | cs-split --size 1 -o shards >listed
		recording no-timestamps
		start 0x1000; $turn; comm next exec; $turn; flush
		start 0x1000; $turn; time now+1000000; flush
	EOF
	same "$(fields run chunk flags <shards/000000.cs | head -n 1)" '1 first,last'
	(($(handoffs) > 3))
}

@test "a chunk with timestamps is cut on both sides of an exec, on any clock" {
	spinner first
	assemble second <<<'.globl _start; _start: loop: nop; nop; b.ne loop'
	for source in 0 1; do
		packed >stream <<-EOF
			cpu 0 ts_source=$source; mmap first; itrace-start
			start loop; timestamp; repeat 9; $SYNC; end; timestamp; exception call loop target
			time now+500000; comm second exec; mmap second; time now+500000
			on loop; timestamp; repeat 9; $SYNC; end; flush
		EOF
		adds_up stream --size 1
		(($(handoffs) >= 8))
		same "$(instructions shards/*)" $((90 * 2 + 90 * 3))
	done
}

@test "CPUs that are all traced in one chunk each, among many execs, give shards of the size asked" {
	spinner prog
	packed >stream <<-EOF
		repeat 4; cpu i ts_source=0; end; mmap prog
		repeat 4; select cpu=i; itrace-start; start loop; timestamp; end
		repeat 400 n
			comm other pid=200+n exec; mmap /other pid=200+n addr=0x1000
			repeat 4; select cpu=i; $SYNC; end
		end
		repeat 4; select cpu=i; flush; end
	EOF
	cs-split --size 4K -o shards stream >listed 2>errors
	[[ ! -s errors ]]
	for shard in shards/*; do
		fields run size <"$shard" | awk '{ sum += $1 } END { exit sum > 4096 + 500 }'
	done
	same "$(for shard in shards/*; do cs-decode "$shard"; done | cs-stat --json | jq -s 'map(.instructions) | add')" $((400 * 4 * 20))
}

@test "it says so when it cannot cut" {
	demuxed <<<'start 0x1000; timestamp; repeat 900; atoms EN; end' | cs-order >stream
	cs-split --size 100 -o shards stream >listed 2>errors
	same "$(<listed)" shards/000000.cs
	grep "no exact cut" errors
}

@test "a thread whose FORK was lost keeps its process's maps" {
	spinner prog
	packed >stream <<-EOF
		comm prog exec; mmap prog; exit; select tid=101
		repeat 5; start loop; timestamp; atoms E; flush; time now+1000000000; end
	EOF
	adds_up stream --size 1
	same "$(instructions shards/*)" 10
}

@test "the shards carry the failure of an input that held no trace, or that could not be read" {
	demuxed <<<'start 0x1000; timestamp' | cs-order >stream
	{ cs-demux absent.data || true; } | { cs-order || true; } >failed
	for input in failed absent.cs; do
		run -1 cs-split -o "$input.shards" stream $input
		run -1 cs-print --records "$input".shards/*
	done
}

@test "a shard has the maps and files of processes that can still run, and their ancestors', and no others" {
	spinner first
	cp first second
	cp first third
	packed >stream <<-EOF
		select pid=1; mmap first
		select pid=2; mmap second; fork pid=3; exit
		select pid=4; mmap third; start loop; timestamp; atoms E; flush; time now+1000000; exit
		time now+5000000000
		select pid=3; start loop; timestamp; atoms EE; flush
		time now+1000000
		select pid=5; mmap third; start loop; timestamp; atoms EEE; flush
	EOF
	rm first second third
	adds_up stream --size 1
	same "$(for shard in shards/*; do instructions "$shard"; done | xargs)" '2 4 6'
	same "$(fields map pid <shards/000000.cs | xargs)" '1 2 4'
	same "$(fields map pid <shards/000002.cs | xargs)" '1 2 5'
}

@test "a dead process's file is left out, and files that no map names are in every shard" {
	spinner first
	spinner vmlinux
	demuxed <<-EOF | cs-order | cs-pack -k vmlinux >stream
		select pid=1; mmap first; start loop; timestamp; atoms E; exit; flush
		time now+5000000000; select pid=2; start loop; timestamp; flush
	EOF
	cs-split --size 1 -o shards stream >listed
	same "$(fields file id path <shards/000001.cs)" '1 "[kernel.kallsyms]"'
}

@test "a shard knows the thread that was last switched in on each CPU" {
	spinner prog
	packed >stream <<-EOF
		recording no-context; mmap prog
		repeat 50; switch in pid=100 tid=101+i; end
		repeat 2; time now+5000000000; start loop; timestamp; atoms E; flush tid=-1; end
	EOF
	cs-split --size 1 -o shards stream >listed
	same "$(fields switch tid <shards/000001.cs)" 150
	same "$(cs-decode shards/000001.cs | cs-print --ranges -F tid | squeeze)" 150
}

@test "losses are in one shard only" {
	spinner prog
	packed >stream 2>/dev/null <<<"mmap prog; lost 7; repeat 3; start loop; timestamp; atoms E; flush truncated; end"
	cs-split --size 1 -o shards stream >listed
	same "$(cat shards/* | fields loss kind count)" 'records 7'
	same "$(cat shards/* | fields run gap | grep -c truncated)" 3
}

@test "a shard appears and is listed only when it is complete, and a kill leaves no other file" {
	spinner prog
	packed <<<"mmap prog; repeat 3; start loop; repeat 100-i/2*99; $SYNC; end; flush; end" | head -c -16 >stream
	mkfifo input
	for compress in '' -z; do
		rm -rf shards
		cs-split $compress --size 5K -o shards <input >listed 3>&- &
		{
			cat stream
			for _ in {1..300}; do
				[[ ! -s listed ]] || break
				sleep 0.1
			done
			kill -KILL $!
		} >input
		wait $! || true
		same "$(ls -A shards)" 000000.cs
		same "$(<listed) $(fields end status <shards/000000.cs)" 'shards/000000.cs 0'
		rm listed
	done
}

@test "a cut stream loses nothing, and its status is in the last shard" {
	spinner prog
	packed <<<"mmap prog; repeat 3; start loop; timestamp; atoms E; flush; end" | head -c -16 >stream
	run -1 cs-split --size 1 -o shards stream
	[[ $output == *'cut short'* ]]
	same "$(cat shards/* | fields end status | xargs || true)" '0 0 0 1'
	same "$(instructions shards/* || true)" 6
}

@test "streams end to end are split one after the other, and one with no trace still gives a shard" {
	spinner prog
	packed >stream <<<"mmap prog; start loop; timestamp; atoms E"
	packed >empty <<<"mmap prog"
	cat stream empty | cs-split -o shards/ - stream >listed
	same "$(xargs <listed)" 'shards/000000.cs shards/000001.cs shards/000002.cs'
	same "$(instructions shards/*)" 4
}

@test "256 CPUs are split and compressed in bounded memory, with few descriptors" {
	demuxed <<-EOF | cs-order >stream
		recording raw; repeat 256; cpu i ete id=1; end; let loop 0x1000
		repeat 256; select cpu=i; repeat 40; $SYNC; end; flush; end
	EOF
	ulimit -n 32
	within 64 cs-split --by-cpu -z -o shards stream >listed
	same "$(wc -l <listed)" 256
}

@test "it refuses a directory that is not empty, a shard, and no directory" {
	packed >stream <<<'start 0x1000; timestamp'
	cs-split -o shards stream >listed
	run -1 cs-split -o shards stream
	[[ $output == *'shards is not empty'* ]]
	run -1 cs-split -o again shards/000000.cs
	[[ $output == *'split already'* ]]
	run -2 cs-split stream
	run -2 cs-split --size 0 -o again stream
}
