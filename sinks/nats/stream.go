package nats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"
)

// minMessage is the least limit on a message's size that leaves room for a list of parts.
const minMessage = 8 << 10

// limits is what a term takes for granted about the stream.
type limits struct {
	id         string
	maxAge     time.Duration
	maxBytes   int64
	maxMessage int
	atomic     bool
	replicas   int
}

func (a *api) limitsOf(c *jetstream.StreamConfig) limits {
	size := a.js.Conn().MaxPayload() // the server's or the account's, whichever is lower
	if c.MaxMsgSize > 0 {
		size = min(size, int64(c.MaxMsgSize))
	}
	return limits{
		id: c.Metadata[metadataID], maxAge: c.MaxAge, maxBytes: max(c.MaxBytes, 0), maxMessage: int(size) - headerRoom,
		atomic: c.AllowAtomicPublish, replicas: c.Replicas,
	}
}

// find returns the stream, which it creates if it may.
func (a *api) find(ctx context.Context, o *Options) (*streamInfo, error) {
	info, err := a.info(ctx)
	if codeOf(err) != jetstream.JSErrCodeStreamNotFound {
		return info, err
	}
	if !o.Manage {
		return nil, fmt.Errorf("stream %s does not exist and nats.stream.manage is false: create it with the subject %s", o.Stream, o.subjects())
	}
	config := settings{}
	put(config, "name", o.Stream)
	put(config, "description", "Kubernetes events of cluster "+o.Cluster+", written by kubewake")
	put(config, "subjects", []string{o.subjects()})
	put(config, "storage", "file")
	put(config, "retention", "limits")
	put(config, "discard", "old")
	put(config, "allow_direct", true)
	return a.write(ctx, "CREATE", o.own(config, &jetstream.StreamConfig{}))
}

// adjust sets the settings that the bridge owns, and keeps the rest.
func (a *api) adjust(ctx context.Context, o *Options, info *streamInfo) (*streamInfo, error) {
	c := &info.Config
	// Servers name their API level in the metadata from 2.11 on, and level 2 brought atomic batches.
	level, _ := strconv.Atoi(c.Metadata["_nats.level"])
	if !o.Manage || c.Replicas == o.Replicas && c.MaxAge == o.MaxAge && max(c.MaxBytes, 0) == o.MaxBytes &&
		c.Metadata[metadataID] != "" && c.Metadata[metadataFormat] != "" && (c.AllowAtomicPublish || level < 2) {
		return info, nil
	}
	return a.write(ctx, "UPDATE", o.own(info.settings, c))
}

func (o *Options) own(config settings, current *jetstream.StreamConfig) settings {
	metadata := map[string]string{metadataID: rand.Text()}
	maps.Copy(metadata, current.Metadata)
	metadata[metadataFormat] = strconv.Itoa(format)
	put(config, "metadata", metadata)
	put(config, "num_replicas", o.Replicas)
	put(config, "max_age", o.MaxAge)
	put(config, "allow_atomic", true)
	if put(config, "max_bytes", o.MaxBytes); o.MaxBytes == 0 {
		put(config, "max_bytes", -1)
	}
	if o.MaxAge > 0 && current.Duplicates > o.MaxAge { // which the server would refuse
		put(config, "duplicate_window", o.MaxAge)
	}
	return config
}

func put[T string | []string | bool | int | int64 | time.Duration | map[string]string](config settings, key string, value T) {
	config[key], _ = json.Marshal(value) // none of these types can fail
}

func (a *api) write(ctx context.Context, verb string, config settings) (*streamInfo, error) {
	info, err := a.call(ctx, verb, config)
	if codeOf(err) == codeInvalidJSON { // a strict server from before atomic batches
		delete(config, "allow_atomic")
		info, err = a.call(ctx, verb, config)
	}
	fix, refused := map[jetstream.ErrorCode]string{
		codeInvalidConfig:    "check the keys under nats.stream",
		codeSubjectOverlap:   "another stream has this bridge's subjects: name it in nats.stream.name, or change cluster or nats.subjectPrefix",
		codeNotClustered:     "set nats.stream.replicas to 1",
		codeMaxBytesRequired: "set nats.stream.maxBytes",
	}[codeOf(err)]
	if refused {
		return nil, backoff.Permanent(fmt.Errorf("%s stream %s: %w; %s", strings.ToLower(verb), a.stream, err, fix))
	}
	return info, err
}

// vet refuses a stream whose settings would break a guarantee, and names each.
func (a *api) vet(o *Options, c *jetstream.StreamConfig) error {
	if err := vetFormat(o.Stream, c.Metadata[metadataFormat]); err != nil {
		return err
	}
	var faults []string
	for _, check := range []struct {
		bad   bool
		fault string
	}{
		{!slices.ContainsFunc(c.Subjects, func(s string) bool { return covers(s, o.subjects()) }), "its subjects do not include " + o.subjects()},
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
		{a.limitsOf(c).maxMessage+headerRoom < minMessage, "max_msg_size and the server's max_payload must be 8 KiB or more"},
	} {
		if check.bad {
			faults = append(faults, check.fault)
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("refusing stream %s: %s. Change the stream, or name another in nats.stream.name", o.Stream, strings.Join(faults, "; "))
	}
	return nil
}

func vetFormat(stream, found string) error {
	if n, err := strconv.Atoi(found); found != "" && (err != nil || n > format) {
		return fmt.Errorf("stream %s has format %q, but this kubewake knows only formats up to %d: upgrade kubewake", stream, found, format)
	}
	return nil
}

// covers reports whether every subject that matches inner also matches outer.
func covers(outer, inner string) bool {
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
