package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	discovery "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// acceptAggregated asks for every group in one document. Its v2beta1 has the same fields.
	acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"
	requestTimeout = 10 * time.Second
	// groupTimeout is short, so that one dead aggregated server does not hold up the other groups.
	groupTimeout = 3 * time.Second
	maxDocument  = 64 << 20
)

// root is the last answer to /api or /apis.
// client-go's discovery client sends no ETags, and would fetch and decode every group at each poll.
type root struct {
	path, etag string
	entries    []Entry
	failed     map[schema.GroupVersion]string
}

// index has the fields of the aggregated document, and of the older lists of versions and of groups.
type index struct {
	Kind     string                        `json:"kind"`
	Items    []discovery.APIGroupDiscovery `json:"items"`
	Versions []string                      `json:"versions"`
	Groups   []metav1.APIGroup             `json:"groups"`
}

// refresh reads a root again, and reports whether it may have changed.
func (r *Reader) refresh(ctx context.Context, at *root) (bool, error) {
	answer, err := r.get(ctx, at.path, acceptAggregated, at.etag)
	if err != nil || answer.status == http.StatusNotModified {
		return false, err
	}
	var doc index
	if err := json.Unmarshal(answer.body, &doc); err != nil {
		return false, fmt.Errorf("GET %s: the answer is not a discovery document: %w", at.path, err)
	}
	next := root{path: at.path, failed: map[schema.GroupVersion]string{}}
	switch doc.Kind {
	case "APIGroupDiscoveryList":
		next.etag = answer.etag
		next.addAggregated(doc.Items)
	case "APIVersions", "APIGroupList":
		r.readEach(ctx, doc.groupVersions(), &next)
	default:
		return false, fmt.Errorf("GET %s: the answer is not a discovery document", at.path)
	}
	*at = next
	return true, nil
}

func (at *root) addAggregated(groups []discovery.APIGroupDiscovery) {
	for _, group := range groups {
		for _, version := range group.Versions {
			gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
			if version.Freshness == discovery.DiscoveryFreshnessStale {
				at.failed[gv] = "the server behind its APIService does not answer"
				continue
			}
			for _, res := range version.Resources {
				if res.ResponseKind == nil || res.ResponseKind.Kind == "" {
					continue // it has subresources only
				}
				at.entries = append(at.entries, Entry{
					Resource: Resource{gv.WithResource(res.Resource), res.ResponseKind.Kind, res.Scope == discovery.ScopeNamespace},
					Singular: res.SingularResource, ShortNames: res.ShortNames, Categories: res.Categories, Watchable: watchable(res.Verbs),
					StatusSubresource: slices.ContainsFunc(res.Subresources, func(sub discovery.APISubresourceDiscovery) bool { return sub.Subresource == "status" }),
				})
			}
		}
	}
}

func watchable(verbs []string) bool {
	return slices.Contains(verbs, "list") && slices.Contains(verbs, "watch")
}

func (doc index) groupVersions() []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, version := range doc.Versions {
		all = append(all, schema.GroupVersion{Version: version})
	}
	for _, group := range doc.Groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
			if gv.Version != "" && !slices.Contains(all, gv) {
				all = append(all, gv)
			}
		}
	}
	return all
}

// readEach serves API servers and proxies without aggregated discovery, at a request for each group version.
func (r *Reader) readEach(ctx context.Context, versions []schema.GroupVersion, into *root) {
	found := make([][]Entry, len(versions))
	var mu sync.Mutex
	var workers errgroup.Group
	workers.SetLimit(8)
	for i, gv := range versions {
		workers.Go(func() error {
			var err error
			if found[i], err = r.readVersion(ctx, into.path, gv); err != nil {
				mu.Lock()
				defer mu.Unlock()
				into.failed[gv] = "the API server does not answer for it"
				if refusal, ok := errors.AsType[*statusError](err); ok {
					into.failed[gv] = refusal.Error()
				}
			}
			return nil
		})
	}
	_ = workers.Wait() // failures are kept by group version
	into.entries = slices.Concat(found...)
}

func (r *Reader) readVersion(ctx context.Context, rootPath string, gv schema.GroupVersion) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, groupTimeout)
	defer cancel()
	answer, err := r.get(ctx, rootPath+"/"+gv.String(), "application/json", "")
	if err != nil {
		return nil, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(answer.body, &list); err != nil {
		return nil, fmt.Errorf("decoding the resources of %s: %w", gv, err)
	}
	if list.GroupVersion != gv.String() {
		return nil, fmt.Errorf("the answer is not the resources of %s", gv)
	}
	var entries []Entry
	for _, res := range list.APIResources {
		if !strings.Contains(res.Name, "/") {
			entries = append(entries, Entry{
				Resource: Resource{gv.WithResource(res.Name), res.Kind, res.Namespaced},
				Singular: res.SingularName, ShortNames: res.ShortNames, Categories: res.Categories, Watchable: watchable(res.Verbs),
				StatusSubresource: slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == res.Name+"/status" }),
			})
		}
	}
	return entries, nil
}

type response struct {
	status int
	etag   string
	body   []byte
}

type statusError struct {
	path   string
	status int
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("GET %s: %d %s", e.path, e.status, http.StatusText(e.status))
	switch e.status {
	case http.StatusUnauthorized:
		return text + "; check the credentials in the kubeconfig"
	case http.StatusForbidden:
		return text + "; the user needs the ClusterRole system:discovery"
	}
	return text
}

func (r *Reader) get(ctx context.Context, path, accept, etag string) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.server.JoinPath(path).String(), nil)
	if err != nil {
		return response{}, fmt.Errorf("GET %s: %w", path, err)
	}
	request.Header.Set("Accept", accept)
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	answer, err := r.client.Do(request)
	if err != nil {
		return response{}, err // it names the method and the URL
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxDocument))
	if err != nil {
		return response{}, fmt.Errorf("GET %s: %w", path, err)
	}
	if answer.StatusCode != http.StatusOK && (etag == "" || answer.StatusCode != http.StatusNotModified) {
		return response{}, &statusError{path, answer.StatusCode}
	}
	return response{answer.StatusCode, answer.Header.Get("ETag"), body}, nil
}
