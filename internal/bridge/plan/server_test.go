package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/wait"
)

// server is an API server's discovery and namespaces. It is in memory so that tests can
// use synctest's clock, and hold states that a real one passes through in a moment.
type server struct {
	// definitions says that CRDs and APIServices may be watched.
	definitions bool
	mu          sync.Mutex
	// resources holds "group/version/Kind", and then "/cluster" or "/unwatchable" if it is so.
	resources  []string
	namespaces map[string]string // each one's label "team"

	stale                              string // a group whose discovery fails
	legacy, down, starting, forbidding bool

	requests, bodies int
	watches          []*io.PipeWriter
}

func newServer(resources ...string) *server {
	return &server{namespaces: map[string]string{}, resources: append([]string{
		"/v1/Pod", "/v1/Secret", "/v1/Event", "/v1/Node/cluster", "/v1/Binding/unwatchable",
		"apps/v1/Deployment", "events.k8s.io/v1/Event", "coordination.k8s.io/v1/Lease",
	}, resources...)}
}

func (s *server) config() *rest.Config {
	return &rest.Config{Host: "http://in-memory.invalid", Transport: s, QPS: -1}
}

func (s *server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) add(resource string) {
	s.change(func() { s.resources = append(s.resources, resource) })
}

func (s *server) remove(prefix string) {
	s.change(func() {
		s.resources = slices.DeleteFunc(s.resources, func(r string) bool { return strings.HasPrefix(r, prefix) })
	})
}

type object = map[string]any

func namespaceObject(name, team string) object {
	return object{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object{"name": name, "labels": object{"team": team}}}
}

// namespace makes a change of a watch event's type.
func (s *server) namespace(change, name, team string) {
	s.change(func() {
		if s.namespaces[name] = team; change == "DELETED" {
			delete(s.namespaces, name)
		}
		for _, w := range s.watches {
			_ = json.NewEncoder(w).Encode(object{"type": change, "object": namespaceObject(name, team)})
		}
	})
}

func (s *server) forbidNamespaces(forbid bool) {
	s.change(func() {
		s.forbidding = forbid
		for _, w := range s.watches {
			_ = w.Close()
		}
	})
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests++; s.down {
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	status, answer := s.answer(r.URL.Path)
	body, _ := json.Marshal(answer)
	if etag := fmt.Sprintf(`"%x"`, sha256.Sum256(body)); r.Header.Get("If-None-Match") == etag {
		status, body = http.StatusNotModified, nil
	} else {
		w.Header().Set("ETag", etag)
		s.bodies++
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
	response := w.Result()
	if r.URL.Query().Has("watch") && status == http.StatusOK {
		events, feed := io.Pipe()
		s.watches, response.Body = append(s.watches, feed), events
		go func() {
			timeout, _ := time.ParseDuration(cmp.Or(r.URL.Query().Get("timeoutSeconds"), "3600") + "s")
			wait.Sleep(r.Context(), timeout)
			_ = feed.Close()
		}()
	}
	return response, nil
}

func (s *server) answer(path string) (int, object) {
	switch {
	case path == "/readyz" && s.starting:
		return http.StatusInternalServerError, nil
	case path == "/readyz":
		return http.StatusOK, nil
	case strings.HasSuffix(path, "/customresourcedefinitions") || strings.HasSuffix(path, "/apiservices"):
		if !s.definitions {
			return http.StatusForbidden, nil
		}
		return http.StatusOK, object{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": object{"resourceVersion": "1"}}
	case path == "/api/v1/namespaces" && s.forbidding:
		return http.StatusForbidden, nil
	case path == "/api/v1/namespaces":
		var items []object
		for name, team := range s.namespaces {
			items = append(items, namespaceObject(name, team))
		}
		return http.StatusOK, object{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": object{"resourceVersion": "1"}, "items": items}
	case s.stale != "" && strings.HasPrefix(path, "/apis/"+s.stale+"/"):
		return http.StatusServiceUnavailable, nil
	}
	return http.StatusOK, s.discovery(path)
}

func (s *server) discovery(path string) object {
	var items, groups, listed []object
	for _, resource := range s.resources {
		parts := strings.Split(resource+"/", "/")
		group, version, kind, trait := parts[0], parts[1], parts[2], parts[3]
		plural, verbs, scope, freshness := strings.ToLower(kind)+"s", []string{"list", "watch"}, "Namespaced", "Current"
		switch {
		case trait == "cluster":
			scope = "Cluster"
		case trait == "unwatchable":
			verbs = verbs[:1]
		case group != "" && group == s.stale:
			freshness = "Stale"
		}
		if path == "/api" && group == "" || path == "/apis" && group != "" {
			groups = append(groups, object{"name": group, "versions": []object{{"version": version}}})
			items = append(items, object{"metadata": object{"name": group}, "versions": []object{{"version": version, "freshness": freshness,
				"resources": []object{{"resource": plural, "responseKind": object{"kind": kind}, "scope": scope, "verbs": verbs}}}}})
		}
		if path == "/apis/"+group+"/"+version || group == "" && path == "/api/v1" {
			listed = append(listed, object{"name": plural, "kind": kind, "namespaced": trait != "cluster", "verbs": verbs},
				object{"name": plural + "/status", "kind": kind, "verbs": verbs})
		}
	}
	switch {
	case listed != nil:
		return object{"groupVersion": strings.SplitN(path, "/", 3)[2], "resources": listed}
	case !s.legacy:
		return object{"kind": "APIGroupDiscoveryList", "items": items}
	case path == "/api":
		return object{"kind": "APIVersions", "versions": []string{"v1"}}
	}
	return object{"kind": "APIGroupList", "groups": groups}
}
