package rbac

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/testenv"
)

func needsOf(t *testing.T, text string) (Needs, error) {
	t.Helper()
	cfg, err := config.Load(config.Input{Path: testenv.WriteFile(t, "config.yaml", text), PathGiven: true, NeedSources: true})
	testenv.Must(t, err)
	return For(cfg, catalog.BuiltIn(), "own")
}

func TestRights(t *testing.T) {
	const identity = "get namespaces kube-system cluster-wide"
	const crds = "get customresourcedefinitions.apiextensions.k8s.io "
	for _, c := range []struct {
		source string
		// want leaves out watch, which goes with each list.
		want []string
		note string
	}{
		{"{resource: deploy}", []string{"list deployments.apps cluster-wide", identity}, ""},
		{"{resource: events}", []string{"list events cluster-wide", identity}, ""},
		{"{resource: po, namespaces: [a, b]}", []string{"list pods in namespace a", "list pods in namespace b"}, "kube-system"},
		{"{resource: po, namespaceSelector: {}}", []string{"list pods cluster-wide", "list namespaces cluster-wide", identity}, ""},
		{"{resource: Secret, excludeNamespaces: [a]}", []string{"list secrets cluster-wide", identity}, "their values"},
		{"{resource: widgets.v1beta1.example.com}", []string{"list widgets.example.com cluster-wide", identity, crds + "widgets.example.com cluster-wide"}, "as written"},
		{"{resource: example.com/v1/widgets}", []string{"list widgets.example.com cluster-wide", identity, crds + "widgets.example.com cluster-wide"}, "as written"},
		{`{resource: "*.apps"}`, []string{"list *.apps cluster-wide", identity}, "groups under apps"},
		{`{resource: "*.authorization.k8s.io"}`, []string{"list *.authorization.k8s.io cluster-wide", "list *.rbac.authorization.k8s.io cluster-wide", identity, crds + "cluster-wide"}, "groups under"},
		{`{resource: "*"}`, []string{"list *.* cluster-wide", identity, crds + "cluster-wide"}, "COVERS SECRETS"},
	} {
		needs, err := needsOf(t, "sources: ["+c.source+"]")
		testenv.Must(t, err)
		var got []string
		for _, right := range needs.Rights {
			if right.Verb != "watch" {
				got = append(got, right.String())
			}
		}
		if diff := cmp.Diff(c.want, slices.Compact(got)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.source, diff)
		}
		if notes := strings.Join(needs.Notes, "\n"); !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: the notes are %q, want %q", c.source, notes, c.note)
		}
	}
}

func TestCoreWildcardGrantsNoSecrets(t *testing.T) {
	needs, err := needsOf(t, `sources: [{resource: "*.core", excludeResources: [cm], namespaces: [a]}]`)
	testenv.Must(t, err)
	for resource, want := range map[string]bool{"pods": true, "services": true, "*": false, "secrets": false, "configmaps": false, "nodes": false} {
		if got := slices.ContainsFunc(needs.Rights, func(r Right) bool { return r.Resource == resource }); got != want {
			t.Errorf("%s granted: %t, want %t", resource, got, want)
		}
	}
}

func TestSourcesThatMakeNoRuleAreNamedTogether(t *testing.T) {
	_, err := needsOf(t, "sources: [{resource: podz}, {resource: pods}, {resource: nodes, namespaces: [a]}]")
	if _, ok := errors.AsType[*config.Error](err); !ok {
		t.Fatalf("got %v, want a config error", err)
	}
	for _, want := range []string{"sources[0]", "did you mean pods", "sources[2]", "cluster-scoped"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}
}

func TestParseAccount(t *testing.T) {
	for text, want := range map[string]string{
		"a:b.c": "{a b.c} true", "system:serviceaccount:a:b": "{a b} true",
		"a": "{ } false", ":b": "{ } false", "a/b": "{ } false", "a:b:c": "{ } false", "a:b\nkind: x": "{ } false",
	} {
		account, err := ParseAccount(text)
		if got := fmt.Sprint(account, err == nil); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
