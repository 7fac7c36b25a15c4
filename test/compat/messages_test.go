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

const messageSchema = "docs/schemas/message.schema.json"

func TestTodaysMessagesPassTheReleasedSchema(t *testing.T) {
	t.Parallel()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(filepath.Join(released.tree, messageSchema))
	testenv.Must(t, err)

	s := newSite(t)
	s.addSource("resource: configmaps, name: chosen, labelSelector: in=yes, previous: true, changes: true")
	lasting := s.config
	s.addSource("resource: configmaps, name: closing")
	s.addSource("resource: later.example.com")
	s.put(t, "a", 1, "in=yes")
	bridge := s.startFirstBridge(t, today, 3)
	s.put(t, "a", 2, "in=yes")
	s.put(t, "a", 2)
	s.put(t, "large", largeSize)
	kube.DeleteConfigMap(t, s.namespace, "large")
	s.stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	s.run(t, today, asAdmin, "resync")
	bridge.WriteConfig(t, strings.Replace(lasting, "in=yes", "in=no", 1))
	s.stream.Wait(t, 0, testenv.InState(event.StateClosed))
	stop(t, bridge.Process)

	sent := facts{}
	for _, m := range s.stream.Messages(t) {
		sent[string(m.Type)] = true
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(m.Body))
		testenv.Must(t, err)
		if err := schema.Validate(value); err != nil {
			t.Errorf("%s: %v", m, err)
		}
	}
	if err := missing(factsOf(matches(`"(io\.kubewake\.[\w.]+)"`, released.read(t, messageSchema))), sent); err != nil {
		t.Errorf("the types that the bridge sent: %v", err)
	}
}

// No run shows every reason, mode and state, so this looks at what today's schema admits.
func TestEnumsHaveNoNewValue(t *testing.T) {
	t.Parallel()
	enums := func(v version) facts {
		f := facts{}
		walk("", gjson.Parse(v.read(t, messageSchema)), func(path string, value gjson.Result) {
			for _, name := range []string{"reason", "mode", "state"} {
				if strings.HasSuffix(path, "."+name+".enum[]") {
					f[name+" "+value.Str] = true
				}
			}
		})
		return f
	}
	if err := missing(enums(today), enums(released)); err != nil {
		t.Errorf("in the released schema, whose enums are closed: %v", err)
	}
}
