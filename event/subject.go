package event

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strings"
)

// The bridge's own subject tokens. No escaped name starts with "_".
const (
	// TokenNone is the namespace of a cluster-scoped object, and both last tokens of a heartbeat.
	TokenNone = "_"
	// TokenAll is the scope of a feed that covers all namespaces.
	TokenAll = "_all"
	// TokenResync is the name token of markers.
	TokenResync = "_resync"
	// TokenCheckpoint is the name token of checkpoints.
	TokenCheckpoint = "_checkpoint"
	// TokenPart starts the name token of a part.
	TokenPart = "_part-"
	// TokenBridge is the source token of heartbeats.
	TokenBridge = "_bridge"
)

// Subject is a NATS subject's five tokens, as they stand there: escaped.
type Subject struct {
	Prefix, Cluster, Source, Namespace, Name string
}

// ParseSubject splits a subject. It returns false unless there are five tokens.
func ParseSubject(subject string) (Subject, bool) {
	var s Subject
	more := false
	for _, token := range [...]*string{&s.Prefix, &s.Cluster, &s.Source, &s.Namespace, &s.Name} {
		if *token, subject, more = strings.Cut(subject, "."); *token == "" {
			return Subject{}, false
		}
	}
	if more {
		return Subject{}, false
	}
	return s, true
}

// String joins the tokens.
func (s Subject) String() string {
	return s.Prefix + "." + s.Cluster + "." + s.Source + "." + s.Namespace + "." + s.Name
}

// NATS closes a connection whose protocol line passes 4,096 bytes, and names have no limit.
const (
	maxToken = 512
	cutToken = 480
)

// Escape turns a source, namespace or name into a subject token. The empty
// string becomes [TokenNone]. A token over 512 bytes is cut and ends in a hash.
func Escape(name string) string {
	if name == "" {
		return TokenNone
	}
	plain := 0
	for plain < len(name) && stays(name[plain]) {
		plain++
	}
	if plain == len(name) && plain <= maxToken {
		return name
	}
	const digits = "0123456789ABCDEF"
	token := make([]byte, 0, 128)
	for i := 0; i < len(name) && len(token) <= maxToken; i++ {
		switch c := name[i]; {
		case stays(c):
			token = append(token, c)
		case c == '.' && i > 0:
			token = append(token, '_')
		default:
			token = append(token, '%', digits[c>>4], digits[c&0xF])
		}
	}
	if len(token) > maxToken {
		sum := sha256.Sum256([]byte(name))
		token = hex.AppendEncode(append(token[:cutToken], '~'), sum[:8])
	}
	return string(token)
}

// Unescape reverses [Escape]. It returns false for a token that was cut, or that Escape never makes.
func Unescape(token string) (string, bool) {
	if token == TokenNone {
		return "", true
	}
	name, err := url.PathUnescape(strings.ReplaceAll(token, "_", "."))
	if err != nil || Escape(name) != token {
		return "", false
	}
	return name, true
}

func stays(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || 'A' <= c && c <= 'Z'
}
