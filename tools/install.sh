#!/bin/sh
# Builds the named tools from Go modules into a cache outside the checkout, once,
# and prints the path of each. `nats-server@v2.10.27` picks another version.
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

for spec; do
	name=${spec%@*}
	lookup "$name"
	case $spec in *@*) version=${spec#*@} ;; esac
	bin=$cache/$name-$version/$name
	if [ ! -x "$bin" ]; then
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
	fi
	echo "$bin"
done
