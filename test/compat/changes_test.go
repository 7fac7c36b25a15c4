package compat

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTheReleaseIgnoresChangesAndDescriptions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addSource("resource: configmaps, name: explained, changes: true")
	s.put(t, "a", 1)
	s.startFirstBridge(t, today, 2)
	s.put(t, "a", 2)
	explained := s.stream.Wait(t, 0, testenv.From("explained"), testenv.Is(event.TypeModified))
	described := s.stream.Wait(t, 0, testenv.From("explained"), testenv.Is(event.TypeDescription))

	for _, v := range []version{released, today} {
		schema, err := jsonschema.NewCompiler().Compile(filepath.Join(v.tree, messageSchema))
		testenv.Must(t, err)
		validate := func(body []byte) error {
			value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
			testenv.Must(t, err)
			return schema.Validate(value)
		}
		// Only today's schema looks at the new fields, so only it misses one.
		for field, m := range map[string]testenv.Message{`"path":`: explained, `"fingerprint":`: described} {
			broken := validate(bytes.ReplaceAll(m.Body, []byte(field), []byte(`"other":`)))
			if err := validate(m.Body); err != nil || (broken == nil) != (v.tree == released.tree) {
				t.Errorf("%s by the schema in %s: %v, and without %s: %v", m, v.tree, err, field, broken)
			}
		}
	}

	s.config = strings.Replace(s.config, ", changes: true", "", 1) // a key that the release refuses
	// A description lies in the scope _all, which these sources have no feed for.
	status := s.run(t, released, asReader, "status", "--check", "-o", "json")
	if got, want := gjson.Get(status, "feeds.#.namespace|@ugly").Raw, `["`+s.namespace+`","`+s.namespace+`"]`; got != want {
		t.Errorf("status lists the feeds %s", gjson.Get(status, "feeds").Raw)
	}
	lines := s.run(t, released, asReader, "tail", "explained", "--since", "1h", "--no-follow")
	if !strings.Contains(lines, "data.text") || strings.Contains(lines, "description") || strings.Contains(lines, "skipped") {
		t.Errorf("tail prints:\n%s", lines)
	}
}
