package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/wire"
)

const metadataID = "kubewake.id"

// limits holds the stream settings that a term assumes to stay the same.
type limits struct {
	id         string
	maxAge     time.Duration
	maxBytes   int64
	maxMessage int
	// atomic and fast say which kinds of batch the stream takes.
	atomic, fast bool
	discard      jetstream.DiscardPolicy
	replicas     int
}

func (a *api) limitsOf(c *jetstream.StreamConfig) limits {
	size := maxGetSize(a.js.Conn().MaxPayload()) // the server's or the account's, whichever is lower
	if c.MaxMsgSize > 0 {
		size = min(size, int(c.MaxMsgSize)-headerRoom)
	}
	return limits{
		id: c.Metadata[metadataID], maxAge: c.MaxAge, maxBytes: max(c.MaxBytes, 0), maxMessage: size,
		atomic: c.AllowAtomicPublish, fast: c.AllowBatchPublish, discard: c.Discard, replicas: c.Replicas,
	}
}

// find returns the stream, which it creates if it may.
func (a *api) find(ctx context.Context, o *Options) (*streamInfo, error) {
	info, err := a.info(ctx)
	if jslog.CodeOf(err) != jetstream.JSErrCodeStreamNotFound {
		return info, err
	}
	if !o.Manage {
		return nil, fmt.Errorf("stream %s does not exist and nats.stream.manage is false: create it with the subject %s", o.Stream, o.subjects())
	}
	config := rawConfig{}
	put(config, "name", o.Stream)
	put(config, "description", "Kubernetes events of cluster "+o.Cluster+", written by kubewake")
	put(config, "subjects", []string{o.subjects()})
	put(config, "storage", "file")
	put(config, "retention", "limits")
	put(config, "discard", "old")
	put(config, "allow_direct", true)
	none := &jetstream.StreamConfig{}
	config = o.withManaged(config, none)
	if o.MaxBytes > 0 {
		info, tight := a.tryLarger(ctx, "CREATE", o, maps.Clone(config), none)
		if info != nil {
			return info, nil
		}
		if tight && o.After == 0 {
			return nil, backoff.Permanent(settings.Refusal(o.Stream, settings.NoSpare))
		}
	}
	return a.write(ctx, "CREATE", config)
}

// adjust sets the settings that the bridge owns, and keeps the rest.
func (a *api) adjust(ctx context.Context, o *Options, info *streamInfo) (*streamInfo, error) {
	c := &info.Config
	// Servers name their API level in the metadata from 2.11 on. Level 2 brought atomic batches, and 4 fast-ingest ones.
	level, _ := strconv.Atoi(c.Metadata["_nats.level"])
	if !o.Manage || c.Replicas == o.Replicas && c.MaxAge == o.MaxAge && max(c.MaxBytes, 0) == o.MaxBytes &&
		c.Metadata[metadataID] != "" && c.Metadata[settings.MetadataFormat] != "" && (c.AllowAtomicPublish || level < 2) && (c.AllowBatchPublish || level < 4) {
		return info, nil
	}
	return a.write(ctx, "UPDATE", o.withManaged(info.config, c))
}

// withManaged sets in config the settings that the bridge manages.
func (o *Options) withManaged(config rawConfig, current *jetstream.StreamConfig) rawConfig {
	metadata := map[string]string{metadataID: rand.Text()}
	maps.Copy(metadata, current.Metadata)
	metadata[settings.MetadataFormat] = strconv.Itoa(wire.Format)
	put(config, "metadata", metadata)
	put(config, "num_replicas", o.Replicas)
	put(config, "max_age", o.MaxAge)
	put(config, "allow_atomic", true)
	put(config, "allow_batched", true)
	put(config, "max_bytes", cmp.Or(o.MaxBytes, -1))
	if o.MaxAge > 0 && current.Duplicates > o.MaxAge { // which the server would refuse
		put(config, "duplicate_window", o.MaxAge)
	}
	return config
}

func put[T string | []string | bool | int | int64 | time.Duration | map[string]string](config rawConfig, key string, value T) {
	config[key], _ = json.Marshal(value) // none of these types can fail
}

func (a *api) write(ctx context.Context, verb string, config rawConfig) (*streamInfo, error) {
	info, err := a.call(ctx, verb, config)
	// A strict server refuses a setting that is newer than itself.
	for _, newest := range [...]string{"allow_batched", "allow_atomic"} {
		if jslog.CodeOf(err) == codeInvalidJSON {
			delete(config, newest)
			info, err = a.call(ctx, verb, config)
		}
	}
	// An account's limits can be raised, and its other streams can go, while the bridge waits.
	remedy, known := map[jetstream.ErrorCode]struct {
		fix   string
		final bool
	}{
		codeInvalidConfig:    {"check the keys under nats.stream", true},
		codeSubjectOverlap:   {"another stream has this bridge's subjects: name it in nats.stream.name, or change cluster or nats.subjectPrefix", true},
		codeNotClustered:     {"set nats.stream.replicas to 1", true},
		codeMaxBytesRequired: {"set nats.stream.maxBytes", true},
		codeMaxBytesTooHigh:  {"lower nats.stream.maxBytes to the account's limit for a stream", false},
		codeNoStorageLeft:    {"lower nats.stream.maxBytes, or give the account or the server more storage", false},
		codeNoTier:           {"set nats.stream.replicas to a number that the account allows", false},
		codeTooManyStreams:   {"delete a stream, or raise the account's max_streams", false},
	}[jslog.CodeOf(err)]
	if !known {
		return info, err
	}
	err = fmt.Errorf("%s stream %s: %w; %s", strings.ToLower(verb), a.stream, err, remedy.fix)
	if remedy.final {
		return nil, backoff.Permanent(err)
	}
	return nil, err
}

func (a *api) checkSettings(o *Options, c *jetstream.StreamConfig) error {
	return settings.Vet(c, o.subjects(), a.js.Conn().MaxPayload())
}
