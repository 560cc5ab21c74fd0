# A cross or static build against the plain one: each reads what the other wrote.
load helpers

DEMO=$ROOT/fixtures/demo

# Stages run in the plain build where $plain has a 1 at their place.
stage() {
	if [[ ${plain:$1:1} == 1 ]]; then "$ROOT/bin/$2" "${@:3}"; else "${@:2}"; fi
}

symbolized() {
	stage 0 cs-demux "$DEMO/perf.data" | stage 1 cs-order | stage 2 cs-pack -z --symfs "$DEMO" |
		stage 3 cs-decode | stage 4 cs-symbolize --lines
}

two_builds() {
	[[ ${CS_VARIANT:-} =~ arm64|static ]] || skip "make VARIANT=arm64 check runs this"
}

@test "the demo decodes to as many instructions as QEMU ran" {
	needs jq
	read -r _ executed <"$DEMO/perf.truth"
	same "$(plain='' symbolized | cs-stat --json | jq .instructions)" "$executed"
}

@test "every kind of stream reads the same in the other build" {
	two_builds
	list() { symbolized | stage 5 cs-print --itrace=i1 --ns -F +srcline,+disasm; }
	plain=111111 list >expected
	[[ -s expected ]]
	for plain in 000000 010101 101010; do list | cmp - expected; done
}

@test "a partial profile reads the same in the other build" {
	two_builds
	count() { symbolized | stage 5 cs-profile --format=partial | stage 6 cs-profile --format=lcov; }
	plain=1111111 count >expected
	grep -q '^FNDA:998,is_prime$' expected
	for plain in 0000001 1111110; do count | cmp - expected; done
}

@test "static programs need no library" {
	[[ ${CS_VARIANT:-} == *static ]] || skip "make VARIANT=static check runs this"
	for program in "$ROOT/build/$CS_VARIANT"/bin/cs-*; do
		[[ $program == */cs-script ]] || readelf --dynamic "$program" | grep 'no dynamic section'
	done
}
