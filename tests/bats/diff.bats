#!/usr/bin/env bats
# cs-diff: where two runs part ways, and what each spent where.

load helpers
load latency

# lines TYPE FILTER A B [OPTIONS]: those members of each such line, of streams that must differ.
lines() {
	local status=0
	cs-diff --json "${@:3}" >out || status=$?
	((status == 1)) && jq -c "select(.type == \"$1\") | $2" out | xargs
}

@test "two calls part ways at a branch, and the functions that differ are named" {
	server prog
	served >run.cs <<<"$(request 3); $(request 3 slow); $(request 3)"
	for n in 1 2 3; do
		cs-filter --call serve:$n -o $n.cs run.cs
	done
	same "$(lines divergence '[.branches, .stack, .a.branch, .a.taken, .b.taken, .exact]' 1.cs 2.cs)" \
		'[3,[_start,serve],serve+0x8,false,true,true]'
	same "$(lines function '[.function, .a.instructions, .b.instructions, .b.calls]' 1.cs 2.cs)" \
		'[slow,0,3,1] [serve,8,7,1]'
	run -1 cs-diff 1.cs - <2.cs
	[[ $output == *'serve+0x8, not taken'*'+3'*slow* ]]
	run -0 cs-diff 1.cs 3.cs
	same "$output" ''
}

@test "runs that cost the same in another order differ, and so does one that ends sooner" {
	server prog
	served >a.cs <<<"$(request 1); $(request 2)"
	served >b.cs <<<"$(request 2); $(request 1)"
	served >short.cs <<<"$(request 1)"
	same "$(lines divergence '[.branches, .a.branch]' a.cs b.cs) $(lines function . a.cs b.cs)" '[1,serve+0x4] '
	same "$(lines divergence '[.branches, .a.branch, .b]' a.cs short.cs)" '[5,_start+0x0,null]'
	same "$(lines divergence '[.branches, .a, .b.branch]' short.cs a.cs)" '[5,null,_start+0x0]'
}

@test "load addresses, TIDs, interrupts and the way that threads interleave do not matter" {
	server prog
	served >a.cs <<<"fork pid=100 tid=101; $(request 2); $(request 1); context tid=101; $(request 3)"
	server prog -Wl,-Ttext=0x800000
	served >b.cs <<-EOF
		fork pid=100 tid=555; $(request 2); context tid=555; $(request 3); context tid=100
		atoms E; exception irq serve+4; on serve+4; atoms NNE; address back; atoms E
	EOF
	cs-diff a.cs b.cs
}

@test "cycles differ only under --weight, which a trace without them refuses" {
	server prog
	served 'recording cycles' >a.cs <<<'atoms E; cycles 1; atoms NNE; address back; cycles 10'
	served 'recording cycles' >b.cs <<<'atoms E; cycles 1; atoms NNE; address back; cycles 70'
	cs-diff a.cs b.cs
	same "$(lines function '[.function, .a.cycles, .b.cycles]' a.cs b.cs --weight=cycles)" '[serve,10,70]'
	served >plain.cs <<<"$(request 1)"
	run -2 cs-diff --weight=cycles a.cs plain.cs
	[[ $output == *cycacc* ]]
}

@test "a difference that follows a gap is marked" {
	server prog
	served >whole.cs <<<"$(request 9)"
	served >lost.cs <<<'atoms EE; overflow; start serve; atoms NNE; address back; atoms E'
	for pair in 'whole.cs lost.cs' 'lost.cs whole.cs'; do
		read -ra files <<<"$pair"
		same "$(lines divergence .exact "${files[@]}") $(lines function '[.function, .exact]' "${files[@]}")" 'false [serve,false]'
	done
	run -1 cs-diff whole.cs lost.cs
	[[ $output == *'a gap'*'~20 '* ]]
}

@test "long runs are compared to their last branch" {
	server prog
	served >a.cs <<<"repeat 300; $(request 100); end; $(request 1)"
	served >b.cs <<<"repeat 300; $(request 100); end; $(request 1 slow)"
	same "$(lines divergence .branches a.cs b.cs)" $((300 * 104 + 2))
}

@test "trouble has status 2 and compares nothing, as with diff" {
	server prog
	served >a.cs <<<"$(request 1)"
	head -c -30 a.cs >cut.cs
	for other in absent.cs cut.cs; do
		run -2 --separate-stderr cs-diff a.cs $other
		same "$output" ''
	done
	run -2 cs-diff a.cs
	run -2 cs-diff - -
}
