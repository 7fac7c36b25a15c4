#!/bin/sh
# Unpacks the released tree from git history into the cache and builds its bin/kubewake, once,
# and prints the tree's path. Exits with 3 if the history lacks that commit.
# An argument names an earlier release's commit in place of the last one.
set -eu

commit=${1:-dcbe483ce0dc190b77135ffee7c0c2359579d38d}
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${KUBEWAKE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubewake}
home=$cache/released-$(printf %.7s "$commit")
tree=$home/tree

if [ ! -x "$tree/bin/kubewake" ]; then
	if ! git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "the release, commit $commit, is not in this checkout's git history (a shallow clone needs git fetch --unshallow)" >&2
		exit 3
	fi
	echo "building the released kubewake into $cache (first time only)" >&2
	mkdir -p "$home"
	tmp=$(mktemp -d "$cache/build.XXXXXX")
	trap 'rm -rf "$tmp"' EXIT
	trap 'exit 130' INT TERM
	git -C "$root" archive --prefix=tree/ -o "$tmp/tree.tar" "$commit"
	tar -xf "$tmp/tree.tar" -C "$tmp"
	# Another run may have been quicker.
	[ -d "$tree" ] || mv "$tmp/tree" "$home/" || [ -d "$tree" ]
	# No flag here reaches the compiler, so the dependencies are those that today's build compiled.
	go build -C "$tree" -buildvcs=false -ldflags '-s -w' -o "$tmp/kubewake" ./cmd/bridge
	mkdir -p "$tree/bin"
	mv "$tmp/kubewake" "$tree/bin/"
fi
echo "$tree"
