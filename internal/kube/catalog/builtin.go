package catalog

import (
	_ "embed"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// builtIn has a line for each resource: group/version, plural, kind, scope, short names.
// `go test ./internal/kube/catalog -update` writes it from a real API server.
//
//go:embed builtin.txt
var builtIn string

// BuiltIn returns the watchable resources that an API server has by itself, for use with no cluster.
var BuiltIn = sync.OnceValue(func() *Catalog {
	known := &Catalog{}
	for line := range strings.Lines(builtIn) {
		fields := strings.Fields(line)
		version, _ := schema.ParseGroupVersion(fields[0])
		known.Entries = append(known.Entries, Entry{
			Resource: Resource{GVR: version.WithResource(fields[1]), Kind: fields[2], Namespaced: fields[3] == "namespaced"},
			Singular: strings.ToLower(fields[2]), ShortNames: fields[4:], Watchable: true,
		})
	}
	return known
})
