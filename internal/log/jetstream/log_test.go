package jetstream_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
)

func TestAStreamIsALog(t *testing.T) {
	t.Parallel()
	logtest.Run(t, func(t *testing.T) (log.Log, func(...*nats.Msg)) {
		js := testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"k8s.>"}})
		testenv.Must(t, err)
		return &jslog.Stream{JS: js, Stream: "S"}, func(messages ...*nats.Msg) {
			for _, msg := range messages {
				_, err := js.PublishMsg(t.Context(), msg)
				testenv.Must(t, err)
			}
		}
	})
}
