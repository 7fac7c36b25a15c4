package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
)

type source = config.Source

func configOf(sources ...source) *config.Config { return &config.Config{MaxFeeds: 6, Sources: sources} }

func names(p Plan) string {
	var all []string
	for _, f := range p.Feeds {
		all = append(all, strings.TrimSuffix(f.Source+"/"+f.Scope, "/"+event.TokenAll))
	}
	return strings.Join(all, " ")
}

func resolve(t *testing.T, sources ...source) (Plan, error) {
	s := newServer("x.io/v1/Widget", "sub.x.io/v1/Widget")
	s.namespaces = map[string]string{"a": "red", "b": "red", "c": "blue"}
	return Resolve(t.Context(), s.config(), configOf(sources...))
}

func feedOf(t *testing.T, s source) Feed {
	t.Helper()
	plan, err := resolve(t, s)
	if err != nil || len(plan.Feeds) == 0 {
		t.Fatalf("%+v: %d feeds, %v", s, len(plan.Feeds), err)
	}
	return plan.Feeds[0]
}

func TestResolve(t *testing.T) {
	for want, sources := range map[string][]source{
		"deployments_apps nodes pods widgets_sub_x_io widgets_x_io": {{Resource: "*"}},
		"nodes pods":                {{Resource: "*", ExcludeResources: []string{"*.x.io", "Deployment", "nothing"}, ExcludeNamespaces: []string{"a"}}},
		"deployments_apps/a pods/a": {{Resource: "*", ExcludeResources: []string{"widgets"}, Namespaces: []string{"a"}}},
		"mine widgets_sub_x_io":     {{Resource: "*.x.io"}, {Resource: "widgets.x.io", Name: "mine"}},
		"widgets_sub_x_io":          {{Resource: "*.x.io"}, {Resource: "widgets.v9.x.io"}},
		"events secrets":            {{Resource: "secrets"}, {Resource: "events"}},
		"failed pods":               {{Resource: "pods"}, {Resource: "pods", Name: "failed"}},
		"pods/a pods/absent":        {{Resource: "pods", Namespaces: []string{"absent", "a", "a"}}},
		"pods/a pods/b":             {{Resource: "pods", NamespaceSelector: new("team=red")}},
		"pods/a pods/c":             {{Resource: "pods", NamespaceSelector: new(""), ExcludeNamespaces: []string{"b"}}},
	} {
		if plan, err := resolve(t, sources...); err != nil || names(plan) != want {
			t.Errorf("%+v: got %q, %v; want %q", sources, names(plan), err, want)
		}
	}
}

func TestConfigsThatDoNotFit(t *testing.T) {
	for want, sources := range map[string][]source{
		"widgets.sub.x.io, widgets.x.io":   {{Resource: "widgets"}},
		"bindings cannot be watched":       {{Resource: "bindings"}},
		"nodes is cluster-scoped":          {{Resource: "nodes", Namespaces: []string{"a"}}},
		`sources[0] is also called "pods"`: {{Resource: "pods"}, {Resource: "Pod"}},
		`sources[1] is also called "pods"`: {{Resource: "*"}, {Resource: "nodes", Name: "pods"}},
		"or namespaces (they need 12)":     {{Resource: "*", NamespaceSelector: new("")}},
		"2 problems":                       {{Resource: "widgets"}, {Resource: "bindings"}},
	} {
		_, err := resolve(t, sources...)
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want a config error with %q", sources, err, want)
		}
	}
}

func TestSelectors(t *testing.T) {
	for _, c := range []struct {
		source   source
		fields   string
		leavable bool
	}{
		{source{Resource: "pods", FieldSelector: "metadata.name=x", ExcludeNamespaces: []string{"b", "a"}}, "metadata.name=x,metadata.namespace!=a,metadata.namespace!=b", false},
		{source{Resource: "pods", NamespaceSelector: new(""), ExcludeNamespaces: []string{"b"}}, "", false},
		{source{Resource: "*.core", ExcludeResources: []string{"pods"}, ExcludeNamespaces: []string{"b"}}, "", false},
		{source{Resource: "pods", FieldSelector: "spec.nodeName!="}, "spec.nodeName!=", true},
		{source{Resource: "pods", LabelSelector: "a=b"}, "", true},
	} {
		if f := feedOf(t, c.source); f.FieldSelector != c.fields || f.Leavable != c.leavable {
			t.Errorf("%+v: field selector %q, leavable %v", c.source, f.FieldSelector, f.Leavable)
		}
	}
}

// Streams hold fingerprints. If one of these changes, an upgrade resyncs every such feed.
func TestFingerprintIsPinned(t *testing.T) {
	for want, s := range map[string]source{
		"a3a7748c5d9c43f5": {Resource: "pods"},
		"e26fed2a4bcd6b2a": {Resource: "deployments.apps"},
		"86ac1f2029354ade": {
			Resource: "secrets", LabelSelector: "a=b", FieldSelector: "type=x", ExcludeNamespaces: []string{"n"}, Filter: "1 < 2",
			Keep: []string{"z", "a"}, Drop: []string{"d"}, MetadataOnly: true, ManagedFields: true, LastApplied: true, SecretData: true, SkipUnchanged: true,
		},
	} {
		if got := feedOf(t, s).Fingerprint; got != want {
			t.Errorf("%s: got %s, want %s", s.Resource, got, want)
		}
	}
}

func TestFingerprintIgnoresWhatLeavesContentAlone(t *testing.T) {
	want := feedOf(t, source{Resource: "pods", Keep: []string{"a", "b"}}).Fingerprint
	got := feedOf(t, source{
		Resource: "v1/Pod", Keep: []string{"b", "a"}, Previous: true, Resync: config.Resync{Mode: event.ModeFull, Interval: 1},
		NamespaceSelector: new("team=red"), ExcludeNamespaces: []string{"c"},
	}).Fingerprint
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
