package nats

import (
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
	"github.com/kubewake/kubewake/internal/stream/settings"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	headerEpoch  = "Kubewake-Epoch"
	headerFormat = stream.HeaderFormat
	headerFeed   = "Kubewake-Feed"
	headerObject = "Kubewake-Object"
	headerOffset = "Kubewake-Offset"

	metadataID     = "kubewake.id"
	metadataFormat = settings.MetadataFormat

	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"

	// headerRoom is more than the header names, this package's own headers and the store add to a message.
	headerRoom = 400
)

// headerSet is a header that is filled again for each message, without allocating.
type headerSet struct {
	header nats.Header
	values [16]string
}

func (h *headerSet) reset(m *pipeline.Header, epoch string) {
	if h.header == nil {
		h.header = make(nats.Header, len(h.values))
	}
	clear(h.header)
	h.add("Content-Type", event.ContentType)
	h.add(event.HeaderType, string(m.Type))
	h.add(headerEpoch, epoch)
	h.add(event.HeaderCount, m.Count)
	h.add(event.HeaderDigest, m.Digest)
	h.add(headerFeed, m.Feed)
	h.add(headerObject, m.Object)
	if m.Type == event.TypeHeartbeat {
		h.add(headerFormat, strconv.Itoa(stream.Format))
	}
}

func (h *headerSet) add(key, value string) {
	if n := len(h.header); value != "" {
		h.values[n] = value
		h.header[key] = h.values[n : n+1]
	}
}

func (h *headerSet) addNumber(key string, n uint64) { h.add(key, strconv.FormatUint(n, 10)) }

func pipelineHeader(h nats.Header) pipeline.Header {
	return pipeline.Header{
		Type:   event.Type(h.Get(event.HeaderType)),
		Count:  h.Get(event.HeaderCount),
		Digest: h.Get(event.HeaderDigest),
		Feed:   h.Get(headerFeed),
		Object: h.Get(headerObject),
	}
}

// epochOf returns a message's epoch, or zero if the message is not kubewake's.
func epochOf(h nats.Header) uint64 {
	const digits = 13
	if len(h.Get(headerEpoch)) != digits {
		return 0
	}
	return number(h, headerEpoch)
}

// number returns a numeric header, or zero.
func number(h nats.Header, key string) uint64 {
	n, err := strconv.ParseUint(h.Get(key), 10, 63)
	if err != nil {
		return 0
	}
	return n
}
