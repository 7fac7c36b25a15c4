package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

// How long an answer of the API server is used, before it is asked again.
const (
	factLife = 10 * time.Minute
	// A refusal lasts longer, to keep out of audit logs.
	refusalLife = time.Hour
	failureLife = 30 * time.Second

	factTimeout = 10 * time.Second
	versionPath = "/version"
)

// facts is what descriptions take from the API server besides discovery: its version, and parts
// of CRDs. The bridge runs as well without them, so no failure here is more than a debug line.
type facts struct {
	client rest.Interface
	log    *slog.Logger
	// byPath has the last answer for each URL path, which a failure leaves as it is.
	byPath map[string]fact
}

// fact has the fields of both kinds of answer.
type fact struct {
	GitVersion string `json:"gitVersion"`
	Spec       struct {
		Versions []struct {
			Name             string         `json:"name"`
			Columns          []event.Column `json:"additionalPrinterColumns"`
			SelectableFields []struct {
				JSONPath string `json:"jsonPath"`
			} `json:"selectableFields"`
		} `json:"versions"`
	} `json:"spec"`

	expires time.Time
}

func newFacts(config *rest.Config, log *slog.Logger) (*facts, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the client for descriptions: %w", err)
	}
	return &facts{client: client, log: log, byPath: map[string]fact{}}, nil
}

// crdPath returns where a resource's CRD would be, or "" if it can have none. A CRD's group has a dot.
func crdPath(d event.Description) string {
	resource := schema.GroupResource{Group: d.Group, Resource: d.Resource}
	if !strings.Contains(d.Group, ".") || catalog.BuiltIn().Serves(resource) {
		return ""
	}
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + resource.String()
}

// complete returns a description with the facts, and first asks for those that have expired.
func (f *facts) complete(ctx context.Context, d event.Description) event.Description {
	d.ServerVersion = f.get(ctx, versionPath).GitVersion
	path := crdPath(d)
	if path == "" {
		return d
	}
	for _, version := range f.get(ctx, path).Spec.Versions {
		if version.Name != d.Version {
			continue
		}
		d.Columns = version.Columns
		for _, field := range version.SelectableFields {
			d.SelectableFields = append(d.SelectableFields, field.JSONPath)
		}
	}
	return d
}

func (f *facts) get(ctx context.Context, path string) fact {
	known := f.byPath[path]
	if time.Now().Before(known.expires) {
		return known
	}
	ctx, cancel := context.WithTimeout(ctx, factTimeout)
	defer cancel()
	var answer fact
	body, err := f.client.Get().AbsPath(path).MaxRetries(0).Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	life := factLife
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		life = refusalLife
	case err != nil:
		answer, life = known, failureLife
	}
	if err != nil {
		f.log.Debug("descriptions go without an answer of the API server", "path", path, "error", err)
	}
	answer.expires = time.Now().Add(life)
	f.byPath[path] = answer
	return answer
}

// forgetAllBut drops what the descriptions do not need, so that a CRD that comes back is read afresh.
func (f *facts) forgetAllBut(descriptions map[string]event.Description) {
	needed := map[string]bool{versionPath: true}
	for _, d := range descriptions {
		needed[crdPath(d)] = true
	}
	maps.DeleteFunc(f.byPath, func(path string, _ fact) bool { return !needed[path] })
}
