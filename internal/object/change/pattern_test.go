package change

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/keypath"
)

var subjects = []keypath.Subject{{BuiltIn: "pods", Names: []string{"pod"}}, {BuiltIn: "configmaps"}}

func TestPatternMatches(t *testing.T) {
	const (
		web1, web2 = `{"name":"web","image":"1"}`, `{"name":"web","image":"2"}`
		log        = `{"name":"log","image":"1"}`
	)
	spec := func(items ...string) string { return `{"spec":{"containers":[` + strings.Join(items, ",") + `]}}` }
	for _, c := range []struct {
		before, after string
		yes, no       []string
	}{
		{
			spec(web1, log), spec(web2, log),
			[]string{"spec", ".spec.containers", "$.spec.containers[*]", " spec.containers[*].image ", "spec.containers[web].image", "spec.*.*.image", `["spec"]['containers']`},
			[]string{"status", "spe", "spec.containers[log]", "spec.containers[*].name", "spec.containers[*].image.tag"},
		},
		{
			spec(web1, log), spec(web2, log),
			[]string{
				"object.spec.containers", "spec.containers.image", "spec.containers.web.image", "{.spec.containers[*].image}", "spec.containers[].image",
				"/spec/containers/*/image", "pod.spec.containers[web]", "{.spec.containers[web].image}",
			},
			[]string{"spec.containers.name", "spec.containers.log", "spec.image", "spec.containers[image]"},
		},
		{spec(web1, log), spec(log, web2), []string{"spec.containers.image"}, []string{"spec.containers.name"}},
		{spec(`{"name":"1","image":"1"}`), spec(`{"name":"1","image":"2"}`), []string{"spec.containers.image", `spec.containers["1"]`}, nil},
		{`{"data":{"app.conf":"1"}}`, `{"data":{"app.conf":"2"}}`, []string{"data.app.conf", "object.data.app.conf", `data.app\.conf`}, []string{"data.app"}},
		{`{}`, `{"metadata":{"labels":{"a.io/b":"c"}}}`, []string{"metadata.labels.a.io/b", "/metadata/labels/a.io~1b"}, []string{"metadata.labels.a.io"}},
		{spec(web1, log), spec(log, web1), []string{"spec.containers"}, []string{"spec.containers[*]", "spec.containers[*].image"}},
		{spec(web1, log), spec(log, web2), []string{"spec.containers[*].image", "spec.containers[web]"}, []string{"spec.containers[log].image"}},
		{spec(web1), spec(log, web1), []string{"spec.containers[*].image"}, []string{"spec.containers[web]"}},
		{spec(web1, log), spec(web1), []string{"spec.containers[log].image"}, []string{"spec.containers[web]"}},
		{`{}`, spec(web1), []string{"spec.containers[web].image"}, []string{"spec.containers[*].env"}},
		{spec(web1), `{"spec":null}`, []string{"spec.containers[web].image"}, []string{"spec.volumes"}},
		{`{"args":["a"]}`, `{"args":["b"]}`, []string{"args[*]"}, []string{`args[""]`}},
		{`{}`, `{"metadata":{"labels":{"a.io/b":"c"}}}`, []string{`metadata.labels["a.io/b"]`, "metadata.labels[a.io/b]", "metadata.labels.*"}, []string{"metadata.labels.a"}},
	} {
		changes := Between([]byte(c.before), []byte(c.after))
		for want, texts := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range texts {
				if p, err := ParsePattern(text, subjects); err != nil || p.Matches(changes) != want {
					t.Errorf("%s on %q: want %v, with error %v", text, lines(changes), want, err)
				}
			}
		}
	}
}

func TestAPatternMatchesInsideAValueThatWasCut(t *testing.T) {
	changes := []event.Change{{Path: "spec.containers", To: []byte(`"[{…"`), Cut: true}}
	for text, want := range map[string]bool{"spec.containers[*].image": true, "spec.volumes[*]": false} {
		if p, err := ParsePattern(text, subjects); err != nil || p.Matches(changes) != want {
			t.Errorf("%s: want %v, with error %v", text, want, err)
		}
	}
}

func TestABadPatternGetsItsFix(t *testing.T) {
	for text, fix := range map[string]string{
		"":                                  "a key is missing",
		"spec..a":                           "a key is missing",
		"spec.containers[0].image":          "write spec.containers[*].image",
		"spec.containers.0.image":           "write spec.containers[*].image",
		"spec.containers[-1]":               "as in containers[web]",
		"spec.containers[name=web]":         "write spec.containers[*]",
		`spec.containers[?(@.name=="web")]`: "write spec.containers[*]",
		"spec.containers[":                  "must start [*]",
		"spec.containers[*]image":           `put "."`,
		"labels.app":                        "write metadata.labels.app",
		"metadata.labels[app*]":             "no patterns",
		"metadata.generation":               "never a change",
		"object.metadata.name":              "never a change",
	} {
		if _, err := ParsePattern(text, subjects); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q: got %v, want %q", text, err, fix)
		}
	}
}
