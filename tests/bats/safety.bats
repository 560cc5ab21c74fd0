#!/usr/bin/env bats
# What no option is needed for: damage is noticed, a live recording is kept, and text stays text.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load demux

SYMBOLIZED=$ROOT/fixtures/streams/1.0/symbolized.cs

instructions() {
	cs-stat --json "$@" | jq -c '[.status, .streams, .instructions]'
}

# large MIB: a recording with that much trace.
large() {
	rec-text --pipe <<<"recording raw; repeat $1; sync; ignore 1<<20; flush; round; end"
}

# bats test_tags=slow
@test "a flipped bit in any byte of a stream is noticed" {
	needs python3
	cs-order "$ROOT/fixtures/streams/1.0/demuxed.cs" >sound
	python3 - <<-'EOF'
		import random, subprocess
		sound, chance = open("sound", "rb").read(), random.Random(1)
		flips = [(at, chance.randrange(8)) for at in range(len(sound))] + [(10, 0)]
		for at, bit in flips:
		    damaged = sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1:]
		    done = subprocess.run("cs-stat", input=damaged, capture_output=True)
		    assert done.returncode == 1 and done.stderr, (at, bit)
	EOF
}

@test "damage is reported with its place, after the frames before it" {
	cs-filter --user "$SYMBOLIZED" >stream
	size=$(stat -c %s stream)
	poke stream $((size - 8)) '\3'
	run -1 --separate-stderr cs-stat --json stream
	same "$stderr" "cs-stat: stream: the stream is damaged: the frame at byte $((size - 24)) fails its checksum"
	same "$(jq .instructions <<<"$output")" 21
}

@test "a stream that is cut anywhere costs nothing of the streams after it" {
	cs-filter --user "$SYMBOLIZED" >whole
	for size in 41 48 101 333; do
		same "$({ head -c $size whole && cat whole whole; } | instructions 2>/dev/null)" '[1,3,42]'
	done
}

@test "plain and compressed streams of both versions join with cat, in any order" {
	needs zstd python3
	cp "$SYMBOLIZED" old
	cs-filter --user old >plain
	cs-filter --user -z old >small
	zstd -qc old >other
	cat plain small old other small plain plain small >joined
	same "$(instructions joined)" '[0,8,168]'
	same "$(cat small old | instructions)" '[0,2,42]'
	same "$(cat old small plain small | trickle 1 9 | instructions)" '[0,4,84]'
}

@test "a long zstd window is read" {
	needs zstd
	same "$(zstd -qc --long=28 < <(cat "$SYMBOLIZED") | instructions)" '[0,1,21]'
}

@test "a reader that stalls does not stall a piped recording" {
	mkdir spool && mkfifo held
	large 24 >in
	{ cat in && touch recorded; } | TMPDIR=spool cs-demux >held 3>&- &
	{ await test -e recorded && same "$(ls -A spool)" "" && cat >out; } <held
	wait $!
	cs-demux in | cmp - out
}

@test "a spool that cannot grow waits for the reader, and loses nothing" {
	large 24 >in
	mkfifo held
	for command in 'prlimit --fsize=300000 cs-demux' 'env TMPDIR=absent cs-demux'; do
		: >err
		$command < <(cat in) >held 2>err 3>&- &
		{ await grep -q 'waiting for the reader' err && cat >out; } <held
		wait $!
		cs-demux in | cmp - out
	done
}

@test "a piped recording that is cut, or whose stage is killed, is kept under another name" {
	large 3 | head -c 2500000 >in || true
	cs-demux in >expected || true
	run -1 --separate-stderr cs-demux -o run.cs < <(cat in)
	kept=$(echo run.cs*)
	[[ $kept == run.cs.*.partial && $stderr == *"kept in "*"$kept" ]]
	cmp expected "$kept"

	mkfifo live
	cs-demux -o killed.cs <live 3>&- &
	exec 5>live
	cat in >&5
	await eval "(( \$(cat killed.cs.*.partial | wc -c) > 1 << 20 ))"
	kill -KILL $!
	[[ -s killed.cs.$!.partial && ! -e killed.cs ]]

	run -1 cs-demux -o text.cs < <(echo not a recording)
	same "$(echo text.cs*)" 'text.cs*'
}

@test "characters that reorder text are escaped in listings and messages" {
	for character in '\xd8\x9c' '\xe2\x80\x8f' '\xe2\x80\xae' '\xe2\x81\xa6'; do
		run -1 cs-stat "$(printf 'é%b' "$character")"
		same "$output" "cs-stat: é$character: No such file or directory"
	done
	record <<<"comm $(printf 'a\xe2\x80\xaeb'); piece 1"
	cs-demux in | cs-print --records | grep -F 'name="a\xe2\x80\xaeb"'
}

@test "a number with a leading zero is decimal" {
	last() { cs-filter --last "$1" "$SYMBOLIZED" | cs-print; }
	same "$(last 08)" "$(last 8)"
	same "$(last 0x3)" "$(last 3)"
	same "$(cs-filter --tid 0200 "$SYMBOLIZED" | instructions)" '[0,1,3]'
}

@test "help and version that cannot be written fail" {
	for option in --help --version; do
		run -1 bash -c "cs-stat $option >/dev/full"
		same "$output" "cs-stat: cannot write stdout: No space left on device"
	done
}

# Root has no quota.
# bats test_tags=slow
@test "many stages at once leave the user's other pipes at their usual size" {
	needs python3
	[[ -z ${CS_VARIANT:-} ]] || skip "it runs a hundred programs"
	python3 - "$(command -v cs-stat)" <<-'EOF'
		import fcntl, os, subprocess, sys, termios, time
		program = os.open(sys.argv[1], os.O_RDONLY)
		if not os.getuid():
		    os.setuid(65534)
		def new_pipe_size():
		    return fcntl.fcntl(os.pipe()[0], fcntl.F_GETPIPE_SZ)
		usual, stages = new_pipe_size(), []
		for _ in range(100):
		    stage = subprocess.Popen(f"/proc/self/fd/{program}", pass_fds=[program], bufsize=0,
		                             stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
		    stage.stdin.write(b"x")
		    while any(fcntl.ioctl(stage.stdin, termios.FIONREAD, bytes(4))):
		        time.sleep(0.001)
		    stages.append(stage)
		assert new_pipe_size() == usual
	EOF
}
