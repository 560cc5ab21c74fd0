# Setting up, installing and packaging. Nothing here changes the system.
load helpers

setup_file() {
	# The demo's user must be able to reach what is installed.
	PUBLIC=$(mktemp -d)
	chmod 755 "$PUBLIC"
	export PUBLIC
}

teardown_file() {
	rm -rf "$PUBLIC"
}

plain_build() {
	[[ -z ${CS_VARIANT:-} ]] || skip "the plain build is the one that is packaged"
}

checkout() {
	needs git
	[[ -e $ROOT/.git ]] || skip "this tree is not a git checkout"
}

# demo_runs PREFIX: with only that installation's programs, and not as root.
demo_runs() {
	local user=() executed
	((EUID != 0)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	read -r _ executed <"$ROOT/fixtures/demo/perf.truth"

	cd /
	run --separate-stderr -0 "${user[@]}" env -i PATH="$1/bin:/usr/bin:/bin" \
		"$1/share/cs-pipe/demo/run"
	same "${stderr:-}" ""
	same "$(awk '/^_start.* [0-9]+$/ { sum += $NF } END { print sum }' <<<"$output")" "$executed"
}

# fake PROGRAM < SCRIPT
fake() {
	mkdir -p fakes
	{ echo '#!/bin/sh' && cat; } >"fakes/$1"
	chmod +x "fakes/$1"
}

# completes WORD...: what bash offers for the last word.
completes() {
	# shellcheck source=../../src/build/completion.bash
	source "$ROOT/src/build/completion.bash"
	COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
	_cs_pipe "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
	echo "${COMPREPLY[*]}"
}

@test "plain make names the missing package, and installs nothing" {
	plain_build
	mkdir include
	echo '#error not installed' >include/jansson.h
	fake apt-get <<<"touch '$PWD/installed'"
	PATH=$PWD/fakes:$PATH run -2 make -C "$ROOT" BUILD="$PWD/build" BIN="$PWD/build/bin" \
		CPPFLAGS="-I$PWD/include"
	[[ $output == *$'Missing: libjansson-dev\n'*"make setup"* ]]
	[[ ! -e installed ]]
}

@test "setup installs only what is missing, and the demo needs no emulator" {
	plain_build
	fake dpkg-query <<<"echo 'installed gcc c-compiler, libc6-dev (= 1)'; echo 'config-files pkgconf'"
	fake apt-get <<<"echo \"\$@\" >'$PWD/asked'"
	fake sudo <<<'exec "$@"'
	PATH=$PWD/fakes:$PATH make -C "$ROOT" setup all
	grep -qw pkgconf asked
	grep -qw libopencsd-dev asked
	run -1 grep -wE 'gcc|libc6-dev|qemu-user' asked
}

@test "install honours DESTDIR and PREFIX, and uninstall removes every file" {
	plain_build
	make -C "$ROOT" install DESTDIR="$PWD/a stage" PREFIX=/opt/cs
	for program in "$ROOT"/bin/cs-*; do
		name=${program##*/}
		cmp "$program" "a stage/opt/cs/bin/$name"
		[[ -s "a stage/opt/cs/share/man/man1/$name.1" ]]
		bash -c 'source "$1" && complete -p "$2"' - \
			"a stage/opt/cs/share/bash-completion/completions/$name" "$name"
	done
	[[ -s "a stage/opt/cs/share/man/man5/cs-stream.5" && -s "a stage/opt/cs/share/man/man7/cs-pipe.7" ]]
	make -C "$ROOT" uninstall DESTDIR="$PWD/a stage" PREFIX=/opt/cs
	same "$(find "a stage" ! -type d)" ""
}

@test "the Debian package runs the demo, for a user who is not root" {
	plain_build
	needs dpkg-shlibdeps
	rm -f "$ROOT"/build/cs-pipe_*.deb
	make -C "$ROOT" deb
	dpkg-deb --field "$ROOT"/build/cs-pipe_*.deb Depends | grep -w libopencsd1
	dpkg-deb --extract "$ROOT"/build/cs-pipe_*.deb "$PUBLIC/deb"
	demo_runs "$PUBLIC/deb/usr"
}

@test "a clone builds with the user's compiler and flags, and its installation runs the demo" {
	plain_build
	checkout
	fake my-cc <<<"echo \"\$@\" >>'$PWD/compiled'; exec cc \"\$@\""
	fake my-pkg-config <<<"touch '$PWD/configured'; exec pkg-config \"\$@\""
	git clone --quiet "file://$ROOT" clone
	CC=$PWD/fakes/my-cc CFLAGS=-O0 LDFLAGS=-Wl,-z,now PKG_CONFIG=$PWD/fakes/my-pkg-config \
		make -s -j "$(nproc)" -C clone install PREFIX="$PUBLIC/clone"
	grep -q -- '-O0.*-Wl,-z,now.*bin/cs-decode' compiled
	[[ -e configured ]]
	same "$(git -C clone status --short)" ""
	rm -rf clone
	demo_runs "$PUBLIC/clone"
}

@test "the source archive holds the committed tree, in a folder named by the version" {
	plain_build
	checkout
	name=cs-pipe-$(cs-print --version | awk 'NR == 1 { print $NF }')
	make -C "$ROOT" dist
	same "$(tar -tf "$ROOT/build/$name.tar.gz" | grep -v '/$' | sort)" \
		"$(git -C "$ROOT" ls-tree -r --name-only HEAD | sed "s|^|$name/|" | sort)"
}

@test "bash completes options and their values" {
	same "$(completes cs-print --itr)" "--itrace"
	same "$(completes cs-script --sym)" "--symbols= --symfs="
	same "$(completes cs-calls --format = t)" "tree timeline"
	same "$(completes cs-calls --format =)" "tree backtrace folded flamegraph timeline perfetto"
	same "$(completes cs-script --engine o)" "opencsd"
	same "$(completes cs-print perf)" ""
}
