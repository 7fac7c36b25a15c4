package nats

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"

	// headerRoom is more than the header names, this package's own headers and the store add to a message.
	headerRoom = 400
)

type pubAck struct {
	Sequence uint64 `json:"seq"`
	// Batch is the id of the batch that this acknowledges, if the server took the messages as one.
	Batch string `json:"batch"`
}

// publisher puts messages on the wire. It sends no Nats-Msg-Id, which 2.10 and 2.11 use up
// on a refused publish, and no Nats-Expected-Last-Msg-Id, whose mismatch can halt a stream.
type publisher struct {
	conn    *nats.Conn
	epoch   string
	batches uint64
	// removals includes the whole of the commit that is being sent.
	removals removals
	headers  wire.HeaderWriter
	message  nats.Msg
}

// attempt is where the stream stands if all that one try has sent so far is stored.
type attempt struct {
	sequence, offset uint64
}

// request is good until the next call.
func (p *publisher) request(m *pipeline.Message) *nats.Msg {
	p.headers.Reset(&m.Header, p.epoch)
	p.message = nats.Msg{Subject: m.Subject, Header: p.headers.Header, Data: m.Body}
	return &p.message
}

// next returns the request that stores m after at, and moves at past it. If conditional, it is stored there or not at all.
func (p *publisher) next(m *pipeline.Message, at *attempt, conditional bool) *nats.Msg {
	request := p.request(m)
	if conditional {
		p.headers.AddNumber(jetstream.ExpectedLastSeqHeader, at.sequence)
	}
	at.sequence, at.offset = at.sequence+1, at.offset+storedSize(m)
	p.headers.AddNumber(wire.HeaderBytes, at.offset)
	if isMarker(m.Header.Type) {
		if n := p.removals[feedOf(m.Subject, &m.Header)]; n > 0 {
			p.headers.AddNumber(wire.HeaderRemoved, n)
		}
	}
	return request
}

func (p *publisher) batchID() string {
	p.batches++
	return p.epoch + "-" + strconv.FormatUint(p.batches, 10)
}

// publish sends one message, or several as an atomic batch.
func (p *publisher) publish(ctx context.Context, messages []pipeline.Message, at *attempt) (pubAck, error) {
	if len(messages) == 1 {
		return ask[pubAck](ctx, requestTimeout, p.conn, p.next(&messages[0], at, true))
	}
	id := p.batchID()
	for i := 0; ; i++ {
		request := p.next(&messages[i], at, i == 0)
		p.headers.Add(headerBatchID, id)
		p.headers.Add(headerBatchSequence, strconv.Itoa(i+1))
		if i == len(messages)-1 {
			p.headers.Add(headerBatchCommit, "1")
			return ask[pubAck](ctx, requestTimeout, p.conn, request)
		}
		if err := p.conn.PublishMsg(request); err != nil {
			return pubAck{}, err
		}
	}
}
