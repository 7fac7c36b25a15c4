package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/pipeline"
)

// A fast-ingest batch (NATS 2.14) is stored message by message, with no staging. Each message's
// reply subject is <inbox>.<batch id>.<flow>.<gap mode>.<number from 1>.<operation>.$FI.
//
// Two things keep the fence. Each message expects the sequence before it, so none is stored after another writer's
// claim that it meets. And in gap mode "fail" the server ends the batch at the first message that it refuses or
// misses, so the next one, which expects the very sequence that the claim took, is never looked at.
const (
	// ingestMode asks for an acknowledgement every 250 messages. A commit is small enough to need no flow control.
	ingestMode = ".250.fail."

	ingestStart  = ".0.$FI"
	ingestAppend = ".1.$FI"
	ingestCommit = ".2.$FI"
)

var errBatchGap = errors.New("a message of a batch did not reach the stream")

// ingestReply is any answer to a fast-ingest batch. The last one has no Type.
type ingestReply struct {
	pubAck
	Type  string              `json:"type"`
	Error *jetstream.APIError `json:"error"`
}

// ingest sends the messages as a fast-ingest batch. After an error any prefix of them may be stored, or may yet be.
func (p *publisher) ingest(ctx context.Context, messages []pipeline.Message, at *attempt) (pubAck, error) {
	inbox := p.conn.NewInbox() + "." + p.batchID()
	// Each message may be answered. SubscribeSync would make a channel of half a megabyte for every batch.
	replies := make(chan *nats.Msg, len(messages)+1)
	subscription, err := p.conn.ChanSubscribe(inbox+".>", replies)
	if err != nil {
		return pubAck{}, err
	}
	defer func() { _ = subscription.Unsubscribe() }() // it fails only if the connection is closed

	for i := range messages {
		operation := ingestAppend
		switch i {
		case len(messages) - 1:
			operation = ingestCommit
		case 0:
			operation = ingestStart
		}
		request := p.next(&messages[i], at, true)
		request.Reply = inbox + ingestMode + strconv.Itoa(i+1) + operation
		if err := p.conn.PublishMsg(request); err != nil {
			return pubAck{}, err
		}
	}
	for {
		reply, err := nextReply(ctx, replies)
		switch {
		case err != nil:
			return pubAck{}, explain(p.conn, messages[0].Subject, err)
		case reply.Error != nil:
			return pubAck{}, reply.Error
		case reply.Type == "gap":
			return pubAck{}, errBatchGap
		case reply.Type == "":
			return reply.pubAck, nil
		}
	}
}

func nextReply(ctx context.Context, replies <-chan *nats.Msg) (reply ingestReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var m *nats.Msg
	select {
	case <-ctx.Done():
		return reply, ctx.Err()
	case m = <-replies:
	}
	if len(m.Data) == 0 && m.Header.Get("Status") == "503" {
		return reply, nats.ErrNoResponders
	}
	if err := json.Unmarshal(m.Data, &reply); err != nil {
		return reply, fmt.Errorf("the answer is not JetStream's: %w", err)
	}
	return reply, nil
}
