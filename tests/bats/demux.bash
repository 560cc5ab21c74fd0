# For the tests of cs-demux, which tell pieces of trace apart by the timestamp that each holds.

# record [REC-TEXT OPTIONS] < TEXT: writes "in". 'piece N' is 25 bytes of trace, with timestamp 0xN.
record() {
	sed -E 's/piece ([0-9a-f]+)/sync; info; timestamp 0x\1/g' | rec-text "$@" >in
	touch -d @0 in # the stream holds a file's time, and 0 for a pipe
}

# demux STATUS [ARGUMENTS]: writes "out" and "err". With no arguments it reads "in".
demux() {
	local status=0 arguments=("${@:2}")
	cs-demux "${arguments[@]:-in}" >out 2>err || status=$?
	[[ $status == "$1" ]] || { echo "status $status: $(<err)" && return 1; }
}

# clean [ARGUMENTS]: the same, for a run with nothing to report.
clean() {
	demux 0 "$@"
	same "$(<err)" ""
}

# says TEXT: that is in a message of the last run.
says() {
	grep -qF -- "$1" err || { echo "no '$1' in: $(<err)" && return 1; }
}

# shown [CS-PRINT OPTIONS]: the stream, whatever status it closes with.
shown() {
	cs-print "$@" out || true
}

# pieces [cpu|trace_id]: each piece in the stream, as CPU:N.
pieces() {
	shown --packets |
		sed -nE "s/.* ${1:-cpu}=([^ ]+) .*I_TIMESTAMP .*Updated val = 0x([0-9a-fA-F]+).*/\\1:\\L\\2/p" |
		paste -sd ' '
}

# fields TYPE FIELD...: those fields of each record of a type, a record to a line.
fields() {
	local IFS=,
	shown --records --json | jq -r --arg type "$1" --arg fields "${*:2}" \
		'select(.type == $type) | [.[$fields | split(",")[]] | tostring] | join(" ")'
}

# row TYPE FIELD...: the same on one line, with commas between records.
row() {
	fields "$@" | paste -sd ,
}

# units FIELD...: the same for each source, as it was last described.
units() {
	fields source id "$@" | tac | sort -snu -k 1,1 | cut -d ' ' -f 2- | paste -sd ,
}

# poke FILE OFFSET BYTES: overwrites bytes, which are given as for printf's %b.
poke() {
	printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# trickle SEED MOST < FILE: copies to a pipe, so that no read gets more than MOST bytes.
trickle() {
	python3 -c '
import fcntl, os, random, sys, termios, time
data, at = sys.stdin.buffer.read(), 0
random.seed(sys.argv[1])
while at < len(data):
    at += os.write(1, data[at:at + random.randint(1, int(sys.argv[2]))])
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        time.sleep(0.0001)' "$@"
}

# await COMMAND...: waits until the command succeeds, for a minute at most.
await() {
	local tries
	for ((tries = 0; tries < 3000; tries++)); do
		"$@" && return
		sleep 0.02
	done
	echo "gave up waiting for: $*"
	return 1
}
