package nats

import "github.com/kubewake/kubewake/internal/log/jetstream/settings"

const (
	metadataID     = "kubewake.id"
	metadataFormat = settings.MetadataFormat

	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"

	// headerRoom is more than the header names, this package's own headers and the store add to a message.
	headerRoom = 400
)
