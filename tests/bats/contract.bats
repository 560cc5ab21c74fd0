#!/usr/bin/env bats
# What all the programs promise alike: statuses, terminals, compression, output files and Ctrl-C.

load helpers
load demux

RELAYS=(cs-order cs-pack cs-decode cs-symbolize cs-filter)
READERS=("${RELAYS[@]}" cs-print cs-stat cs-profile cs-annotate cs-calls cs-latency cs-inject)
FILTERS=(cs-demux "${READERS[@]}")

# The recording runs the loop's 2 instructions 3 times, and then 1 more.
setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	needs aarch64-linux-gnu-gcc
	assemble prog <<-'EOF'
		.globl _start; .type _start, %function
		_start: nop
			cbz x0, _start
			svc #0
		done:	nop
		.size _start, .-_start
	EOF
	local text='comm prog exec; mmap prog; start _start; timestamp; atoms EEN
		exception call done; timestamp; flush'
	rec-text <<<"$text" >recording
	rec-text --pipe <<<"$text" >piped
	rec-text <<<'recording raw; repeat 4; sync; ignore 1<<20; flush; round; end' >large
	cs-demux recording >demuxed
	cs-order demuxed >ordered
	cs-decode ordered >decoded
	cs-symbolize decoded >symbolized
}

# input PROGRAM: the path of what it reads.
input() {
	case $1 in
	cs-demux) echo "$BATS_FILE_TMPDIR/piped" ;;
	cs-order) echo "$BATS_FILE_TMPDIR/demuxed" ;;
	cs-pack | cs-split | cs-decode) echo "$BATS_FILE_TMPDIR/ordered" ;;
	cs-symbolize) echo "$BATS_FILE_TMPDIR/decoded" ;;
	*) echo "$BATS_FILE_TMPDIR/symbolized" ;;
	esac
}

# Unlike the rest, it needs -o.
cs-split() {
	command cs-split -o "$(mktemp -d "$BATS_TEST_TMPDIR/shards.XXXXXX")" "$@"
}

# exits STATUS COMMAND...: writes "out" and "err".
exits() {
	local status=0
	"${@:2}" >out 2>err || status=$?
	[[ $status == "$1" ]] || { echo "${*:2}: status $status: $(<err)" && return 1; }
}

# closing_status FILE: the last 8 bytes of a stream are its status and padding.
closing_status() {
	tail -c 8 "$1" | od -An -tu4 -N4 | xargs
}

# on_terminal COMMAND: what the command shows there, with its status.
on_terminal() {
	SHELL=$BASH script -qec "$1" /dev/null </dev/null
}

# start_live PROGRAM [OPTIONS]: sets $pid, once it has read half its input from descriptor 5.
start_live() {
	rm -f live && mkfifo live
	env --default-signal=INT "$@" <live >out 2>err 3>&- &
	pid=$!
	exec 5>live
	half=$(($(stat -c %s "$(input "$1")") / 2))
	head -c $half "$(input "$1")" | trickle 1 4096 >&5
}

@test "--help, --version and bad usage are alike in every program" {
	version=$(sed -n 's/^VERSION := //p' "$ROOT/GNUmakefile")
	for source in "$ROOT"/src/cmd/cs-*.c cs-script; do
		program=$(basename "$source" .c)
		for option in --help -h; do
			exits 0 "$program" $option
			[[ $(<out) == "Usage: $program "*--version* && ! -s err ]]
		done
		exits 0 "$program" --version
		[[ $(<out) == "$program (cs-pipe) $version"$'\n'*"OpenCSD 1."* && ! -s err ]]
		for option in --no-such-option -o; do
			exits 2 "$program" $option
			[[ $(<err) == "$program: "*"$program --help"* && ! -s out ]]
		done
	done
}

@test "a clean run says nothing, from a file or from stdin" {
	for program in "${FILTERS[@]}"; do
		exits 0 "$program" "$(input "$program")"
		[[ -s out && ! -s err ]]
		"$program" - < <(cat "$(input "$program")") | cmp - out
	done
	same "$(cs-stat --json "$(input cs-stat)" | jq .instructions)" 7
}

@test "input that is absent, empty or text fails, and the stream says so" {
	: >empty
	echo 'some text, as from perf script' >text
	for program in "${FILTERS[@]}" cs-split; do
		for file in absent empty text; do
			exits 1 "$program" $file
			says "$program: $file: "
			[[ " cs-demux ${RELAYS[*]} " != *" $program "* ]] || same "$(closing_status out)" 1
		done
	done
}

@test "statuses 1, 3 and 130 travel in the closing frame, and are not reported again" {
	for program in "${READERS[@]}" cs-split; do
		for status in 1 3 130; do
			"$ROOT/tests/spec/reframe.py" 0 <"$(input "$program")" >in
			poke in $(($(stat -c %s in) - 8)) "\\x$(printf %x $status)"
			exits $status "$program" in
			same "$(<err)" ""
			[[ " ${RELAYS[*]} " != *" $program "* ]] || same "$(closing_status out)" $status
		done
	done
}

@test "a cut recording fails every stage, with one message, and its trace is still decoded" {
	set +o pipefail
	{ cat "$BATS_FILE_TMPDIR/piped" && printf cut; } >in
	statuses=$(exec 2>err; cs-demux in | cs-order | cs-decode | cs-symbolize | cs-stat --json >out
		echo "${PIPESTATUS[*]}")
	same "$statuses" "1 1 1 1 1"
	same "$(jq -c '[.status, .instructions]' out) $(wc -l <err)" "[1,7] 1"
}

@test "a stream with no closing frame was cut" {
	for program in "${READERS[@]}" cs-split; do
		head -c -24 "$(input "$program")" >in
		exits 1 "$program" in
		says "cut short"
	done
}

@test "the wrong kind of stream names the stage that is missing, or out of place" {
	cp "$BATS_FILE_TMPDIR"/{recording,demuxed,ordered,decoded} .
	for program in "${READERS[@]}" cs-split; do
		exits 1 "$program" recording
		says "put cs-demux before"
	done
	for triple in cs-decode:demuxed:cs-order cs-split:demuxed:cs-order cs-symbolize:demuxed:cs-order \
		cs-symbolize:ordered:cs-decode cs-profile:ordered:cs-decode cs-inject:ordered:cs-decode \
		cs-profile:decoded:cs-symbolize cs-calls:decoded:cs-symbolize; do
		IFS=: read -r program stream missing <<<"$triple"
		exits 1 "$program" "$stream"
		says "put $missing before"
	done
	for program in cs-pack cs-split cs-decode; do
		exits 1 $program decoded
		says "cannot follow cs-decode"
	done
}

@test "zstd input is read as it is, and -z writes it" {
	for program in "${FILTERS[@]}"; do
		"$program" "$(input "$program")" >plain
		zstd -c <"$(input "$program")" | "$program" | cmp - plain
		"$program" -z "$(input "$program")" | zstd -d | cmp - plain
	done
	pzstd -q -c "$(input cs-demux)" | cs-demux | cmp - <(cs-demux "$(input cs-demux)")
}

@test "zstd input that is cut or damaged fails" {
	for program in "${FILTERS[@]}"; do
		zstd -c <"$(input "$program")" >whole
		head -c -2 whole >in
		exits 1 "$program" in
		says "zstd data is cut short"
		printf 'no' >>in
		exits 1 "$program" in
		says "damaged zstd data"
	done
}

@test "streams that are concatenated, or named in turn, add up" {
	cp "$BATS_FILE_TMPDIR"/{recording,piped,demuxed,symbolized} .
	cs-demux -z recording >compressed
	same "$(cs-demux recording piped | cat - demuxed | cs-order - compressed | cs-pack | cs-decode |
		cs-symbolize | cs-filter --user | cs-stat --json | jq -c '[.streams, .instructions]')" "[4,28]"
	same "$(cat compressed compressed | cs-order | cs-decode | cs-stat --json | jq .instructions)" 14
	same "$(cat symbolized symbolized | cs-calls --format=folded)" "_start 14"
	same "$(cs-print symbolized symbolized)" "$(cs-print symbolized && cs-print symbolized)"
}

@test "one bad input among several costs only itself" {
	set +o pipefail
	cp "$BATS_FILE_TMPDIR"/{recording,piped,demuxed,symbolized} .
	same "$(cs-demux recording absent recording | cs-order | cs-decode | cs-stat --json |
		jq -c '[.status, .instructions]')" "[1,14]"
}

@test "a closed output ends a stage at once and silently, though its input stays open" {
	mkfifo quiet
	exec 5<>quiet
	for program in "${FILTERS[@]}"; do
		set +o pipefail
		timeout 60 env --ignore-signal=PIPE "$program" <quiet 2>err | true
		same "${PIPESTATUS[0]} $(<err)" "141 "
	done
}

@test "a full or missing output fails, with the reason" {
	for program in "${FILTERS[@]}"; do
		run -1 --separate-stderr bash -c '"$@" >/dev/full' - "$program" "$(input "$program")"
		same "${stderr:-}" "$program: cannot write stdout: No space left on device"
		run -1 bash -c '"$@" >&-' - "$program" "$(input "$program")"
		exits 1 "$program" -o absent/file "$(input "$program")"
		says "absent/file: No such file"
	done
}

@test "with stderr closed, messages stay out of the stream" {
	record <<<'lost 1; piece 1'
	demux 0
	cs-demux <in 2>&- | cmp - out
}

@test "-o writes what stdout would get, and replaces a file only with a complete one" {
	for program in "${FILTERS[@]}"; do
		mkdir "$program"
		head -c -3 "$(input "$program")" >short
		exits 1 "$program" -o "$program/file" short
		same "$(ls -A "$program")" ""
		echo old >"$program/file" && chmod 600 "$program/file"
		exits 1 "$program" -o "$program/file" short
		same "$(<"$program/file")" old
		exits 0 "$program" -o "$program/file" "$(input "$program")"
		same "$(ls -A "$program") $(stat -c %a "$program/file") $(<out)" "file 600 "
		[[ $program == cs-inject ]] || "$program" "$(input "$program")" | cmp - "$program/file"
	done
}

@test "a kill or a full disk leaves no file behind" {
	mkdir place
	export TMPDIR=$PWD/place
	for program in "${READERS[@]}"; do
		start_live "$program" -o place/file
		kill -KILL $pid
		exits 137 wait $pid
		same "$(ls -A place)" ""
	done
	run -1 prlimit --fsize=65536 cs-demux -o place/file "$BATS_FILE_TMPDIR/large"
	same "$output $(ls -A place)" "cs-demux: cannot write place/file: File too large "
}

@test "a stage that reads a pipe drains it after the first Ctrl-C" {
	for program in "${FILTERS[@]}"; do
		start_live "$program"
		kill -INT $pid
		tail -c +$((half + 1)) "$(input "$program")" >&5
		exec 5>&-
		wait $pid
		"$program" <"$(input "$program")" | cmp - out
	done
}

@test "it quits on the second" {
	for program in "${FILTERS[@]}"; do
		start_live "$program" -o file
		while kill -INT $pid 2>/dev/null; do sleep 0.02; done
		exits 130 wait $pid
		[[ ! -e file ]]
	done
}

@test "a stage that reads a file stops on the first Ctrl-C, and tells the rest" {
	cs-demux "$BATS_FILE_TMPDIR/large" >stream
	for pair in "cs-demux:$BATS_FILE_TMPDIR/large" cs-filter:stream; do
		rm -f held && mkfifo held
		env --default-signal=INT "${pair%%:*}" "${pair#*:}" >held 2>said 3>&- &
		{ dd bs=1 count=1 status=none && kill -INT $! && cat; } <held >in
		exits 130 wait $!
		(($(stat -c %s in) < 3 << 20))
		exits 130 cs-order in
		same "$(cat said err)" ""
	done
}

@test "with --spool, a reader that stalls does not stall the recording" {
	mkdir spool && mkfifo held
	{ cat "$BATS_FILE_TMPDIR/large" && touch recorded; } | cs-demux --spool=spool >held 3>&- &
	{ await test -e recorded && same "$(ls -A spool)" "" && cat >out; } <held
	wait $!
	cs-demux < <(cat "$BATS_FILE_TMPDIR/large") | cmp - out
	exits 1 cs-demux --spool=absent "$BATS_FILE_TMPDIR/large"
	says "temporary file in absent"
	run -1 bash -c '"$@" >/dev/full' - cs-demux --spool "$BATS_FILE_TMPDIR/large"
	same "$output" "cs-demux: cannot write stdout: No space left on device"
}

@test "a live recording's trace is passed on while perf is quiet" {
	mkfifo live
	for options in -- --spool -z; do
		rm -f out
		cs-demux $options <live >out 3>&- &
		exec 5>live
		record --pipe <<<'recording raw; piece 1; ignore 7; flush'
		cat in >&5
		arrived() { [[ $(pieces 2>/dev/null) == 0:1 ]]; }
		await arrived
		exec 5>&-
		wait $!
	done
}

@test "on a terminal a stream is shown as text, and other binary output is refused" {
	needs script
	for program in cs-demux "${RELAYS[@]}"; do
		same "$(on_terminal "$program $(input "$program")" | tr -d '\r')" \
			"$("$program" "$(input "$program")" | cs-print)"
	done
	for command in cs-inject 'cs-profile --format=partial' 'cs-print -z'; do
		exits 2 on_terminal "$command $(input cs-print)"
		grep -q "stdout is a terminal" out
	done
	exits 1 on_terminal "cs-demux absent"
}

@test "no program waits for input from a terminal" {
	needs script
	for program in "${FILTERS[@]}" cs-split; do
		exits 2 on_terminal "$program"
		grep -q "$program: no input" out
	done
}

@test "long work on a file shows a progress bar, on a terminal only" {
	needs script
	large=$BATS_FILE_TMPDIR/large
	# The first byte shows that the work has begun, and the rest cannot go until the second is over.
	stall='{ dd bs=1 count=1 status=none; sleep 1.1; cat; } >/dev/null'
	on_terminal "cs-demux $large | $stall & cs-demux $large 2>err | $stall; wait" >out
	grep -qE $'^\rcs-demux: \\[#* *\\] +[0-9]+% [0-9.]+ MB/s, [0-9]+:[0-9]+ left.*\r\e\\[K$' out
	same "$(<err)" ""
}
