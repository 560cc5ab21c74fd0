#!/usr/bin/env bats
# cs-calls: timelines, as Trace Event JSON and in Perfetto's format.

load helpers
load stacks

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs jq
	assemble_prog
	record_flow --irq 300 --slice 2000
}

RUN=$BATS_FILE_TMPDIR/run.cs
TRUTH=$BATS_FILE_TMPDIR/run.truth

# events PHASES < TIMELINE: a line for each, with times in nanoseconds from 2 s.
events() {
	jq -r --arg phases "$1" '.traceEvents[] | select(.ph | inside($phases)) |
		[.ph, .name, (.ts * 1000 - 2e9 | round), (.dur // empty | . * 1000 | round),
		 (.args // {} | keys[])] | join(" ")'
}

# nests < TIMELINE: in each thread, time never decreases and every E ends the latest B. No B and E
# share a time, since speedscope would reorder them.
nests() {
	jq -r '.traceEvents[] | select(.ph == "B" or .ph == "E") | [.tid, .ph, .ts, .name] | @tsv' | awk -F '\t' '
		$3 < time[$1] || ($1 in phase && $3 == time[$1] && $2 != phase[$1]) { bad = 1 }
		{ time[$1] = $3; phase[$1] = $2 }
		$2 == "B" { open[$1, ++depth[$1]] = $4; total++ }
		$2 == "E" { if (open[$1, depth[$1]--] != $4) bad = 1; total-- }
		END { exit bad || total || !NR }'
}

@test "a timeline nests and names its threads, even when inputs repeat or are cut" {
	cs-calls --format=timeline "$RUN" "$RUN" >twice.json
	nests <twice.json
	same "$(jq -r '.traceEvents[] | select(.name == "thread_name" and .tid == 1000) | .args.name' twice.json)" flow
	same "$(grep -c '"B".*"fibonacci"' twice.json)" 930
	head -c -16 "$RUN" >cut.cs
	run -1 --separate-stderr cs-calls --format=timeline cut.cs
	nests <<<"$output"
}

@test "a timeline is in microseconds, or in instructions when there are no timestamps" {
	events='[.traceEvents[] | select(.ph == "B" or .ph == "E") | "\(.ph) \(.name) \(.ts + 0)"] | join(", ")'
	same "$(traced 'time 2000000000 step=1500; start outer; timestamp; atoms E; timestamp; atoms NE
		address outer+4; timestamp; atoms E; timestamp' |
		cs-calls --format=timeline | jq -r "$events")" \
		'B outer 2000000, B inner 2000001.5, E inner 2000003, E outer 2000003'
	same "$(traced 'start outer; atoms EENE; address outer+4; atoms E' 'recording no-timestamps' |
		cs-calls --format=timeline | jq -r "$events")" \
		'B outer 0, B inner 0.001, E inner 0.004, E outer 0.005'
	same "$(cs-calls --format=timeline --clock=instructions "$RUN" |
		jq '.traceEvents[-1].ts * 1000 | round')" "$(wc -l <"$TRUTH")"
}

@test "calls between two timestamps last in proportion to their instructions, or cycles" {
	same "$(traced 'start outer; time 2000000000; timestamp; atoms EENE; address outer+4; atoms E
		time 2000001000; timestamp; address handler; atoms E' | cs-calls --format=timeline | events BE |
		grep inner)" $'B inner 200\nE inner 800'
	same "$(traced 'start outer; time 2000000000; timestamp; atoms E; cycles 10; atoms ENE; cycles 80
		address outer+4; atoms E; cycles 10; time 2000001000; timestamp; address handler; atoms E' \
		'recording cycles' | cs-calls --format=timeline | events BE | grep inner)" \
		$'B inner 100\nE inner 900'
}

@test "a timeline shows what each CPU ran, and a thread's time off it, exceptions and gaps" {
	traced 'start inner; time 2000000000; timestamp; atoms N; time 2000000100; timestamp; exception irq inner+4
		select cpu=1; start inner+4; time 2000000500; timestamp; atoms E; address outer+4
		time 2000000600; timestamp; overflow; start inner; time 2000000900; timestamp; atoms N' 'cpu 0; cpu 1' |
		cs-calls --format=timeline >run.json
	same "$(events Xi <run.json | LC_ALL=C sort)" 'X in a gap 600 300
X in the kernel or off CPU 100 400
X prog 100 0 100
X prog 100 500 100
i gap: overflow 600
i interrupt (exception 14) 100'
	same "$(jq -r '.traceEvents[] | select(.name == "thread_name").args.name' run.json | grep ^CPU | sort)" \
		$'CPU 0\nCPU 1'
	events E <run.json | grep -x 'E inner 600 gap'
}

@test "--max-depth and --min-duration leave calls out, and the rest still nest" {
	cs-calls --format=timeline --clock=instructions "$RUN" >all.json
	# calls: each one's duration and depth.
	calls() {
		jq -r '.traceEvents[] | select(.ph == "B" or .ph == "E") | [.ph, .ts * 1000] | @tsv' |
			awk '$1 == "B" { start[++depth] = $2; next } { printf "%.0f %d\n", $2 - start[depth], depth; depth-- }'
	}
	cs-calls --format=timeline --clock=instructions --max-depth=3 "$RUN" | tee some.json | nests
	same "$(calls <some.json | wc -l)" "$(calls <all.json | awk '$2 <= 3' | wc -l)"
	cs-calls --format=timeline --clock=instructions --min-duration=2us "$RUN" | tee some.json | nests
	same "$(calls <some.json | wc -l)" "$(calls <all.json | awk '$1 >= 2000' | wc -l)"
}

# bats test_tags=slow
@test "by default a timeline fits a viewer, keeps the long calls and says what it folded" {
	traced 'start _start; repeat 200000; atoms EENE; address outer+4; atoms E; address handler; atoms E
		address outer+8; atoms E; address _start+4; atoms E; end
		atoms E; repeat 200; atoms E; end; atoms NE; address outer+4; atoms E' 'recording no-timestamps' >run.cs
	cs-calls --format=timeline run.cs >run.json 2>messages
	grep -F 'to fit a viewer, 400000 calls shorter than 5 instructions are folded' messages
	nests <run.json
	same "$(events B <run.json | cut -d ' ' -f 2 | uniq -c | xargs)" '1 _start 200001 outer 1 inner'
	same "$(cs-calls --format=timeline --min-duration=0 run.cs 2>&1 | grep -c '"B"')" 600003
}

@test "Perfetto's format has the same slices as the JSON, read with protoc" {
	needs protoc
	# The fields that are used, as protos/perfetto/trace/perfetto_trace.proto numbers them.
	cat >trace.proto <<-'EOF'
		syntax = "proto2";
		message Trace { repeated Packet packet = 1; }
		message Packet {
			optional uint64 timestamp = 8; optional uint32 trusted_packet_sequence_id = 10;
			optional Event track_event = 11; optional Interned interned_data = 12;
			optional uint32 sequence_flags = 13; optional Track track_descriptor = 60;
		}
		message Event {
			enum Type { B = 1; E = 2; i = 3; }
			optional Type type = 9; optional uint64 name_iid = 10; optional uint64 track_uuid = 11;
		}
		message Interned { repeated Name event_names = 2; }
		message Name { optional uint64 iid = 1; optional string name = 2; }
		message Track {
			optional uint64 uuid = 1; optional string name = 2; optional Process process = 3;
			optional Thread thread = 4; optional uint64 parent_uuid = 5;
		}
		message Process { optional int32 pid = 1; optional string process_name = 6; }
		message Thread { optional int32 pid = 1; optional int32 tid = 2; optional string thread_name = 5; }
	EOF
	cs-calls --format=perfetto "$RUN" | protoc --decode=Trace trace.proto >trace.txt
	run -1 grep -E '^ *[0-9]+[: ]' trace.txt
	grep -F 'thread_name: "flow"' trace.txt
	awk '{ value = $0; sub(/^[^:]*: "?/, "", value); sub(/"$/, "", value); field[$1] = value }
		$1 == "name:" && "iid:" in field { names[field["iid:"]] = value }
		$0 == "}" { if ("name_iid:" in field) print field["timestamp:"], names[field["name_iid:"]]; delete field }
	' trace.txt | sort >slices
	cs-calls --format=timeline "$RUN" |
		jq -r '.traceEvents[] | select(.ph != "M" and .ph != "E") | "\(.ts * 1000 | round) \(.name)"' |
		sort | diff - slices
	same "$(grep -c 'type: B' trace.txt)" "$(grep -c 'type: E' trace.txt)"
}
