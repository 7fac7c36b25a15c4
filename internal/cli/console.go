// Package cli prints what the commands find. It decides nothing about what is true, and needs NATS alone.
// The commands that also ask the cluster are in the packages below it, or are handed that cluster, as restore is.
//
// Results go to standard output and remarks to standard error. All text passes through render,
// so nothing from a cluster can steer a terminal. JSON field names are promises; text may change.
package cli

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/render"
)

// ErrReported ends a command with status 1 when its output has already said why.
var ErrReported = errors.New("see the output")

// Format is a value of -o.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
	Name Format = "name"
	Wide Format = "wide"
)

// Console is where a command writes, and in what format.
type Console struct {
	Out, Err render.Screen
	Format   Format
}

// Notice writes a remark apart from the output.
func (c Console) Notice(text string) { c.Err.Say("kubewake: " + text) }

// Logger turns a reader's log into remarks.
func (c Console) Logger() *slog.Logger { return slog.New(notices{slog.DiscardHandler, c}) }

// Reader returns a reader for a command. With no stream it has no log yet.
func (c Console) Reader(stream *jslog.Stream, selection log.Selection) log.Reader {
	r := log.Reader{Selection: selection, Logger: c.Logger(), Timeout: natsconn.CommandTimeout}
	if stream != nil {
		r.Log = stream
	}
	return r
}

// notices turns a reader's log into remarks.
type notices struct {
	slog.Handler
	console Console
}

func (notices) Enabled(context.Context, slog.Level) bool { return true }

func (n notices) Handle(_ context.Context, record slog.Record) error {
	var details []string
	for attr := range record.Attrs {
		if attr.Key != "stream" {
			details = append(details, attr.Key+" "+attr.Value.String())
		}
	}
	n.console.Notice(strings.TrimSuffix(record.Message+": "+strings.Join(details, ", "), ": "))
	return nil
}

// Ago spells how long before now a time was.
func Ago(now, then time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) + " ago" }
