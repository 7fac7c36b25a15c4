#!/bin/sh
# Prints the path of each named tool. A server comes from $KUBEBUILDER_ASSETS or PATH if one there fits,
# and etcd and kube-apiserver next from an envtest archive. Anything else is built from Go modules into a
# cache outside the checkout, once. `nats-server@v2.10.27` builds another version.
# `kubernetes` is a folder with all the programs of one release. It comes from conda-forge, as do `weed` and `duckdb`.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
cache=${KUBEWAKE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubewake}

pinned() { (cd "$here" && awk -v m="$1" '$1 == m && $2 ~ /^v/ { print $2; exit }' go.mod); }

# Sets pkg and version for the tool $1.
lookup() {
	case $1 in
	kube-apiserver) pkg=k8s.io/kubernetes/cmd/kube-apiserver version=$(pinned k8s.io/kubernetes) ;;
	etcd) pkg=go.etcd.io/etcd/server/v3 version=$(pinned go.etcd.io/etcd/server/v3) ;;
	nats-server) pkg=github.com/nats-io/nats-server/v2 version=v2.15.3 ;;
	nats) pkg=github.com/nats-io/natscli/nats version=v0.5.0 ;;
	golangci-lint) pkg=github.com/golangci/golangci-lint/v2/cmd/golangci-lint version=v2.15.0 ;;
	helm) pkg=helm.sh/helm/v4/cmd/helm version=v4.3.2 ;;
	kustomize) pkg=sigs.k8s.io/kustomize/kustomize/v5 version=v5.8.2 ;;
	goreleaser) pkg=github.com/goreleaser/goreleaser/v2 version=v2.17.0 ;;
	apidiff) pkg=golang.org/x/exp/cmd/apidiff version=v0.0.0-20261121134650-e1094eeca1b5 ;;
	*)
		echo "unknown tool $1: add it to $0" >&2
		exit 2
		;;
	esac
}

# Builds the tool $1 into the empty directory $2.
build() {
	case $1 in
	kube-apiserver)
		go build -C "$here" -o "$2/" -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$version" "$pkg"
		;;
	etcd) go build -C "$here" -o "$2/" -ldflags "-s -w" "$pkg" ;;
	*) GOBIN=$2 go install -ldflags "-s -w" "$pkg@$version" ;;
	esac
}

# Builds the tool $name as $bin, and shows that it is still at it.
install() {
	echo "building $name $version into $cache (first time only)" >&2
	mkdir -p "$(dirname "$bin")"
	tmp=$(mktemp -d "$cache/build.XXXXXX")
	trap 'rm -rf "$tmp"' EXIT
	build "$name" "$tmp" &
	builder=$!
	# Background jobs of a script ignore Ctrl-C, so pass it on.
	trap 'pkill -P $builder; kill $builder; exit 130' INT TERM
	seconds=0
	while kill -0 $builder 2>/dev/null; do
		sleep 1
		seconds=$((seconds + 1))
		[ $((seconds % 20)) -ne 0 ] || echo "  still building $name, $seconds s" >&2
	done
	wait $builder
	mv "$tmp"/* "$bin"
	rmdir "$tmp"
}

# Prints the first major.minor in its input.
minor() { awk 'match($0, /[0-9]+\.[0-9]+/) { print substr($0, RSTART, RLENGTH); exit }'; }

# Succeeds if the program $1 can stand in for the server $name. Tests expect the behaviour of the pinned
# minor release, but from etcd only flags that came with 3.6.
fits() {
	[ -x "$1" ] || return 1
	has=$("$1" --version 2>/dev/null | minor)
	if [ "$name" = etcd ]; then
		needs='3.6 or later'
		case $has in 3.[6-9] | 3.[1-9][0-9]) return 0 ;; esac
	else
		needs=$(echo "$version" | minor)
		[ "$has" != "$needs" ] || return 0
	fi
	echo "not using $1: its version is ${has:-unknown}, and $needs is needed" >&2
	return 1
}

# Sets bin to a ready-made copy of the server $name, if one fits.
ready_made() {
	for candidate in "${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS/$name}" "$(command -v "$name" || true)"; do
		if fits "$candidate"; then
			# Callers run it from other directories.
			bin=$(cd "$(dirname "$candidate")" && pwd)/$name
			return
		fi
	done
	if [ -x "$bin" ] || [ "$name" = nats-server ]; then return; fi
	kubernetes=$(pinned k8s.io/kubernetes | minor)
	unpacked=$cache/envtest-$kubernetes
	if [ ! -x "$unpacked/$name" ]; then
		# One failure is enough for this run.
		"$here/envtest.sh" "$kubernetes" "$unpacked" || export KUBEWAKE_ENVTEST_INDEX=off
	fi
	if fits "$unpacked/$name"; then bin=$unpacked/$name; fi
}

# Sets bin to a goreleaser from PATH or conda-forge, if there is one: it takes longer to compile than all the servers.
ready_made_goreleaser() {
	prefix=$cache/goreleaser
	if command -v goreleaser >/dev/null; then
		bin=$(command -v goreleaser)
		return
	fi
	if [ ! -d "$prefix" ] && [ ! -x "$bin" ] && command -v micromamba >/dev/null; then
		micromamba create -y -q --no-deps -p "$prefix" --override-channels -c conda-forge 'goreleaser>=2.11,<3' >&2 || rm -rf "$prefix"
	fi
	if [ -x "$prefix/bin/goreleaser" ]; then bin=$prefix/bin/goreleaser; fi
}

# Prints the folder with the program $2, from conda-forge's packages $3... in the cache's folder $1. These take too long to compile.
from_conda() {
	prefix=$cache/$1 program=$2
	shift 2
	if [ ! -x "$prefix/bin/$program" ]; then
		if ! command -v micromamba >/dev/null; then
			echo "$program comes from conda-forge: install micromamba, or put the programs of $* in $prefix/bin" >&2
			exit 1
		fi
		micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2
	fi
	echo "$prefix/bin"
}

for spec; do
	case $spec in
	kubernetes)
		from_conda kubernetes-1.34 kubelet --no-deps kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34
		continue
		;;
	weed | duckdb)
		if ! command -v "$spec"; then
			folder=$(from_conda "$spec" "$spec" "$(if [ "$spec" = weed ]; then echo seaweedfs; else echo duckdb-cli; fi)")
			echo "$folder/$spec"
		fi
		continue
		;;
	esac
	name=${spec%@*}
	lookup "$name"
	case $spec in *@*) version=${spec#*@} ;; esac
	bin=$cache/$name-$version/$name
	case $spec in
	etcd | kube-apiserver | nats-server) ready_made ;;
	goreleaser) ready_made_goreleaser ;;
	esac
	[ -x "$bin" ] || install
	echo "$bin"
done
