package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/web"
)

// openTimeout is how long a request waits for the server's first reading of the stream.
const openTimeout = 5 * time.Second

// request is one that has passed the token and named a cluster.
type request struct {
	*http.Request
	w       http.ResponseWriter
	caller  *access.Caller
	cluster *cluster
	// moment is nil for now.
	moment *moment
}

// target is what a path names below a group and version.
type target struct {
	id                           schema.GroupVersionResource
	namespace, name, subresource string
	// watch is set by the old form of a watch's path.
	watch bool
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Time{}) // The connection may have one from its last request.
	w.Header().Set("Cache-Control", "no-cache, private")
	if s.PageOnly || strings.HasPrefix(r.URL.Path+"/", web.Path) {
		s.site.ServeHTTP(w, r)
		return
	}
	req := &request{Request: r, w: w}
	err := s.answer(req)
	if _, worded := errors.AsType[*apierrors.StatusError](err); err != nil && !worded && req.caller != nil && req.caller.Restricted() && r.Context().Err() == nil {
		s.Log.Warn("cannot read the stream", "error", err)
		err = unavailable("the stream cannot be read: the server's log says why")
	}
	if err != nil {
		writeError(w, err)
	}
}

// answer returns an error only if it has written nothing.
func (s *Server) answer(req *request) error {
	w, r := req.w, req.Request
	switch r.URL.Path {
	case "/livez", "/healthz", "/readyz":
		if r.URL.Path == "/readyz" && s.directory.Load() == nil {
			return unavailable("the stream has not been read yet")
		}
		fmt.Fprint(w, "ok")
		return nil
	}
	path, err := segments(r.URL)
	if err != nil {
		return err
	}
	var name string
	if len(path) >= 2 && path[0] == "clusters" {
		name, path = path[1], path[2:]
	}
	if req.caller, err = s.admit(r, name); err != nil {
		return err
	}
	// A watch gives its slot back once it has one among the watches.
	if !s.requests.TryAcquire(1) {
		return tooMany(maxRequests, "requests")
	}
	held := true
	release := func() {
		if held {
			held = false
			s.requests.Release(1)
		}
	}
	defer release()

	if path, err = s.findCluster(r.Context(), req, name, path); err != nil {
		return err
	}
	var version schema.GroupVersion
	switch {
	case len(path) > 2 && path[0] == "api":
		version, path = schema.GroupVersion{Version: path[1]}, path[2:]
	case len(path) > 3 && path[0] == "apis":
		version, path = schema.GroupVersion{Group: path[1], Version: path[2]}, path[3:]
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return readOnly("changes")
	default:
		return req.discover(path)
	}
	t := parseTarget(version, path)
	switch {
	case r.Method == http.MethodPost && reviews[t.id] != "":
		return req.review(version.WithKind(reviews[t.id]))
	case slices.Contains([]string{"log", "exec", "attach", "portforward", "proxy"}, t.subresource):
		return readOnly(t.id.Resource + "/" + t.subresource)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return readOnly("changes")
	case t.subresource != "" && t.subresource != "status":
		return notFound(fmt.Sprintf("the stream has no %s/%s", t.id.Resource, t.subresource))
	}
	return s.read(req, t, release)
}

func segments(u *url.URL) (path []string, _ error) {
	for escaped := range strings.FieldsFuncSeq(u.EscapedPath(), func(r rune) bool { return r == '/' }) {
		segment, err := url.PathUnescape(escaped)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		path = append(path, segment)
	}
	return path, nil
}

// clusterOf returns the cluster of a name, or with none the main one.
func (s *Server) clusterOf(name string) (_ *cluster, err error) {
	select {
	case <-s.opened:
	case <-time.After(openTimeout):
		return nil, unavailable("the stream has not been read yet: the server's log says why")
	}
	d := s.directory.Load()
	if name == "" {
		if name, err = d.main(s.Cluster); err != nil {
			return nil, err
		}
	}
	if d.clusters[name] == nil {
		return nil, notFound(fmt.Sprintf("the stream has no cluster %q; it has %s", name, strings.Join(d.names(), ", ")))
	}
	return d.clusters[name], nil
}

// findCluster takes /at/<time> from the start of a path, and returns the rest.
func (s *Server) findCluster(ctx context.Context, req *request, name string, path []string) (_ []string, err error) {
	var at string
	if len(path) >= 2 && path[0] == "at" {
		at, path = path[1], path[2:]
	}
	if req.cluster, err = s.clusterOf(name); err != nil {
		return nil, err
	}
	// The token was shown to the cluster that the request named then.
	if !req.caller.Of(req.cluster.identity()) {
		return nil, unavailable("the stream's clusters have just changed: try again")
	}
	if at == "" && s.At.IsZero() {
		return path, nil
	}
	if req.moment, err = s.momentOf(ctx, req.cluster.name, at); err != nil {
		return nil, err
	}
	req.cluster = req.moment.cluster
	req.w.Header().Set("Kubewake-At", req.moment.at.UTC().Format(time.RFC3339Nano))
	return path, nil
}

func parseTarget(version schema.GroupVersion, path []string) (t target) {
	if len(path) > 1 && path[0] == "watch" {
		t.watch, path = true, path[1:]
	}
	// A Namespace's own subresources look like resources in it.
	if len(path) > 2 && path[0] == "namespaces" && (version.Group != "" || path[2] != "status" && path[2] != "finalize") {
		t.namespace, path = path[1], path[2:]
	}
	path = append(path, "", "")
	t.id, t.name, t.subresource = version.WithResource(path[0]), path[1], path[2]
	return t
}
