package history

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/wire"
)

type countedLog struct {
	logtest.Memory
	opened atomic.Int64
}

func (c *countedLog) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	c.opened.Add(1)
	return c.Memory.Open(ctx, span)
}

func TestABacklogsEarlierFormsAreReadTogether(t *testing.T) {
	const objects = 300
	stream, script := new(countedLog), logtest.Script{Cluster: "test", Now: time.Now()}
	script.Play(t, "feed configmaps")
	for round, verb := range []string{"added", "modified", "modified"} {
		for i := range objects {
			script.Now = script.Now.Add(time.Millisecond)
			stream.Append(script.Now, script.Play(t, fmt.Sprintf("%s a/n%d data: {v: v%d-%[2]d}", verb, i, round)))
		}
	}
	forms, seen := Forms{Reader: log.Reader{Log: stream, Selection: log.Selection{Prefix: "k8s", Cluster: "test"}, Logger: slog.New(slog.DiscardHandler)}}, 0
	testenv.Must(t, forms.Reader.Read(t.Context(), log.Start{Offset: objects + 1}, 3*objects, func(e *wire.Event) error {
		before, err := forms.Before(t.Context(), e)
		if got, want := gjson.GetBytes(before, "data.v").Str, fmt.Sprintf("v%d-%d", seen/objects, seen%objects); got != want {
			t.Errorf("before offset %d is %q, want %q", e.Offset, got, want)
		}
		seen++
		forms.See(e)
		return err
	}))
	if seen != 2*objects || stream.opened.Load() > objects/5 {
		t.Errorf("%d events took %d cursors", seen, stream.opened.Load())
	}
}
