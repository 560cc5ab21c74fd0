#!/usr/bin/env bats
# Streams that were stored in each version of the format stay readable.
# The expected values are worked out by hand from fixtures/streams/loop.S and loop.txt.

load helpers
load images

each_version() {
	for STORED in "$ROOT"/fixtures/streams/*/; do
		"$@"
	done
}

# Each instruction, as TID ADDRESS.
executed() {
	printf '100 %s\n' 401000 401004 401018 40101c 401008 40100c 401004 401018 40101c 401008 40100c \
		401004 401018 40101c 401008 40100c 401010 401014
	printf '200 %s\n' 401000 401004 401018
}

check_flow() {
	same "$(cs-print --itrace=i1 -F tid,ip "$1" | squeeze)" "$(executed)"
	same "$(cs-print --ranges -F comm,cpu,time --ns "$1" | squeeze | uniq)" \
		$'loop [000] 2.000000000:\nagain [003] 3.000000000:'
	same "$(cs-stat --json "$1" | jq -c '[.instructions, .exceptions, .gaps.overflow]')" '[21,2,1]'
}

check_undecoded() {
	mkdir -p root/bin
	aarch64-linux-gnu-gcc -nostdlib -static -o root/bin/loop "$ROOT/fixtures/streams/loop.S" \
		-Wl,-Ttext=0x401000,-z,max-page-size=4096,-z,noseparate-code,--build-id=0x0123456789abcdef
	cs-order "$STORED/demuxed.cs" | cs-decode --symfs root >decoded
	check_flow decoded
	cs-decode --symfs root "$STORED/ordered.cs" >decoded
	check_flow decoded
}

check_packed() {
	cs-decode "$STORED/packed.cs" >decoded
	check_flow decoded
}

check_names() {
	check_flow "$1"
	same "$(cs-print --itrace=i1 --json -F ip,sym,srcline "$1" |
		jq -r 'select(.type == "instruction") | "\(.ip) \(.sym) \(.srcline)"' | sort -u)" \
		"$(printf '0x%s %s loop.S:%s\n' 401000 _start 4 401004 _start 5 401008 _start 6 40100c _start 7 \
			401010 _start 8 401014 _start 9 401018 leaf 13 40101c leaf 14)"
}

check_decoded() {
	check_flow "$STORED/decoded.cs"
	cs-symbolize --lines "$STORED/decoded.cs" >symbolized
	check_names symbolized
	check_names "$STORED/symbolized.cs"
}

check_partial() {
	local ranges='1000-1004:2 1004-1004:2 1008-100c:2 1008-1014:1 1018-1018:1 1018-101c:3'
	same "$(cs-profile --format=lcov "$STORED/partial.cs" | grep -E '^(SF|FNDA|DA):' | xargs)" \
		'SF:/src/loop.S FNDA:2,_start FNDA:4,leaf DA:4,2 DA:5,4 DA:6,3 DA:7,3 DA:8,1 DA:9,1 DA:13,4 DA:14,3'
	same "$(cs-profile --format=autofdo "$STORED/partial.cs" | grep '^[0-9].*:' | xargs)" \
		"$ranges 1004->1018:4 100c->1004:2 101c->1008:3"
}

check_page() {
	for stream in "$STORED"/*.cs; do
		"$ROOT/tests/spec/read-stream.py" "$ROOT/man/cs-stream.5" <"$stream" >"${stream##*/}.json"
	done
	same "$(jq -r 'select(.is == "instruction") | "\(.tid) \(.address)"' symbolized.cs.json)" "$(executed)"
}

@test "a stored demultiplexed or ordered stream decodes" {
	each_version check_undecoded
}

@test "a stored packed stream decodes with no other file" {
	each_version check_packed
}

@test "a stored decoded or symbolized stream has its flow, names and lines" {
	each_version check_decoded
}

@test "a stored partial profile has its counts" {
	each_version check_partial
}

@test "cs-stream(5) still describes every stored stream" {
	needs python3
	each_version check_page
}
