// Package cli is what the commands compute and print. It reads through internal/stream, and needs NATS alone.
// The commands that also ask the cluster are in the packages below it.
//
// Results go to standard output and remarks to standard error. All text passes through render,
// so nothing from a cluster can steer a terminal. JSON field names are promises; text may change.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/cli/render"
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
	// Cluster is set where a command reads several clusters, and is the one that its lines and remarks are about.
	Cluster string
}

// Notice writes a remark apart from the output.
func (c Console) Notice(text string) { c.Err.Say("kubewake: " + c.about(text)) }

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

func ago(now, then time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) + " ago" }

// Counted is a number with its noun.
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ObjectName is "namespace/name", or the name alone.
func ObjectName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

func list(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), ", ") }
