#!/bin/sh
# Runs the integration tests on pairs of versions, each KUBERNETES/NATS, and prints a table.
# "pinned" is what `make test` uses. Other API servers come from conda-forge.
set -eu
cd "$(dirname "$0")/.."

cache=${KUBEWAKE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubewake}
[ $# -gt 0 ] || set -- 1.30/v2.10.27 1.33/v2.11.17 1.34/v2.12.15 pinned/pinned

apiserver() {
	if [ "$1" = pinned ]; then
		tools/install.sh kube-apiserver
		return
	fi
	prefix=$cache/kubernetes-server-$1
	if [ ! -x "$prefix/bin/kube-apiserver" ]; then
		if ! command -v micromamba >/dev/null; then
			echo "Kubernetes $1 comes from conda-forge: install micromamba, or put it at $prefix/bin/kube-apiserver" >&2
			exit 1
		fi
		micromamba create -y -q --no-deps -p "$prefix" -c conda-forge "kubernetes-server=$1" >&2
	fi
	echo "$prefix/bin/kube-apiserver"
}

table='| Kubernetes | NATS | result |
| --- | --- | --- |'
status=0
for pair; do
	case $pair in
	*/pinned) broker=nats-server ;;
	*/v*) broker=nats-server@${pair#*/} ;;
	*)
		echo "$pair is not a pair of versions, such as 1.33/v2.11.17 or pinned/pinned" >&2
		exit 2
		;;
	esac
	KUBEWAKE_TEST_KUBE_APISERVER=$(apiserver "${pair%/*}")
	KUBEWAKE_TEST_NATS_SERVER=$(tools/install.sh "$broker")
	export KUBEWAKE_TEST_KUBE_APISERVER KUBEWAKE_TEST_NATS_SERVER
	kube=$("$KUBEWAKE_TEST_KUBE_APISERVER" --version)
	nats=$("$KUBEWAKE_TEST_NATS_SERVER" --version)
	echo "== $kube, $nats"
	result=pass
	go test -count=1 -timeout 30m -parallel 8 ./test/integration || result=FAIL status=1
	table="$table
| ${kube##* } | ${nats##* } | $result |"
done
echo "$table"
exit $status
