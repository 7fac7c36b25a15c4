package catalog

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func entry(group, version, kind string, short ...string) Entry {
	singular := strings.ToLower(kind)
	gvr := schema.GroupVersionResource{Group: group, Version: version, Resource: singular + "s"}
	return Entry{Resource: Resource{GVR: gvr, Kind: kind}, Singular: singular, ShortNames: short, Watchable: true}
}

var sample = &Catalog{Entries: []Entry{
	entry("", "v1", "Pod", "po"), entry("", "v1", "Event", "ev"),
	entry("events.k8s.io", "v1", "Event", "ev"),
	entry("apps", "v1", "Deployment", "deploy"),
	entry("a.example.com", "v2", "Widget"), entry("a.example.com", "v1", "Widget"), entry("a.example.com", "v1", "Old", "gadget"),
	entry("b.example.com", "v1", "Widget"), entry("b.example.com", "v1", "Gadget"), entry("b.example.com", "v1", "Po"),
	entry("example.com", "v1", "Top"), entry("badexample.com", "v1", "Other"),
}}

func TestLookup(t *testing.T) {
	for want, names := range map[string]string{
		"apps/v1 deployments":      "deploy Deployment deployment DEPLOYMENTS deployments.apps deploy.apps Deployment.v1.apps apps/v1/deployments apps/deployments",
		"v1 pods":                  "pods po pods. pods.v1 v1/pods core/v1/pods",
		"v1 events":                "events ev",
		"events.k8s.io/v1 events":  "events.events.k8s.io events.events",
		"a.example.com/v2 widgets": "widgets.a.example.com",
		"a.example.com/v1 widgets": "widgets.v1.a.example.com a.example.com/v1/widgets",
		"a.example.com/v1 olds":    "olds",
		"b.example.com/v1 gadgets": "gadget",
	} {
		for name := range strings.FieldsSeq(names) {
			e, err := sample.Lookup(ParseName(name), schema.GroupResource{})
			if got := e.APIVersion() + " " + e.GVR.Resource; err != nil || got != want {
				t.Errorf("%s: got %s, %v; want %s", name, got, err, want)
			}
		}
	}
}

func TestLookupErrors(t *testing.T) {
	const unknown = "the API server has no such resource"
	for name, want := range map[string]string{
		"widgets":                  "the name is ambiguous; write one of widgets.a.example.com, widgets.b.example.com",
		"deploymnets":              unknown + " (did you mean deployments.apps?)",
		"deployments.extensions":   unknown + " (did you mean deployments.apps?)",
		"widgets.v3.a.example.com": unknown + " (did you mean widgets.a.example.com or widgets.b.example.com?)",
		"certificates":             unknown,
		"":                         unknown,
	} {
		_, err := sample.Lookup(ParseName(name), schema.GroupResource{})
		if err == nil || err.Error() != want || errors.Is(err, ErrUnknown) != strings.HasPrefix(want, unknown) {
			t.Errorf("%q: got %v, want %s", name, err, want)
		}
	}
}

func TestWildcardsCoverAGroupAndThoseBelow(t *testing.T) {
	for name, want := range map[string]string{
		"*.apps":        "deployments",
		"*.core":        "pods events",
		"*.example.com": "widgets olds widgets gadgets pos tops",
		"*.example":     "",
	} {
		var got []string
		for _, e := range sample.Matching(ParseName(name)) {
			got = append(got, e.GVR.Resource)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", name, got, want)
		}
	}
}
