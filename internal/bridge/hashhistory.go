package bridge

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"time"
)

const (
	// hashStableAfter is how long every reading must give a hash before it is lasting.
	hashStableAfter = 15 * time.Second
	// hashTTL is how long a hash that has gone is remembered.
	hashTTL = 10 * time.Minute
)

// hashHistory tells a schema that has changed from API servers that disagree, as they do during an upgrade.
type hashHistory struct {
	// hash is what every reading has given since the time in since.
	hash  string
	since time.Time
	// earlier has the hashes that were replaced by another within hashTTL.
	earlier map[string]hashPeriods
}

// hashPeriods describes the periods in which a hash was seen.
type hashPeriods struct {
	count int
	// length and ended describe the latest.
	length time.Duration
	ended  time.Time
}

// see takes a reading, and reports whether its hash is lasting.
func (s *hashHistory) see(hash string, now time.Time) bool {
	if hash != s.hash {
		if s.earlier == nil {
			s.earlier = map[string]hashPeriods{}
		}
		maps.DeleteFunc(s.earlier, func(_ string, old hashPeriods) bool { return now.Sub(old.ended) > hashTTL })
		s.earlier[s.hash] = hashPeriods{count: s.earlier[s.hash].count + 1, length: now.Sub(s.since), ended: now}
		s.hash, s.since = hash, now
	}
	// A hash that comes back once is a change that was undone. One that keeps coming back
	// means servers that alternate, until it has stayed for much longer than it did last time.
	needed := hashStableAfter
	if before := s.earlier[hash]; before.count > 1 {
		needed = max(needed, min(2*before.length, hashTTL))
	}
	return now.Sub(s.since) >= needed
}

// shortHash makes a server's hash, of 128 digits, fit for a header that every message has.
func shortHash(hash string) string {
	if hash == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(hash))
	return hex.EncodeToString(sum[:5])
}
