package logtest

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/log"
)

func TestMemory(t *testing.T) {
	Run(t, func(*testing.T) (log.Log, func(...*nats.Msg)) {
		m := new(Memory)
		return m, func(messages ...*nats.Msg) {
			for _, msg := range messages {
				m.Append(time.Now(), msg)
			}
		}
	})
}
