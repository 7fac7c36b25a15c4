// Package settings judges a stream's settings for the bridge that is to write to it.
//
// The writer and `validate --live` both ask here, so they cannot disagree. Each verdict names the setting and its fix.
package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// MetadataFormat is the key of a managed stream's metadata that holds its format.
	MetadataFormat = "kubewake.format"
	// minMessage is the least limit on a message's size that leaves room for a list of parts.
	minMessage = 8 << 10
)

// Vet refuses a stream whose settings would break a guarantee for a bridge that writes to subjects, and names each.
func Vet(c *jetstream.StreamConfig, subjects string, maxPayload int64) error {
	if err := VetFormat(c.Name, c.Metadata[MetadataFormat]); err != nil {
		return err
	}
	var faults []string
	for _, check := range []struct {
		bad   bool
		fault string
	}{
		{!slices.ContainsFunc(c.Subjects, func(s string) bool { return Covers(s, subjects) }), "its subjects do not include " + subjects},
		{c.Retention != jetstream.LimitsPolicy, "retention must be limits, or reading removes records"},
		{c.MaxMsgs > 0, "max_msgs must be unlimited: limit the stream by age or bytes"},
		{c.MaxMsgsPerSubject > 0, "max_msgs_per_subject must be unlimited, or changes vanish from the middle of the log"},
		{c.SubjectDeleteMarkerTTL > 0, "subject_delete_marker_ttl must be off, since its markers use up sequences"},
		{c.Mirror != nil || len(c.Sources) > 0, "it must have no mirror or sources, since the bridge is its only writer"},
		{c.SubjectTransform != nil, "subject_transform must be off, since records are found by subject"},
		{c.NoAck, "no_ack must be off"},
		{c.Sealed, "it is sealed"},
		{c.AllowMsgCounter, "allow_msg_counter must be off"},
		{c.PersistMode == jetstream.AsyncPersistMode, "persist_mode must not be async, which acknowledges what a crash loses"},
		{maxPayload < minMessage || c.MaxMsgSize > 0 && c.MaxMsgSize < minMessage, "max_msg_size and the server's max_payload must be 8 KiB or more"},
	} {
		if check.bad {
			faults = append(faults, check.fault)
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("refusing stream %s: %s. Change the stream, or name another in nats.stream.name", c.Name, strings.Join(faults, "; "))
	}
	return nil
}

// VetFormat refuses a format that this build could misread. An empty one is the first.
func VetFormat(name, found string) error {
	if n, err := strconv.Atoi(found); found != "" && (err != nil || n > wire.Format) {
		return fmt.Errorf("stream %s has format %q, but this kubewake knows only formats up to %d: upgrade kubewake", name, found, wire.Format)
	}
	return nil
}

// Covers reports whether every subject that matches inner also matches outer.
func Covers(outer, inner string) bool {
	outers, inners := strings.Split(outer, "."), strings.Split(inner, ".")
	for i, token := range outers {
		switch {
		case i >= len(inners):
			return false
		case token == ">":
			return true
		case token != "*" && token != inners[i]:
			return false
		}
	}
	return len(outers) == len(inners)
}
