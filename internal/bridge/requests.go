package bridge

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

// answerRequests serves `kubewake resync` and `kubewake status` until the returned function is called.
func (b *bridge) answerRequests() (func(), error) {
	conn, subject := b.js.Conn(), jslog.ResyncSubject(b.Config.NATS.SubjectPrefix, b.Config.Cluster)
	subscription, err := conn.Subscribe(subject, func(m *nats.Msg) {
		reply, err := b.answer(m.Data, int(conn.MaxPayload()))
		if err == nil && m.Reply != "" {
			err = m.Respond(reply)
		}
		if err != nil {
			b.Log.Warn("cannot answer a resync request", "error", err)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil // it fails only if the connection is closed
}

// answer acts on a request. The heartbeat in its reply gets the room that the rest leaves of limit.
func (b *bridge) answer(request []byte, limit int) ([]byte, error) {
	t := b.term.Load()
	reply := jslog.ResyncReply{Error: "it is still claiming the stream; try again, or see `kubewake status`"}
	if t != nil {
		reply = t.resync(request)
	}
	bare, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	reply.Writer = b.currentHeartbeat(t, limit-len(bare))
	return json.Marshal(reply)
}

func (t *term) resync(body []byte) jslog.ResyncReply {
	var request jslog.ResyncRequest
	if err := json.Unmarshal(body, &request); err != nil && len(body) > 0 {
		return jslog.ResyncReply{Error: `the request must be empty, or JSON such as {"source": "pods", "full": true}`}
	}
	var reply jslog.ResyncReply
	sources := map[string]bool{}
	for _, feed := range t.writer.Feeds() {
		status := feed.Status()
		sources[status.ID.Source] = true
		if !status.Closing && (request.Source == "" || request.Source == status.ID.Source) {
			feed.Request(request.Full)
			reply.Feeds = append(reply.Feeds, jslog.Pending{Source: status.ID.Source, Scope: status.ID.Scope, After: status.Sequence})
		}
	}
	switch {
	case len(sources) == 0:
		reply.Error = "the bridge has no feeds"
	case len(reply.Feeds) == 0:
		reply.Error = fmt.Sprintf("the bridge has no source %q; it has %s", request.Source, strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
	default:
		t.Log.Info("resync requested", "feeds", len(reply.Feeds), "full", request.Full)
	}
	return reply
}
