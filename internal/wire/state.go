package wire

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// This file is the format of the Feed and Object headers: URL query strings. Readers ignore keys that they do not know.

// FeedState is the part of a feed's state that its object events, markers and checkpoints carry. Its times are Unix milliseconds.
type FeedState struct {
	Counter uint64
	// Position is the resourceVersion to watch from, and Newest the last one received.
	Position, Newest string
	Floor            event.Sequence
	// Config is the source's fingerprint. Cluster is a hash of the cluster's identity, if that is known.
	Config, Cluster string
	// Resynced is when the last resync ended, and Checked when the index last agreed with a list of the present.
	Resynced, Checked int64
	Resync            Resync
	Closed            bool
	// Schema is the hash of the OpenAPI schema under which the objects were read, if it is known.
	Schema string
	// Unclean holds from a writer's crash until the watch has caught up or a full resync has begun.
	// Meanwhile subscribers may know of objects that the stream, and so the index, has lost.
	Unclean bool
	// Reuses says that a watch has given new content at a version that was already published.
	// Such a server cannot tell what a feed has missed, so only a list can.
	Reuses bool
}

// Resync is one that is due or under way. The zero value is none.
type Resync struct {
	Reason event.Reason
	Mode   event.Mode
	Gap    bool
	// Since is when the gap began, or zero if the feed had nothing to lose before it.
	Since int64
	// Unchanged holds for an expired position until the list shows a difference.
	Unchanged bool
	// News is set on the initial resync of a feed whose namespace or resource has just
	// been created. Before that the feed was truly empty, so all that it lists was added.
	News bool
}

// Pending reports whether there is a resync.
func (r Resync) Pending() bool { return r.Reason != "" }

// Compares reports whether what was published before is a fair base for inferring changes.
func (r Resync) Compares() bool {
	return r.News || r.Reason != event.ReasonInitial && r.Reason != event.ReasonStreamLoss && r.Reason != event.ReasonConfig
}

// Header returns the Feed header of a feed with that scope token.
func (s *FeedState) Header(scope string) string {
	b := make([]byte, 0, 256)
	b = append(append(b, "scope="...), scope...)
	b = strconv.AppendUint(append(b, "&counter="...), s.Counter, 10)
	b = appendField(b, "position", s.Position)
	b = appendField(b, "newest", s.Newest)
	b = appendField(b, "floor", string(s.Floor))
	b = appendField(b, "config", s.Config)
	b = appendField(b, "cluster", s.Cluster)
	b = appendTime(b, "&resynced=", s.Resynced)
	b = appendTime(b, "&checked=", s.Checked)
	b = appendField(b, "resync", string(s.Resync.Reason))
	b = appendField(b, "mode", string(s.Resync.Mode))
	b = appendFlag(b, "&gap=1", s.Resync.Gap)
	b = appendTime(b, "&since=", s.Resync.Since)
	b = appendFlag(b, "&unchanged=1", s.Resync.Unchanged)
	b = appendFlag(b, "&news=1", s.Resync.News)
	b = appendFlag(b, "&closed=1", s.Closed)
	b = appendField(b, "schema", s.Schema)
	b = appendFlag(b, "&unclean=1", s.Unclean)
	b = appendFlag(b, "&reuses=1", s.Reuses)
	return string(b)
}

// Scope reads a Feed header's scope token, which always comes first and is not escaped again.
func Scope(header string) (string, bool) {
	rest, ok := strings.CutPrefix(header, "scope=")
	scope, _, _ := strings.Cut(rest, "&")
	return scope, ok && scope != "" && !strings.ContainsAny(scope, ".*> \t\r\n")
}

// ParseFeed reads a Feed header. With an error it returns what came before the fault.
func ParseFeed(header string) (FeedState, error) {
	var s FeedState
	err := eachField(header, func(key, value string) (err error) {
		switch key {
		case "counter":
			s.Counter, err = strconv.ParseUint(value, 10, 64)
		case "position":
			s.Position = value
		case "newest":
			s.Newest = value
		case "floor":
			s.Floor = event.Sequence(value)
		case "config":
			s.Config = value
		case "cluster":
			s.Cluster = value
		case "resynced":
			s.Resynced, err = strconv.ParseInt(value, 10, 64)
		case "checked":
			s.Checked, err = strconv.ParseInt(value, 10, 64)
		case "resync":
			s.Resync.Reason = event.Reason(value)
		case "mode":
			s.Resync.Mode = event.Mode(value)
		case "gap":
			s.Resync.Gap = value == "1"
		case "since":
			s.Resync.Since, err = strconv.ParseInt(value, 10, 64)
		case "unchanged":
			s.Resync.Unchanged = value == "1"
		case "news":
			s.Resync.News = value == "1"
		case "closed":
			s.Closed = value == "1"
		case "schema":
			s.Schema = value
		case "unclean":
			s.Unclean = value == "1"
		case "reuses":
			s.Reuses = value == "1"
		}
		return err
	})
	return s, err
}

// Version returns the last resourceVersion that the feed had received, or "" while a resync is due or under way.
func (s FeedState) Version() string {
	if s.Resync.Pending() {
		return ""
	}
	return s.Newest
}

// IndexEntry is what the writer keeps of a live object.
type IndexEntry struct {
	UID, Version string
	// Size is about what a snapshot of it takes in the stream.
	Size uint32
	// Sum is the checksum of its published form, or zero if that is not known.
	Sum uint32
	// Hash is zero unless the source has skipUnchanged.
	Hash [16]byte
	// LastPart is set on a large event. It is what follows [event.TokenPart] in the name of its last part.
	LastPart string
}

// Header returns the Object header.
func (e *IndexEntry) Header() string {
	b := make([]byte, 0, 128)
	b = strconv.AppendUint(append(b, "size="...), uint64(e.Size), 10)
	b = appendField(appendField(b, "uid", e.UID), "rv", e.Version)
	if e.Sum != 0 {
		b = strconv.AppendUint(append(b, "&sum="...), uint64(e.Sum), 16)
	}
	if e.Hash != [16]byte{} {
		b = hex.AppendEncode(append(b, "&hash="...), e.Hash[:])
	}
	return string(appendField(b, "parts", e.LastPart))
}

// ParseEntry reads an Object header.
func ParseEntry(header string) (IndexEntry, error) {
	var e IndexEntry
	err := eachField(header, func(key, value string) error {
		switch key {
		case "uid":
			e.UID = value
		case "rv":
			e.Version = value
		case "parts":
			e.LastPart = value
		case "size":
			size, err := strconv.ParseUint(value, 10, 32)
			e.Size = uint32(size)
			return err
		case "sum":
			sum, err := strconv.ParseUint(value, 16, 32)
			e.Sum = uint32(sum)
			return err
		case "hash":
			if len(value) != hex.EncodedLen(len(e.Hash)) {
				return errors.New("wrong length")
			}
			_, err := hex.Decode(e.Hash[:], []byte(value))
			return err
		}
		return nil
	})
	if err == nil && e.Version == "" {
		err = errors.New("no rv")
	}
	return e, err
}

func appendFlag(b []byte, field string, set bool) []byte {
	if !set {
		return b
	}
	return append(b, field...)
}

func appendTime(b []byte, field string, unixMilli int64) []byte {
	if unixMilli == 0 {
		return b
	}
	return strconv.AppendInt(append(b, field...), unixMilli, 10)
}

func appendField(b []byte, key, value string) []byte {
	if value == "" {
		return b
	}
	return append(append(append(append(b, '&'), key...), '='), url.QueryEscape(value)...)
}

// eachField is url.ParseQuery without the map, since a restart runs it for every object.
func eachField(header string, visit func(key, value string) error) (err error) {
	escaped := strings.IndexByte(header, '%') >= 0 || strings.IndexByte(header, '+') >= 0
	for field := range strings.SplitSeq(header, "&") {
		key, value, _ := strings.Cut(field, "=")
		if escaped {
			value, err = url.QueryUnescape(value)
		}
		if err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return fmt.Errorf("header field %q: %w", key, err)
		}
	}
	return nil
}
