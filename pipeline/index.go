package pipeline

import (
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// entry is what is known of a live object. Never its body: that is what keeps the bridge small.
type entry struct {
	version string // "<uid>/<resourceVersion>", as last published
	hash    [16]byte
	at      int64  // when it was published, in Unix milliseconds
	size    uint32 // about what a snapshot of it takes in the stream
	list    uint32 // the last list that had it
	sum     uint32 // the checksum of its published form, or zero if its record has none
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum tells two forms of one version apart. It is never zero.
func checksum(object []byte) uint32 { return max(crc32.Checksum(object, castagnoli), 1) }

func (e entry) split() (uid, resourceVersion string) {
	uid, resourceVersion, _ = strings.Cut(e.version, "/")
	return uid, resourceVersion
}

// stored returns the entry as its message carries it.
func (e entry) stored() *wire.IndexEntry {
	uid, version := e.split()
	return &wire.IndexEntry{UID: uid, Version: version, Size: e.size, Sum: e.sum, Hash: e.hash}
}

// index holds a feed's live objects by "<namespace>.<name>", their last two subject tokens.
type index struct {
	entries table
	digest  event.Digest
	bytes   int64
	oldest  int64 // no entry is older; recomputed only when it matters
}

func keyOf(ref event.Ref) string { return event.Escape(ref.Namespace) + "." + event.Escape(ref.Name) }

// refOf rebuilds as much of a ref as a key and an entry hold.
func refOf(key string, e entry) event.Ref {
	var ref event.Ref
	namespace, name, _ := strings.Cut(key, ".")
	ref.Namespace, _ = event.Unescape(namespace)
	ref.Name, _ = event.Unescape(name)
	ref.UID, ref.ResourceVersion = e.split()
	return ref
}

func (x *index) set(key string, e entry) {
	if old, ok := x.entries.get(key); ok {
		x.account(old, -1)
	}
	x.entries.set(key, e)
	x.account(e, +1)
	x.oldest = min(x.oldest, e.at)
}

func (x *index) remove(key string) {
	if old, ok := x.entries.get(key); ok {
		x.account(old, -1)
		x.entries.remove(key)
	}
}

func (x *index) account(e entry, sign int64) {
	x.digest = x.digest.Toggle(e.split())
	x.bytes += sign * int64(e.size)
}

// unlisted returns, sorted, the keys that the given list did not have.
func (x *index) unlisted(list uint32) []string {
	var keys []string
	for r := range x.entries.all {
		if r.list() != list {
			keys = append(keys, string(r.key()))
		}
	}
	slices.Sort(keys)
	return keys
}

// hasOlder reports whether a live object was last published before the given time.
func (x *index) hasOlder(unixMilli int64) bool {
	if x.oldest >= unixMilli {
		return false
	}
	x.oldest = math.MaxInt64
	for r := range x.entries.all {
		x.oldest = min(x.oldest, r.at())
	}
	return x.oldest < unixMilli
}

// ref is [refOf] for a key of the index.
func (x *index) ref(key string) event.Ref {
	e, _ := x.entries.get(key)
	return refOf(key, e)
}
