#!/bin/sh
# usage: envtest.sh MINOR DIR
# Puts etcd and kube-apiserver into DIR, from the Kubernetes project's newest envtest archive of a minor
# release such as 1.37. The archive must have the SHA-512 that the index gives. Otherwise it says why not, and fails.
set -eu

minor=$1 dir=$2
index=${KUBEWAKE_ENVTEST_INDEX:-https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml}
[ "$index" != off ] || exit 1

fail() {
	echo "no envtest archive: $*" >&2
	exit 1
}

# A network that drops packets must not hold up the build from source for long.
fetch() { curl --fail --silent --show-error --location --proto-redir =https --connect-timeout 10 --speed-limit 1000 --speed-time 30 -o "$1" --url "$2"; }

sha512() { if command -v sha512sum >/dev/null; then sha512sum; else shasum -a 512; fi; }

command -v curl >/dev/null || fail "curl is not installed"
mkdir -p "$(dirname "$dir")"
tmp=$(mktemp -d "$dir.XXXXXX")
trap 'rm -rf "$tmp"' EXIT
trap 'exit 130' INT TERM

fetch "$tmp/index" "$index" || fail "cannot read $index"
platform=$(go env GOHOSTOS)-$(go env GOHOSTARCH)
# The index is YAML, with a hash and a selfLink under each archive's name.
awk -v minor="$minor" -v platform="$platform" '
	$1 ~ /^envtest-/ {
		split($1, words, /[.-]/)
		patch = words[4]
		wanted = $1 == "envtest-v" minor "." patch "-" platform ".tar.gz:"
	}
	wanted && $1 == "hash:" { hash[patch] = $2 }
	wanted && $1 == "selfLink:" { link[patch] = $2 }
	END { for (patch in link) if (patch in hash) print patch, hash[patch], link[patch] }
' "$tmp/index" | sort -rn >"$tmp/found"
read -r patch want link <"$tmp/found" || fail "the index has none of Kubernetes $minor for $platform"

echo "downloading etcd and kube-apiserver $minor.$patch into $dir (first time only)" >&2
fetch "$tmp/archive" "$link" || fail "cannot download $link"
got=$(sha512 <"$tmp/archive")
[ "${got%% *}" = "$want" ] || fail "$link does not have the SHA-512 that the index gives"
tar -xzf "$tmp/archive" -C "$tmp" controller-tools/envtest/etcd controller-tools/envtest/kube-apiserver || fail "cannot unpack $link"
mkdir -p "$dir"
mv "$tmp"/controller-tools/envtest/* "$dir/"
