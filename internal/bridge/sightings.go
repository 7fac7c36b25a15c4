package bridge

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"time"
)

const (
	// hashSettles is how long every reading must give a hash before it is lasting.
	hashSettles = 15 * time.Second
	// hashMemory is how long a hash that has gone is remembered.
	hashMemory = 10 * time.Minute
)

// sightings tells a schema that has changed from API servers that disagree, as they do during an upgrade.
type sightings struct {
	// hash is what every reading has given since the time in since.
	hash  string
	since time.Time
	// earlier has the hashes that gave way to another within hashMemory.
	earlier map[string]spells
}

// spells are the stretches in which a hash was seen.
type spells struct {
	count int
	// length and ended describe the latest.
	length time.Duration
	ended  time.Time
}

// see takes a reading, and reports whether its hash is lasting.
func (s *sightings) see(hash string, now time.Time) bool {
	if hash != s.hash {
		if s.earlier == nil {
			s.earlier = map[string]spells{}
		}
		maps.DeleteFunc(s.earlier, func(_ string, old spells) bool { return now.Sub(old.ended) > hashMemory })
		s.earlier[s.hash] = spells{count: s.earlier[s.hash].count + 1, length: now.Sub(s.since), ended: now}
		s.hash, s.since = hash, now
	}
	// A hash that comes back once is a change that was undone. One that keeps coming back
	// is a server that takes turns, until it has stayed for much longer than its last turn.
	needed := hashSettles
	if before := s.earlier[hash]; before.count > 1 {
		needed = max(needed, min(2*before.length, hashMemory))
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
