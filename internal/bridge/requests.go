package bridge

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/stream/control"
)

// answerRequests serves `kubewake resync` until the returned function is called.
func (t *term) answerRequests() (func(), error) {
	subject := control.ResyncSubject(t.Config.NATS.SubjectPrefix, t.Config.Cluster)
	subscription, err := t.js.Conn().Subscribe(subject, func(m *nats.Msg) {
		reply, err := json.Marshal(t.resync(m.Data))
		if err == nil && m.Reply != "" {
			err = m.Respond(reply)
		}
		if err != nil {
			t.Log.Warn("cannot answer a resync request", "error", err)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil // it fails only if the connection is closed
}

func (t *term) resync(body []byte) control.ResyncReply {
	var request control.ResyncRequest
	if err := json.Unmarshal(body, &request); err != nil && len(body) > 0 {
		return control.ResyncReply{Error: `the request must be empty, or JSON such as {"source": "pods", "full": true}`}
	}
	var reply control.ResyncReply
	sources := map[string]bool{}
	for _, feed := range t.writer.Feeds() {
		status := feed.Status()
		sources[status.ID.Source] = true
		if !status.Closing && (request.Source == "" || request.Source == status.ID.Source) {
			feed.Request(request.Full)
			reply.Feeds = append(reply.Feeds, control.Pending{Source: status.ID.Source, Scope: status.ID.Scope, After: status.Sequence})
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
