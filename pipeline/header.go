package pipeline

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// This file is the stored format of the Feed and Object headers: URL query
// strings. Readers ignore keys that they do not know.

// partsField ends the Object header of a large event. Its value, "<hash>-<n>", names the last part.
const partsField = "&parts="

// stored is the part of a feed's state that its object events, markers and checkpoints carry.
type stored struct {
	counter  uint64
	position string
	newest   string
	floor    event.Sequence
	config   string // the source's fingerprint
	cluster  string // a hash of the cluster's identity, if it is known
	resynced int64  // when the last resync ended, in Unix milliseconds
	checked  int64  // when the index last agreed with a list of the present, in the same
	resync   resync
	closed   bool
	// schema is the hash of the OpenAPI schema under which the objects were read, if it is known.
	schema string
	// unclean holds from a writer's unclean stop until the watch has caught up or a full resync has
	// begun. Meanwhile subscribers may know of objects that the stream, and so the index, has lost.
	unclean bool
	// reuses says that a watch has given new content at a version that was already published.
	// Such a server cannot tell what a feed has missed, so only a list can.
	reuses bool
}

func (s *stored) header(scope string) string {
	b := make([]byte, 0, 256)
	b = append(append(b, "scope="...), scope...)
	b = strconv.AppendUint(append(b, "&counter="...), s.counter, 10)
	b = appendField(b, "position", s.position)
	b = appendField(b, "newest", s.newest)
	b = appendField(b, "floor", string(s.floor))
	b = appendField(b, "config", s.config)
	b = appendField(b, "cluster", s.cluster)
	b = appendTime(b, "&resynced=", s.resynced)
	b = appendTime(b, "&checked=", s.checked)
	b = appendField(b, "resync", string(s.resync.reason))
	b = appendField(b, "mode", string(s.resync.mode))
	b = appendFlag(b, "&gap=1", s.resync.gap)
	b = appendTime(b, "&since=", s.resync.since)
	b = appendFlag(b, "&unchanged=1", s.resync.unchanged)
	b = appendFlag(b, "&news=1", s.resync.news)
	b = appendFlag(b, "&closed=1", s.closed)
	b = appendField(b, "schema", s.schema)
	b = appendFlag(b, "&unclean=1", s.unclean)
	b = appendFlag(b, "&reuses=1", s.reuses)
	return string(b)
}

// scopeOf reads the scope alone, which always comes first and is not escaped again.
func scopeOf(header string) (string, bool) {
	rest, ok := strings.CutPrefix(header, "scope=")
	scope, _, _ := strings.Cut(rest, "&")
	return scope, ok && scope != "" && !strings.ContainsAny(scope, ".*> \t\r\n")
}

func parseStored(header string) (stored, error) {
	var s stored
	err := eachField(header, func(key, value string) (err error) {
		switch key {
		case "counter":
			s.counter, err = strconv.ParseUint(value, 10, 64)
		case "position":
			s.position = value
		case "newest":
			s.newest = value
		case "floor":
			s.floor = event.Sequence(value)
		case "config":
			s.config = value
		case "cluster":
			s.cluster = value
		case "resynced":
			s.resynced, err = strconv.ParseInt(value, 10, 64)
		case "checked":
			s.checked, err = strconv.ParseInt(value, 10, 64)
		case "since":
			s.resync.since, err = strconv.ParseInt(value, 10, 64)
		case "unchanged":
			s.resync.unchanged = value == "1"
		case "resync":
			s.resync.reason = event.Reason(value)
		case "mode":
			s.resync.mode = event.Mode(value)
		case "gap":
			s.resync.gap = value == "1"
		case "closed":
			s.closed = value == "1"
		case "news":
			s.resync.news = value == "1"
		case "schema":
			s.schema = value
		case "unclean":
			s.unclean = value == "1"
		case "reuses":
			s.reuses = value == "1"
		}
		return err
	})
	return s, err
}

func (e entry) header() string {
	uid, version := e.split()
	b := make([]byte, 0, 128)
	b = strconv.AppendUint(append(b, "size="...), uint64(e.size), 10)
	b = appendField(appendField(b, "uid", uid), "rv", version)
	if e.sum != 0 {
		b = strconv.AppendUint(append(b, "&sum="...), uint64(e.sum), 16)
	}
	if e.hash != [16]byte{} {
		b = hex.AppendEncode(append(b, "&hash="...), e.hash[:])
	}
	return string(b)
}

func parseEntry(header string) (entry, error) {
	var e entry
	var uid, version string
	err := eachField(header, func(key, value string) error {
		switch key {
		case "uid":
			uid = value
		case "rv":
			version = value
		case "size":
			size, err := strconv.ParseUint(value, 10, 32)
			e.size = uint32(size)
			return err
		case "sum":
			sum, err := strconv.ParseUint(value, 16, 32)
			e.sum = uint32(sum)
			return err
		case "hash":
			if len(value) != hex.EncodedLen(len(e.hash)) {
				return errors.New("wrong length")
			}
			_, err := hex.Decode(e.hash[:], []byte(value))
			return err
		}
		return nil
	})
	if err == nil && version == "" {
		err = errors.New("no rv")
	}
	e.version = uid + "/" + version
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
func eachField(header string, visit func(key, value string) error) error {
	for field := range strings.SplitSeq(header, "&") {
		key, escaped, _ := strings.Cut(field, "=")
		value, err := url.QueryUnescape(escaped)
		if err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return fmt.Errorf("header field %q: %w", key, err)
		}
	}
	return nil
}
