package pipeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Heartbeat queues a heartbeat. It returns false, and does not, while an earlier one still waits.
func (w *Writer) Heartbeat(beat event.Heartbeat) bool {
	if w.queue.holds(&w.heartbeats, event.TypeHeartbeat) {
		return false
	}
	w.queue.push(&w.heartbeats, []Message{heartbeat(w.options, w.nextID(), &beat, w.sink.MaxMessage())})
	return true
}

// Claim returns the heartbeat that starts the term of options.Epoch, within the given size.
func Claim(options WriterOptions, beat event.Heartbeat, limit int) Message {
	return heartbeat(options, plainID(options.Epoch, 0), &beat, limit)
}

// FitHeartbeat makes beat what [Claim] would store: it sets the epoch and the cluster, and shortens it to the given size.
func FitHeartbeat(options WriterOptions, beat *event.Heartbeat, limit int) {
	heartbeat(options, plainID(options.Epoch, 0), beat, limit)
}

// maxHeartbeat is the most that a heartbeat takes however large a message may be, since one is stored every 30 s.
const maxHeartbeat = 256 << 10

// heartbeat halves the longest of beat's lists and texts until the message fits.
func heartbeat(options WriterOptions, id string, beat *event.Heartbeat, limit int) Message {
	beat.Epoch, beat.ClusterID = fmt.Sprintf("%013d", options.Epoch), options.ClusterID
	a := attributes{id: id, source: "/" + options.Cluster, typ: event.TypeHeartbeat, time: time.Now()}
	subject := event.Subject{Prefix: options.Prefix, Cluster: options.Cluster, Source: event.TokenBridge, Namespace: event.TokenNone, Name: event.TokenNone}
	m := Message{Subject: subject.String(), Header: wire.Header{Type: event.TypeHeartbeat}, Body: envelope(&a, *beat)}
	for m.Size() > min(limit, maxHeartbeat) && shorten(beat) {
		m.Body = envelope(&a, *beat)
	}
	return m
}

// shorten reports whether anything was left to cut. It does not change the lists that beat shares with its caller.
func shorten(beat *event.Heartbeat) bool {
	const minText = 64
	waiting, warnings := 0, 0
	for _, w := range beat.Waiting {
		waiting += minText + len(w.Resource) + len(w.Name) + len(w.Reason)
	}
	for _, w := range beat.Warnings {
		warnings += len(w)
	}
	switch longest := max(waiting, warnings, len(beat.ReloadError), len(beat.Error)); {
	case longest <= minText:
		return false
	case longest == waiting:
		beat.Waiting = beat.Waiting[:len(beat.Waiting)/2]
	case longest == warnings && len(beat.Warnings) > 1:
		beat.Warnings = beat.Warnings[:len(beat.Warnings)/2]
	case longest == warnings:
		beat.Warnings = []string{firstHalf(beat.Warnings[0])}
	case longest == len(beat.ReloadError):
		beat.ReloadError = firstHalf(beat.ReloadError)
	default:
		beat.Error = firstHalf(beat.Error)
	}
	return true
}

func firstHalf(text string) string { return strings.ToValidUTF8(text[:len(text)/2], "") + "…" }
