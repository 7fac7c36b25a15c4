package bridge

import (
	"slices"
	"sync/atomic"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/pipeline"
)

// problemText is the text of a problem, or empty while there is none. One goroutine sets it, and any may read it.
type problemText struct{ text atomic.Value }

func (n *problemText) get() string {
	text, _ := n.text.Load().(string)
	return text
}

func (n *problemText) swap(text string) string {
	was, _ := n.text.Swap(text).(string)
	return was
}

func (n *problemText) setError(err error) {
	if err == nil {
		n.swap("")
		return
	}
	n.swap(err.Error())
}

// heartbeat returns the bridge's status for the stream. t is nil until the stream is claimed.
func (b *bridge) heartbeat(t *term) event.Heartbeat {
	plan := b.plans.newest.Load()
	beat := event.Heartbeat{
		Instance: b.instance, Version: version.Version(), Waiting: plan.Waiting, ReloadError: b.rejected.get(),
		Warnings: slices.Concat(t.warnings(), plan.Warnings),
	}
	if t != nil {
		beat.Error = t.tooSmall.get()
	}
	if b.attribution != nil {
		beat.Attribution = b.attribution.Status()
	}
	return beat
}

// warnings are those about the stream.
func (t *term) warnings() []string {
	if t == nil {
		return nil
	}
	if checkFailure := t.checkFailure.get(); checkFailure != "" {
		return slices.Concat(t.sink.Warnings(), []string{checkFailure})
	}
	return t.sink.Warnings()
}

// currentHeartbeat is the heartbeat that answers a request, in about limit bytes. It adds why the sink
// is stuck, which a stored one never says: by the time that it is stored, that is no longer true.
func (b *bridge) currentHeartbeat(t *term, limit int) *event.Heartbeat {
	beat := b.heartbeat(t)
	switch sinkFailure := b.sinkFailure.get(); {
	case sinkFailure != "" && beat.Error != "":
		beat.Error = sinkFailure + "; also, " + beat.Error
	case sinkFailure != "":
		beat.Error = sinkFailure
	}
	var options pipeline.WriterOptions
	if t != nil {
		options = t.options
	}
	pipeline.FitHeartbeat(options, &beat, limit)
	if t == nil {
		beat.Epoch = ""
	}
	return &beat
}
