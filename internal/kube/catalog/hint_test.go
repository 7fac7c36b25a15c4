package catalog

import (
	"slices"
	"testing"
)

func TestHint(t *testing.T) {
	managed := entry("c.example.com", "v1", "Bucket")
	managed.Categories = []string{"managed"}
	known := &Catalog{Entries: append(slices.Clone(sample.Entries), managed)}
	for name, want := range map[string]string{
		"managed":                 "it is one of kubectl's categories; name its resources, such as buckets.c.example.com",
		"a.example.com":           `did you mean "*.a.example.com"?`,
		"example.com":             `did you mean "*.example.com"?`,
		"apps":                    `did you mean "*.apps"?`,
		"*.badexample":            `did you mean "*.badexample.com"?`,
		"*.badexampel.com":        `did you mean "*.badexample.com"?`,
		"c.example.com.v1.Bucket": "did you mean buckets.c.example.com?",
		"buckets/status":          "did you mean buckets.c.example.com?",
		"certificates.later.io":   "",
		"*.later.io":              "",
	} {
		if got := known.Hint(ParseName(name)); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
