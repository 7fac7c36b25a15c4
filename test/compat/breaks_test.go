package compat

import (
	"slices"
	"strings"
	"testing"
)

// breaks lists what the release has and today's tree deliberately lacks. Empty it at each release.
var breaks = []struct {
	// step is a phrase from the upgrade step, which CHANGELOG.md must have under "To upgrade".
	step string
	// check and facts are exactly what the failing test prints.
	check string
	facts []string
}{
	{"--incomplete", "output", []string{
		"recovered: export configmaps --at OUTAGE: kind: ConfigMap",
		"recovered: export configmaps --at OUTAGE: name: extra",
		"recovered: export configmaps --at OUTAGE: name: stale",
		"recovered: export configmaps --at OUTAGE: text: x",
	}},
	{"maxBytes", "config.schema.json", []string{".nats.stream.maxBytes default 0"}},
	{"maxBytes", "validate --print for the embedded server", []string{".nats.stream.maxBytes = 0"}},
}

// deliberate reports whether a lost fact is one of breaks. It fails the test if users are not told how to upgrade.
func deliberate(t *testing.T, check, fact string) bool {
	t.Helper()
	for _, b := range breaks {
		if b.check != check || !slices.Contains(b.facts, fact) {
			continue
		}
		steps := matches(`(?s)\n### To upgrade\n(.*?)(?:\n#{2,3} |$)`, today.read(t, "CHANGELOG.md"))
		if len(steps) == 0 || !strings.Contains(steps[0], b.step) {
			t.Errorf("%s: %s is gone, and CHANGELOG.md has no upgrade step with %q", check, fact, b.step)
		}
		return true
	}
	return false
}
