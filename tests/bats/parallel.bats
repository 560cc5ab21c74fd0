#!/usr/bin/env bats
# The recipe of cs-pipe(7) for many machines, with two ssh servers on loopback as the workers.

load helpers
load ordering

# recipe: the commands as the page shows them.
recipe() {
	sed -n '/^\.Ss Decode on many machines/,/^\.Ed/p' "$ROOT/man/cs-pipe.7" | sed '1,/^\.Bd/d; $d; s/\\e/\\/g'
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# start_worker NAME: a server that takes only this test's key, and whose home is ./NAME.
start_worker() {
	local port home=$PWD/$1
	port=$(free_port)
	mkdir -p "$home/bin"
	cat >"$1.config" <<-EOF
		ListenAddress 127.0.0.1:$port
		HostKey $PWD/host-key
		AuthorizedKeysFile $PWD/key.pub
		AuthenticationMethods publickey
		StrictModes no
		PidFile none
		ForceCommand cd $home && HOME=$home PATH=$home/bin:$PATH exec sh -c "\$SSH_ORIGINAL_COMMAND"
	EOF
	cat >>ssh.config <<-EOF
		Host $1
		HostName 127.0.0.1
		Port $port
		IdentityFile $PWD/key
		IdentitiesOnly yes
		IdentityAgent none
		BatchMode yes
		HostKeyAlias worker
		UserKnownHostsFile $PWD/known-hosts
	EOF
	"$SSHD" -D -f "$1.config" -E "$1.log" 3>&- &
	echo $! >"$1.pid"
	for _ in {1..100}; do
		! grep -qs 'Server listening' "$1.log" || return 0
		sleep 0.1
	done
	return 1
}

# doom NAME: in the middle of its second shard, the worker's server and that session are killed.
doom() {
	cat >"$1/bin/cs-symbolize" <<-EOF
		#!/bin/sh
		mkdir $PWD/$1/started 2>/dev/null && exec $(command -v cs-symbolize)
		pid=\$\$
		until ps -o comm= -p \$pid | grep -q ^sshd; do pid=\$((\$(ps -o ppid= -p \$pid))); done
		server=\$(cat $PWD/$1.pid)
		rm $PWD/$1.pid
		kill -KILL \$server \$pid
		exit 1
	EOF
	chmod +x "$1/bin/cs-symbolize"
}

teardown() {
	cat ./*.pid 2>/dev/null | xargs -r kill
}

@test "GNU parallel decodes shards on two workers, one is killed, and the resumed job gives the whole's profile" {
	SSHD=$(PATH=$PATH:/usr/sbin command -v sshd || echo sshd)
	needs parallel ssh "$SSHD" rsync python3 ps
	# Only root's sshd needs this, and only a running service makes it.
	((EUID)) || mkdir -p /run/sshd
	export HOME=$PWD PARALLEL_SSH="ssh -F $PWD/ssh.config"
	ssh-keygen -q -t ed25519 -N '' -f key
	ssh-keygen -q -t ed25519 -N '' -f host-key
	echo "worker $(<host-key.pub)" >known-hosts
	start_worker steady
	start_worker doomed
	doom doomed
	printf '1/%s\n' steady doomed >workers

	# Six streams, so that there are six shards of the default size.
	trace_demo run --count-only
	cs-demux run.data | cs-order | cs-pack --symfs root -z >one.cs
	cat one.cs{,,,,,} >run.cs
	rm -r root
	cs-decode run.cs | cs-symbolize | cs-profile >expected
	grep -w is_prime expected

	run ! bash -c "$(recipe)"
	[[ ! -e doomed.pid && -d doomed/started ]]
	local finished=(shards/*.counts)
	((${#finished[@]} > 1 && ${#finished[@]} < 6))

	sed -i /doomed/d workers
	bash -c "$(recipe | sed 1d)" >merged
	same "$(<merged)" "$(<expected)"
	same "$(awk -F'\t' 'NR > 1 && $7 == 0 { print $1 }' shards.log | sort -n | xargs)" '1 2 3 4 5 6'
}
