package plan

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/internal/config"
)

func TestWarnings(t *testing.T) {
	all, failed := source{Resource: "*"}, source{Resource: "pods", Name: "failed", Filter: "has(object.x)"}
	excluding := func(resource string, names ...string) source {
		return source{Resource: resource, ExcludeResources: names}
	}
	for _, c := range []struct {
		sources []source
		want    string
	}{
		{[]source{all, failed}, "sources[1].resource: this source takes pods away from the wildcard \"*\" of sources[0]; to have both, add a source `resource: pods`"},
		{[]source{all, {Resource: "pods", LabelSelector: "a=b"}}, "give this source a `name`"},
		{[]source{all, failed, {Resource: "pods"}}, ""},
		{[]source{all, {Resource: "pods", Drop: []string{"status"}}}, ""},
		{[]source{excluding("*", "pods"), failed}, ""},
		{[]source{all, {Resource: "secrets", Name: "mine"}}, ""},
		{[]source{all, {Resource: "*.apps"}}, "put this one before it"},
		{[]source{{Resource: "*.apps"}, all}, ""},
		{[]source{{Resource: "*.coordination.k8s.io"}}, "gets no resource"},

		{[]source{excluding("*", "x.io")}, `did you mean "*.x.io"?`},
		{[]source{excluding("*", "apps")}, `did you mean "*.apps"?`},
		{[]source{excluding("*", "*.aps")}, `did you mean "*.apps"?`},
		{[]source{excluding("*", "nods")}, "did you mean nodes or pods?"},
		{[]source{excluding("*", "deployments.v2.apps")}, "did you mean deployments.apps?"},
		{[]source{excluding("*.x.io", "pods")}, "does not cover pods"},
		{[]source{excluding("*", "secrets", "events", "*.x.io")}, ""},

		{[]source{{Resource: "pods", NamespaceSelector: new("a")}}, "`namespaces: [a]`"},
		{[]source{{Resource: "pods", NamespaceSelector: new("name notin (a,b)")}}, "`excludeNamespaces: [a, b]`"},
		{[]source{{Resource: "pods", NamespaceSelector: new("team=a,later")}}, ""},
		{[]source{{Resource: "pods", Namespaces: []string{"all"}}}, "remove the key for all namespaces"},

		{[]source{{Resource: "pods", Drop: []string{"metadata.uid"}}}, "metadata.uid is not dropped"},
		{[]source{{Resource: "pods", Drop: []string{`metadata.labels["a b"]`}}}, "allows no such key"},
		{[]source{{Resource: "pods", MetadataOnly: true, Keep: []string{"metadata.labels", "spec"}}}, "spec is never there"},
		{[]source{{Resource: "secrets", Keep: []string{"metadata.annotations.mine"}}}, "add it to secretAnnotations"},
		{[]source{{Resource: "secrets", Keep: []string{"metadata.annotations.mine"}, SecretAnnotations: []string{"mine"}}}, ""},
		{[]source{{Resource: "secrets", Filter: `object.data.a == "b"`}}, "always empty"},
		{[]source{{Resource: "secrets", Filter: `has(object.data.a) || object.data.exists(k, k == "b")`}}, ""},
	} {
		plan, err := resolve(t, c.sources...)
		if got := strings.Join(plan.Warnings, "\n"); err != nil || len(plan.Warnings) != min(1, len(c.want)) || !strings.Contains(got, c.want) {
			t.Errorf("%+v:\n got %q, %v\nwant %q", c.sources, got, err, c.want)
		}
	}
}

func TestOnlySecretsWithHiddenValuesHaveANewFingerprint(t *testing.T) {
	const released = "fee308c23496280d"
	plain := feedOf(t, source{Resource: "secrets"}).Fingerprint
	if listed := feedOf(t, source{Resource: "secrets", SecretAnnotations: []string{"a"}}).Fingerprint; plain == released || listed == plain {
		t.Errorf("the fingerprint is %s, and %s with secretAnnotations", plain, listed)
	}
	if _, err := resolve(t, source{Resource: "pods", SecretAnnotations: []string{"a"}}); !strings.Contains(fmt.Sprint(err), "only for Secrets") {
		t.Errorf("secretAnnotations on pods: %v", err)
	}
}

func TestCheckNeedsNoCluster(t *testing.T) {
	four := []string{"a", "b", "c", "d"}
	for want, sources := range map[string][]source{
		"they need 8":            {{Resource: "pods", Namespaces: four}, {Resource: "svc", Namespaces: four}},
		"they need 9":            {{Resource: "pods", Namespaces: four}, {Resource: "widgets.x.io", Namespaces: four}, {Resource: "gadgets"}},
		"they need 20":           {{Resource: "*.apps", Namespaces: four}},
		"is also called":         {{Resource: "pods"}, {Resource: "po"}},
		"nodes is cluster-scope": {{Resource: "nodes", Namespaces: four}},
		"<nil>":                  {{Resource: "ipaddresses", Namespaces: four}, {Resource: "*.batch", ExcludeResources: []string{"widgets"}}},
	} {
		if warnings, err := Check(configOf(sources...)); !strings.Contains(fmt.Sprint(err), want) || warnings != nil {
			t.Errorf("%+v: got %q, %v; want %s", sources, warnings, err, want)
		}
	}
}

// stalledSchemas is an API server that never answers for /openapi.
type stalledSchemas struct{ *server }

func (s stalledSchemas) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasPrefix(r.URL.Path, "/openapi") {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return s.server.RoundTrip(r)
}

func TestAskingTheAdviserNeverWaits(t *testing.T) {
	plan, err := resolve(t, source{Resource: "pods", Drop: []string{"x"}})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		kube := newServer().config()
		kube.Transport = stalledSchemas{newServer()}
		a, err := startSchemaChecker(t.Context(), kube)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		for range 3 {
			a.ask(&config.Config{}, outcome{sources: []entrySource{{Source: plan.Sources[0]}}})
			synctest.Wait()
		}
		a.stop()
		if waited := time.Since(start); waited > 0 || a.latest.Load() != nil {
			t.Errorf("waited %v, and has the advice %v", waited, a.latest.Load())
		}
	})
}
