package serve

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
)

// doubt is a reason why an answer may differ from the cluster's.
type doubt struct {
	// namespace is empty if it concerns all.
	namespace string
	text      string
}

// sourceDoubts says what the config leaves out of a namespace's objects, or with none out of all.
func (r *resource) sourceDoubts(namespace string) (texts []string) {
	var leftOut []string
	for _, src := range r.sources {
		if !src.covers(namespace) {
			continue
		}
		if len(src.Cut) > 0 {
			texts = append(texts, fmt.Sprintf("objects are cut by %s in the source %s: the API server refuses them, but --force deletes the live ones first", strings.Join(src.Cut, " and "), src.name))
		}
		if src.guessed {
			return append(texts, fmt.Sprintf("the stream does not describe the source %s, so objects may be left out or cut: upgrade the bridge", src.name))
		}
		limits := src.limits(namespace)
		if len(limits) == 0 {
			return texts
		}
		leftOut = append(leftOut, fmt.Sprintf("objects are left out: the source %s has %s", src.name, strings.Join(limits, ", and ")))
	}
	return append(texts, leftOut...)
}

func bridgeDoubts(bridge stream.Bridge, now time.Time) []string {
	heard := bridge.Heard.UTC().Format(time.RFC3339)
	switch {
	case bridge.Stopped:
		return []string{"this may be out of date: the bridge stopped at " + heard}
	case !bridge.Heard.IsZero() && now.Sub(bridge.Heard) > stream.BridgeSilence:
		return []string{"this may be out of date: the bridge was last heard at " + heard}
	case bridge.Error != "":
		return []string{"this may be incomplete: " + bridge.Error}
	}
	return nil
}

// feedDoubts says which feeds are behind the cluster. With counted, another doubt already says which lack objects.
func feedDoubts(feeds []*stream.Feed, counted bool) (doubts []doubt) {
	for _, fd := range feeds {
		text, name := "", fd.Key.FeedName()
		switch {
		case fd.Phase == stream.Closed:
		case fd.State == event.StateFailing:
			text = fmt.Sprintf("this may be out of date: %s is failing: %s", name, fd.Error)
		case fd.Phase == stream.Resyncing:
			text = fmt.Sprintf("this may be incomplete: %s is in the middle of a resync (%s)", name, fd.Resync.Reason)
		case counted:
		case fd.Phase == stream.Unlisted:
			text = fmt.Sprintf("this is incomplete: %s has not been listed yet", name)
		case fd.Phase == stream.Lacking:
			text = fmt.Sprintf("this is incomplete: the stream has lost objects of %s, which a running bridge mends", name)
		}
		if text != "" {
			doubts = append(doubts, doubt{fd.Key.Namespace, text})
		}
	}
	return doubts
}

func doubtsIn(namespace string, doubts []doubt) (texts []string) {
	for _, d := range doubts {
		if namespace == "" || d.namespace == "" || d.namespace == namespace {
			texts = append(texts, d.text)
		}
	}
	return texts
}

// warn adds Warning headers. Their number and size are bounded, since a thousand feeds can fail at once.
func warn(w http.ResponseWriter, texts ...string) {
	const most, longest = 8, 400
	if len(texts) > most {
		texts = append(slices.Clip(texts[:most]), fmt.Sprintf("and %d more such warnings", len(texts)-most))
	}
	for _, text := range texts {
		text = strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) {
				return ' '
			}
			return r
		}, fmt.Sprintf("kubewake: %.*s", longest, text))
		header, _ := utilnet.NewWarningHeader(299, "", text) // It refuses only what is not printable.
		w.Header().Add("Warning", header)
	}
}
