#!/usr/bin/env bats
# The recipe of cs-pipe(7) for many machines, with the real parallel and rsync. A script stands in
# for ssh, and each worker is a folder.

load helpers
load ordering

# recipe: the commands as the page shows them.
recipe() {
	sed -n '/^\.Ss Decode on many machines/,/^\.Ed/p' "$ROOT/man/cs-pipe.7" | sed '1,/^\.Bd/d; $d; s/\\e/\\/g'
}

# start_workers NAME...: a command for a worker fails, as ssh would, if it matches ./NAME.fails.
start_workers() {
	cat >remote-shell <<-EOF
		#!/bin/sh
		until [ -d "$PWD/\$1/bin" ]; do shift; done
		cd "$PWD/\$1" && shift || exit 255
		[ "\$1" != -- ] || shift
		! echo "\$*" | grep -qsf "\$PWD.fails" || exit 255
		HOME=\$PWD SHELL=/bin/sh PATH=\$PWD/bin:\$PATH exec sh -c "\$*"
	EOF
	chmod +x remote-shell
	mkdir -p "${@/%//bin}"
	printf '1/%s\n' "$@" >workers
	export HOME=$PWD PARALLEL_SSH=$PWD/remote-shell
}

# Six streams, so that there are six shards of the default size.
record() {
	needs parallel rsync
	trace_demo run --count-only
	cs-demux run.data | cs-order | cs-pack --symfs root -z >one.cs
	cat one.cs{,,,,,} >run.cs
	rm -r root
	cs-decode run.cs | cs-symbolize | cs-profile >expected
	grep -w is_prime expected
}

# bats test_tags=slow
@test "a worker dies in its second shard, and the recipe run again gives the whole's profile" {
	record
	start_workers steady dying
	cat >dying/bin/cs-symbolize <<-EOF
		#!/bin/sh
		mkdir $PWD/dying/started 2>/dev/null && exec $(command -v cs-symbolize)
		echo . >$PWD/dying.fails
		exit 1
	EOF
	chmod +x dying/bin/cs-symbolize

	run ! bash -c "$(recipe)"
	local finished=(shards/*.counts)
	((${#finished[@]} > 1 && ${#finished[@]} < 6))

	sed -i /dying/d workers
	bash -c "$(recipe | sed 1d)" >merged
	same "$(<merged)" "$(<expected)"
}

# bats test_tags=slow
@test "counts that are lost on their way back fail the recipe, and are made again" {
	record
	start_workers only
	echo '--sender.*000002' >only.fails
	run ! bash -c "$(recipe)"
	[[ $output == *000002.counts* ]]

	rm only.fails
	bash -c "$(recipe | sed 1d)" >merged
	same "$(<merged)" "$(<expected)"
}
