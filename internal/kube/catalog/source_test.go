package catalog

import (
	"errors"
	"strings"
	"testing"
)

var streamSources = []string{
	"certificates.acme.io", "certificates.cert-manager.io", "deployments.apps", "events", "events.events.k8s.io",
	"failed-pods", "ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io", "pods", "pods.metrics.k8s.io", "svc", "services",
}

func TestResolveSource(t *testing.T) {
	for want, names := range map[string]string{
		"failed-pods":                       "failed-pods",
		"svc":                               "svc",
		"services":                          "service Service",
		"pods":                              "pods po Pod v1/pods pods.v1 core/v1/pods",
		"pods.metrics.k8s.io":               "pods.metrics metrics.k8s.io/v1beta1/pods",
		"deployments.apps":                  "deployments.apps deployments_apps deployments deploy Deployment deployment.apps deployments.v1.apps apps/v1/deployments deploy.apps",
		"ingresses.networking.k8s.io":       "ingress ing",
		"networkpolicies.networking.k8s.io": "NetworkPolicy netpol",
		"events":                            "ev",
		"events.events.k8s.io":              "events.events.k8s.io",
		"certificates.cert-manager.io":      "certificates.cert-manager Certificate.v1alpha2.cert-manager.io",
	} {
		for name := range strings.FieldsSeq(names) {
			if got, err := Resolve(name, streamSources, nil); got != want || err != nil {
				t.Errorf("%s: got %q, %v; want %s", name, got, err, want)
			}
		}
	}
}

func TestResolveSourceErrors(t *testing.T) {
	for _, name := range []string{"deployments.batch", "p", "*", "*.apps", ">", ".", ""} {
		if got, err := Resolve(name, streamSources, nil); !errors.Is(err, ErrNoSource) {
			t.Errorf("%q: got %q, %v; want no source", name, got, err)
		}
	}
	for _, c := range []struct {
		name    string
		sources []string
		want    string
	}{
		{"certificate", streamSources, `"certificate" can mean several sources: the name is ambiguous; write one of certificates.acme.io, certificates.cert-manager.io`},
		{"podz", streamSources, `no source "podz"; the nearest of its 12 are pods, pods.metrics.k8s.io, svc`},
		{"podz", streamSources[2:4], `no source "podz"; it has deployments.apps, events`},
		{"podz", nil, `no source "podz", and no other yet`},
	} {
		if _, err := Resolve(c.name, c.sources, nil); err == nil || err.Error() != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
