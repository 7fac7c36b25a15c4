package event

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
)

// Digest summarises a feed's live objects: the XOR, over them, of the first 8 bytes
// of SHA-256 of "<uid>/<resourceVersion>". The zero value is the empty feed's.
type Digest uint64

// Toggle returns d with an object version added, or removed if it was there.
func (d Digest) Toggle(uid, resourceVersion string) Digest {
	text := append(append(append(make([]byte, 0, 96), uid...), '/'), resourceVersion...)
	sum := sha256.Sum256(text)
	return d ^ Digest(binary.BigEndian.Uint64(sum[:]))
}

// String returns the digest as 16 hex digits.
func (d Digest) String() string {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(d))
	return hex.EncodeToString(raw[:])
}

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	if err != nil || len(text) != 16 {
		return fmt.Errorf("digest %q is not 16 hex digits", string(text))
	}
	*d = Digest(n)
	return nil
}
