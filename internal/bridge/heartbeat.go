package bridge

import (
	"slices"
	"sync/atomic"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/pipeline"
)

// notice is the text of a problem, or empty while there is none. One goroutine sets it, and any may read it.
type notice struct{ text atomic.Value }

func (n *notice) get() string {
	text, _ := n.text.Load().(string)
	return text
}

func (n *notice) swap(text string) string {
	was, _ := n.text.Swap(text).(string)
	return was
}

func (n *notice) setError(err error) {
	if err == nil {
		n.swap("")
		return
	}
	n.swap(err.Error())
}

// heartbeat is what the bridge has to say of itself in the stream. t is nil until it has claimed that.
func (b *bridge) heartbeat(t *term) event.Heartbeat {
	plan := b.plans.newest.Load()
	beat := event.Heartbeat{
		Instance: b.instance, Version: version.Version(), Waiting: plan.Waiting, ReloadError: b.rejected.get(),
		Warnings: slices.Concat(t.warnings(), plan.Warnings),
	}
	if t != nil {
		beat.Error = t.tooSmall.get()
	}
	return beat
}

// warnings are those about the stream.
func (t *term) warnings() []string {
	if t == nil {
		return nil
	}
	if blind := t.blind.get(); blind != "" {
		return slices.Concat(t.sink.Warnings(), []string{blind})
	}
	return t.sink.Warnings()
}

// presentBeat is the heartbeat for someone who asks, in about limit bytes. It adds why the sink
// is stuck, which a stored one never says: by the time that it is stored, that is no longer true.
func (b *bridge) presentBeat(t *term, limit int) *event.Heartbeat {
	beat := b.heartbeat(t)
	switch trouble := b.trouble.get(); {
	case trouble != "" && beat.Error != "":
		beat.Error = trouble + "; also, " + beat.Error
	case trouble != "":
		beat.Error = trouble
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
