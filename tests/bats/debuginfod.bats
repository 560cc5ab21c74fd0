#!/usr/bin/env bats
# Files from debuginfod. Its server listens on every interface, so one on loopback stands in.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load images

teardown() {
	[[ -z ${server:-} ]] || { kill -KILL "$server" && wait "$server"; } || true
}

# serve: the files under ./served, at the paths of debuginfod's web API.
serve() {
	[[ ${CS_VARIANT:-} != *static* ]] || skip "a static build has no debuginfod client"
	needs python3
	local port
	mkfifo announcement
	python3 -u -m http.server --bind 127.0.0.1 --directory served 0 >announcement 2>server.log 3>&- &
	server=$!
	read -r _ _ _ _ _ port _ <announcement # Serving HTTP on 127.0.0.1 port N
	export DEBUGINFOD_URLS=http://127.0.0.1:$port DEBUGINFOD_CACHE_PATH=$PWD/downloads no_proxy=127.0.0.1
}

# Serves a stripped program and its debug file, and records a run of it from elsewhere.
publish() {
	program served/prog work -g
	record run.data 'mmap /usr/bin/gone elf=served/prog buildid'
	record unverified.data 'mmap /usr/bin/gone elf=served/prog'
	split_debug served/prog "served/buildid/$(build_id served/prog)/debuginfo"
	cp served/prog "served/buildid/$(build_id served/prog)/executable"
	serve
}

@test "a missing binary and its debug file are downloaded, only when DEBUGINFOD_URLS is set" {
	publish
	cs-demux run.data | cs-order >ordered
	DEBUGINFOD_URLS='' run -3 cs-decode -o decoded ordered
	[[ ! -e downloads ]]
	cs-decode -o decoded ordered 2>errors
	[[ ! -s errors ]]
	unset DEBUGINFOD_URLS
	same "$(named <decoded)" "$(ran)"
	same "$(cs-symbolize --lines decoded | records line .number | sort)" $'2\n3\n4'
}

@test "a stripped binary that is at hand gets its debug file, by its own build ID" {
	publish
	install -D served/prog root/usr/bin/gone
	same "$(decode unverified.data --symfs root | named)" "$(ran)"
	[[ ! -e downloads/$(build_id served/prog)/executable ]]
}

@test "a binary that the server lacks is missing" {
	publish
	record other.data 'mmap /usr/bin/gone elf=served/prog buildid=0123456789abcdef
		let _start 0x400100; let back 0x400108'
	run -3 --separate-stderr decode other.data -o decoded
	[[ $stderr == *"/usr/bin/gone (build ID 0123456789abcdef): not found"* ]]
}

@test "cs-pack embeds what it downloads" {
	publish
	cs-demux run.data | cs-order | cs-pack >packed
	unset DEBUGINFOD_URLS
	rm -rf downloads served
	same "$(cs-decode packed | named)" "$(ran)"
}

# bats test_tags=slow
@test "a server that never answers is reported, and asked for one file only" {
	publish
	kill -STOP "$server"
	visit 'mmap /one addr=0x10000 buildid=0123456789abcdef; mmap /two addr=0x20000 buildid=fedcba9876543210' \
		0x10000 0x20000 >run.data
	DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_RETRY_LIMIT=0 run -3 --separate-stderr decode run.data -o decoded
	same "$(grep -c '^cs-decode: debuginfod: .*not asked again' <<<"$stderr")" 1
}
