package inspect

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	tokens := []string{
		"certificates_acme_io", "certificates_cert-manager_io", "deployments_apps", "events", "events_events_k8s_io",
		"failed-pods", "ingresses_networking_k8s_io", "networkpolicies_networking_k8s_io", "pods", "pods_metrics_k8s_io", "svc", "services",
	}
	for typed, want := range map[string]string{
		"failed-pods": "failed-pods", "svc": "svc", "service": "services",
		"pods": "pods", "po": "pods", "Pod": "pods", "v1/pods": "pods", "pods.v1": "pods", "pods.metrics": "pods_metrics_k8s_io",
		"deployments.apps": "deployments_apps", "deployments_apps": "deployments_apps", "deployments": "deployments_apps",
		"deploy": "deployments_apps", "Deployment": "deployments_apps", "deployments.v1.apps": "deployments_apps",
		"apps/v1/deployments": "deployments_apps", "deploy.apps": "deployments_apps",
		"ingress": "ingresses_networking_k8s_io", "NetworkPolicy": "networkpolicies_networking_k8s_io",
		"ev": "events", "events.events.k8s.io": "events_events_k8s_io",
		"certificate": "certificates_acme_io certificates_cert-manager_io", "certificates.cert-manager": "certificates_cert-manager_io",
		"deployments.batch": "", "p": "", "*": "", ">": "", ".": "",
	} {
		if got := strings.Join(match(typed, tokens), " "); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}
