package store

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/wire"
)

// Object is one form of an object. It never changes, so lists and watches share it.
type Object struct {
	// Key is "namespace/name", with an empty namespace for an object that has none. Lists are in its order, as etcd's are.
	Key          string
	UID, Version string
	// packed is the JSON, compressed, and length is its size before that.
	packed []byte
	length int64
	// labels is the JSON of metadata.labels, so that a label selector unpacks nothing.
	labels string
}

// buffers lends room to pack or unpack one object, so that a list leaves no garbage.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// NewObject copies the object out of an event that puts one. It returns nil if the stream has lost the content.
func NewObject(e *wire.Event) *Object {
	if e.Object == nil {
		return nil
	}
	o := &Object{
		Key: KeyOf(e.Key.Namespace, e.Key.Name), UID: e.Ref.UID, Version: e.Ref.ResourceVersion,
		labels: gjson.GetBytes(e.Object, "metadata.labels").Raw,
	}
	o.pack(e.Object)
	return o
}

// KeyOf returns an [Object]'s Key.
func KeyOf(namespace, name string) string { return namespace + "/" + name }

func (o *Object) pack(data []byte) {
	buffer, _ := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = s2.Encode(*buffer, data)
	o.packed, o.length = bytes.Clone(*buffer), int64(len(data))
}

// Unpack calls use with the object as it was published. The bytes are overwritten once use returns.
func (o *Object) Unpack(use func(data []byte)) {
	buffer, _ := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer, _ = s2.Decode(*buffer, o.packed) // never fails on what pack wrote
	use(*buffer)
}

// at returns the object with another resourceVersion, which is how the API server shows one that has left a watch.
func (o *Object) at(version string) *Object {
	if version == o.Version {
		return o
	}
	moved := *o
	o.Unpack(func(data []byte) {
		if found := gjson.GetBytes(data, "metadata.resourceVersion"); found.Exists() {
			quoted, _ := json.Marshal(version) // never fails
			moved.Version = version
			moved.pack(slices.Concat(data[:found.Index], quoted, data[found.Index+len(found.Raw):]))
		}
	})
	return &moved
}

// size is that of the JSON, as a client would get it.
func (o *Object) size() int64 {
	if o == nil {
		return 0
	}
	return o.length
}

// same compares the JSON, since s2 does not promise to pack the same bytes in the same way.
func same(a, b *Object) (equal bool) {
	if a == b || a == nil || b == nil || a.length != b.length {
		return a == b
	}
	a.Unpack(func(x []byte) { b.Unpack(func(y []byte) { equal = bytes.Equal(x, y) }) })
	return equal
}
