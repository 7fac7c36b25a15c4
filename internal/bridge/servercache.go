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

// The TTLs of the cached answers.
const (
	answerTTL = 10 * time.Minute
	// A refusal is cached longer, so that retries do not fill audit logs.
	refusalTTL = time.Hour
	failureTTL = 30 * time.Second

	answerTimeout = 10 * time.Second
	versionPath   = "/version"
)

// serverCache caches what descriptions take from the API server besides discovery: its version, and parts
// of CRDs. The bridge runs as well without them, so no failure here is more than a debug line.
type serverCache struct {
	client rest.Interface
	log    *slog.Logger
	// byPath has the last answer for each URL path, which a failure leaves as it is.
	byPath map[string]cachedAnswer
}

// cachedAnswer is one cached answer. It has the fields of both kinds.
type cachedAnswer struct {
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

func newServerCache(config *rest.Config, log *slog.Logger) (*serverCache, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the client for descriptions: %w", err)
	}
	return &serverCache{client: client, log: log, byPath: map[string]cachedAnswer{}}, nil
}

// crdPath returns where a resource's CRD would be, or "" if it can have none. A CRD's group has a dot.
func crdPath(d event.Description) string {
	resource := schema.GroupResource{Group: d.Group, Resource: d.Resource}
	if !strings.Contains(d.Group, ".") || catalog.BuiltIn().Serves(resource) {
		return ""
	}
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + resource.String()
}

// complete returns a description with the server's version and the CRD's parts. It refreshes expired cache entries first.
func (f *serverCache) complete(ctx context.Context, d event.Description) event.Description {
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

func (f *serverCache) get(ctx context.Context, path string) cachedAnswer {
	known := f.byPath[path]
	if time.Now().Before(known.expires) {
		return known
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var answer cachedAnswer
	body, err := f.client.Get().AbsPath(path).MaxRetries(0).Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	ttl := answerTTL
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		ttl = refusalTTL
	case err != nil:
		answer, ttl = known, failureTTL
	}
	if err != nil {
		f.log.Debug("descriptions go without an answer of the API server", "path", path, "error", err)
	}
	answer.expires = time.Now().Add(ttl)
	f.byPath[path] = answer
	return answer
}

// forgetAllBut drops what the descriptions do not need, so that a CRD that comes back is read afresh.
func (f *serverCache) forgetAllBut(descriptions map[string]event.Description) {
	needed := map[string]bool{versionPath: true}
	for _, d := range descriptions {
		needed[crdPath(d)] = true
	}
	maps.DeleteFunc(f.byPath, func(path string, _ cachedAnswer) bool { return !needed[path] })
}
