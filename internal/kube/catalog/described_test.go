package catalog

import (
	"errors"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
)

func TestResolveDescribed(t *testing.T) {
	sources := []string{"certificates.cert-manager.io", "mice.zoo.io", "mice.lab.io", "web", "db", "routes", "pods"}
	described := map[string]event.Description{
		"certificates.cert-manager.io": {Group: "cert-manager.io", Version: "v1", Resource: "certificates", Kind: "Certificate", ShortNames: []string{"cert", "po"}},
		"mice.zoo.io":                  {Group: "zoo.io", Version: "v1", Resource: "mice", Singular: "mouse", Kind: "Mouse"},
		"mice.lab.io":                  {Group: "lab.io", Version: "v1", Resource: "mice", Singular: "mouse", Kind: "LabMouse"},
		"web":                          {Version: "v1", Resource: "services", Kind: "Service", ShortNames: []string{"svc"}},
		"db":                           {Version: "v1", Resource: "services", Kind: "Service", ShortNames: []string{"svc"}},
		"routes":                       {Group: "gw.io", Version: "v1", Resource: "httproutes", Kind: "HTTPRoute"},
		"gone":                         {Version: "v1", Resource: "nodes", Kind: "Node"},
	}
	for typed, want := range map[string]string{
		"cert": sources[0], "cert.cert-manager.io": sources[0], "LabMouse": "mice.lab.io", "mouse.zoo.io": "mice.zoo.io",
		"httproute": "routes", "po": "pods", "web": "web",
	} {
		if got, err := Resolve(typed, sources, described); got != want || err != nil {
			t.Errorf("%s is %q, want %q: %v", typed, got, want, err)
		}
	}
	for typed, want := range map[string]string{"mouse": "mice.lab.io, mice.zoo.io", "svc": "db, web", "node": "no source", "*": "no source"} {
		if _, err := Resolve(typed, sources, described); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", typed, err, want)
		}
	}
	if _, err := Resolve("cert", sources, nil); !errors.Is(err, ErrNoSource) {
		t.Errorf("with no descriptions: %v", err)
	}
}
