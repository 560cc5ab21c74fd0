#!/usr/bin/env bats
# cs-script: each option reaches its stage, and each status comes back.

load helpers
load listing

functions() {
	cs-script --ranges -F sym "$@" | xargs
}

@test "it reads perf.data, a named recording or a pipe" {
	record "$CALL"
	same "$(functions </dev/null)" 'main work work main'
	mv perf.data './-odd name;.data'
	same "$(functions -i '-odd name;.data')" 'main work work main'
	same "$(functions -- '-odd name;.data')" 'main work work main'
	same "$(functions <'./-odd name;.data')" 'main work work main'
	same "$(rec-text --pipe <<<"mmap $PROG; $CALL" | functions --spool --window=1s)" 'main work work main'
}

@test "options reach the stages that know them" {
	record "time 5000000001 step=0; $CALL; select cpu=1; start vector el=1; timestamp; atoms E" 'cpu 0; cpu 1'
	mkdir -p "root$BATS_FILE_TMPDIR"
	aarch64-linux-gnu-objcopy --redefine-sym work=moved "$PROG" "root$PROG"
	same "$(functions -i perf.data -k "$KERNEL" --kernel -j 2 --engine=verify --strict)" vector
	same "$(functions -i perf.data --symfs root -C 0 --strict)" 'main moved moved main'
	same "$(functions -i perf.data -C 0 --pid 100 --tid 100 -c prog -d prog -S work --time 5, --user --last 1)" \
		'work work'
	same "$(cs-script -i perf.data -C 0 --itrace=r --ns -F time,ip | squeeze)" '5.000000001: 1024'
	cs-script -i perf.data -C 0 --itrace=r --json -F +srcline --inline -o out
	same "$(jq -c '[.ip, .frames]' out | grep 0x1024)" '["0x1024",[]]'
	same "$(cs-script -i perf.data --packets -v -C 1 | cut -d ' ' -f 2,4 | uniq)" 'cpu=1 queue=1'
}

@test "it exits with the pipeline's status" {
	record "$CALL"
	mkdir empty
	refused 1 'absent' cs-script -i absent
	refused 3 'not found' cs-script -i perf.data --symfs empty
	refused 2 "unrecognized option '--xed'" cs-script --xed
	refused 2 'one recording' cs-script perf.data perf.data
	refused 2 'decodes nothing' cs-script -i perf.data --packets --tid 1
	for option in --itrace=x --engine=x --tid=x --window=x; do
		refused 2 "'x'" cs-script -i perf.data $option
		same "$(grep -c ^cs- refused.err)" 1
	done
}

@test "a closed output ends it silently" {
	record 'start spin; repeat 5000; atoms EEEEEEEEEEEEEEEEEEEEEEEE; end'
	set +o pipefail
	same "$(cs-script -i perf.data -F ip 2>messages | head -n 1 | squeeze)" 0
	[[ ! -s messages ]]
}

@test "on Ctrl-C it still lists the trace that perf then flushes" {
	[[ -z ${CS_EMULATOR:-} ]] || skip "QEMU catches SIGINT before the stages are ready for it"
	rec-text --pipe >piped <<<"mmap $PROG; $CALL"
	mkfifo fifo
	env --default-signal=INT setsid cs-script --ranges -F sym <fifo >out 3>&- &
	group=$!
	exec {perf}>fifo
	head -c 100 piped >&"$perf"
	# Each of the five stages catches SIGINT, whose bit is 2, once it has started.
	for _ in {1..600}; do
		ps -s $group -o caught=,args= >processes || true
		(($(grep -cE '^[0-9a-f]*[2367abef] .*cs-(demux|order|decode|symbolize|print)' processes) < 5)) || break
		sleep 0.1
	done
	kill -INT -- -$group
	tail -c +101 piped >&"$perf"
	exec {perf}>&-
	wait $group
	same "$(xargs <out)" 'main work work main'
}

@test "it finds the programs beside it, through a link and with no PATH to them" {
	record "$CALL"
	ln -s "$(command -v cs-script)" linked
	same "$(PATH=/usr/bin:/bin ./linked -i perf.data --itrace=r -F ip | squeeze)" 1024
	same "$(./linked --version)" "$(cs-print --version | sed s/cs-print/cs-script/)"
	./linked --help | grep '^Usage: cs-script'
}

@test "perf's other habits are taken" {
	record "$CALL"
	for option in -f -v --itrace --itrace=bl --itrace=TZb; do
		same "$(cs-script -i perf.data $option)" "$(cs-script -i perf.data --itrace=b)"
	done
	same "$(cs-script -i perf.data -D --symfs .)" "$(cs-script -i perf.data --records --packets)"
}

@test "a signal that ends it ends its stages" {
	mkfifo fifo
	setsid cs-script <fifo >/dev/null 3>&- &
	session=$!
	exec {perf}>fifo
	until pgrep -s $session -f cs-print; do sleep 0.05; done
	kill -TERM $session
	wait $session || same $? 143
	for _ in {1..600}; do
		pgrep -s $session -r D,R,S || break
		sleep 0.1
	done
	same "$(pgrep -a -s $session -r D,R,S)" ''
	exec {perf}>&-
}
