package pipeline

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// bucketLoad is the most records that a bucket has on average.
const bucketLoad = 4

// table is a map from key to entry, and nearly all of a large bridge's heap. It packs a few records into each bucket's
// bytes. That takes half the memory of a Go map, and gives the collector no pointers to follow. The zero value is empty.
type table struct {
	buckets [][]byte
	count   int
}

// packed starts with one record: the fields at these offsets, the key, the hash unless that is zero, and the version.
type packed []byte

const (
	lengthAt, keyLengthAt, hashLengthAt = 0, 4, 6
	timeAt, sizeAt, listAt, sumAt       = 7, 15, 19, 23
	keyAt                               = 27
)

var littleEndian = binary.LittleEndian

func (r packed) length() int  { return int(littleEndian.Uint32(r[lengthAt:])) }
func (r packed) key() []byte  { return r[keyAt : keyAt+int(littleEndian.Uint16(r[keyLengthAt:]))] }
func (r packed) at() int64    { return int64(littleEndian.Uint64(r[timeAt:])) }
func (r packed) list() uint32 { return littleEndian.Uint32(r[listAt:]) }

func (r packed) entry() entry {
	e := entry{at: r.at(), size: littleEndian.Uint32(r[sizeAt:]), list: r.list(), sum: littleEndian.Uint32(r[sumAt:])}
	rest := r[keyAt+len(r.key()) : r.length()]
	e.version = string(rest[copy(e.hash[:], rest[:r[hashLengthAt]]):])
	return e
}

func pack(b []byte, key string, e entry) packed {
	hash := e.hash[:]
	if e.hash == [16]byte{} {
		hash = nil
	}
	b = littleEndian.AppendUint32(b, uint32(keyAt+len(key)+len(hash)+len(e.version)))
	b = append(littleEndian.AppendUint16(b, uint16(len(key))), byte(len(hash))) // a key is two subject tokens, which are short
	b = littleEndian.AppendUint64(b, uint64(e.at))
	b = littleEndian.AppendUint32(littleEndian.AppendUint32(littleEndian.AppendUint32(b, e.size), e.list), e.sum)
	return append(append(append(b, key...), hash...), e.version...)
}

// find returns a key's bucket, and the bytes that its record takes there. Those are none if the key is missing.
func (t *table) find(key string) (bucket *[]byte, from, to int) {
	if t.buckets == nil {
		t.buckets = make([][]byte, 1)
	}
	bucket = &t.buckets[maphash.String(nameSeed, key)%uint64(len(t.buckets))]
	for ; from < len(*bucket); from = to {
		r := packed((*bucket)[from:])
		if to = from + r.length(); string(r.key()) == key {
			break
		}
	}
	return bucket, from, to
}

func (t *table) get(key string) (entry, bool) {
	bucket, from, to := t.find(key)
	if from == to {
		return entry{}, false
	}
	return packed((*bucket)[from:]).entry(), true
}

func (t *table) set(key string, e entry) {
	bucket, from, to := t.find(key)
	if r := pack(make([]byte, 0, 256), key, e); len(r) == to-from {
		copy((*bucket)[from:], r)
	} else {
		*bucket = slices.Concat((*bucket)[:from], []byte(r), (*bucket)[to:]) // append would leave room to spare
	}
	if from == to {
		t.count++
	}
	if t.count > bucketLoad*len(t.buckets) {
		t.grow()
	}
}

func (t *table) remove(key string) {
	if bucket, from, to := t.find(key); from < to {
		*bucket, t.count = slices.Concat((*bucket)[:from], (*bucket)[to:]), t.count-1
	}
}

// grow splits each bucket in two.
func (t *table) grow() {
	n := len(t.buckets)
	t.buckets = slices.Concat(t.buckets, make([][]byte, n))
	var halves [2][]byte
	for i := range n {
		for r := packed(t.buckets[i]); len(r) > 0; r = r[r.length():] {
			half := &halves[maphash.Bytes(nameSeed, r.key())/uint64(n)%2]
			*half = append(*half, r[:r.length()]...)
		}
		for j, half := range halves {
			t.buckets[i+j*n], halves[j] = bytes.Clone(half), half[:0]
		}
	}
}

// all yields each record, in no order.
func (t *table) all(yield func(packed) bool) {
	for _, r := range t.buckets {
		for r := packed(r); len(r) > 0; r = r[r.length():] {
			if !yield(r) {
				return
			}
		}
	}
}
