package wire

import (
	"maps"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

// HeaderText returns the headers that readers need, as lines of "Name: value".
func HeaderText(h nats.Header) string {
	var text strings.Builder
	for _, name := range []string{event.HeaderType, headerEpoch, HeaderFormat, event.HeaderCount, event.HeaderDigest, headerFeed, headerObject, HeaderRemoved} {
		if value := h.Get(name); value != "" {
			text.WriteString(name + ": " + value + "\n")
		}
	}
	return text.String()
}

// ParseHeaderText reads [HeaderText].
func ParseHeaderText(text string) nats.Header {
	h, values := make(nats.Header, 8), make([]string, 0, 8)
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		values = append(values, value)
		h[name] = values[len(values)-1 : len(values) : len(values)]
	}
	return h
}

// Redacted returns an object event's header without what was computed from its content, and with a suffix to its config.
func Redacted(h nats.Header, configSuffix string) nats.Header {
	h = maps.Clone(h)
	scope, _ := Scope(h.Get(headerFeed))
	state, _ := ParseFeed(h.Get(headerFeed))
	state.Config += configSuffix
	h.Set(headerFeed, state.Header(scope))
	if entry, err := ParseEntry(h.Get(headerObject)); err == nil {
		h.Set(headerObject, (&IndexEntry{UID: entry.UID, Version: entry.Version}).Header())
	}
	return h
}
