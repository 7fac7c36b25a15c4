package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/wire"
)

// asksAtOnce bounds one page's questions to the API server.
const asksAtOnce = 8

// mayRead reports whether the caller may list a source's objects in a namespace, or with a name get that one.
// A source that the log does not describe may hold anything.
func (v *visit) mayRead(ctx context.Context, key wire.Key) (bool, error) {
	d, described := v.view.Descriptions.At(wire.Key{Cluster: v.cluster, Source: key.Source}, time.Time{})
	if !v.caller.Restricted() || !described {
		return !v.caller.Restricted(), nil
	}
	resource := schema.GroupVersionResource{Group: d.Group, Version: d.Version, Resource: d.Resource}
	if !d.Namespaced {
		key.Namespace = ""
	}
	// The right in all namespaces spares a question for each.
	rights := []access.Right{{Verb: "list", Resource: resource}, {Verb: "list", Resource: resource, Namespace: key.Namespace}}
	if key.Name != "" {
		rights = append(rights, access.Right{Verb: "list", Resource: resource, Namespace: key.Namespace, Name: key.Name})
		// The API server takes a Namespace to be in itself.
		if d.Group == "" && d.Resource == "namespaces" {
			key.Namespace = key.Name
		}
		rights = append(rights, access.Right{Verb: "get", Resource: resource, Namespace: key.Namespace, Name: key.Name})
	}
	for _, right := range rights {
		if allowed, err := v.caller.May(ctx, right); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// describes reports whether an object is of the kind by which the caller's right to its source was judged. A source's name may once have meant another.
func (v *visit) describes(source string, ref event.Ref) bool {
	d, _ := v.view.Descriptions.At(wire.Key{Cluster: v.cluster, Source: source}, time.Time{})
	group, _, grouped := strings.Cut(ref.APIVersion, "/")
	return !v.caller.Restricted() || d.Kind == ref.Kind && (grouped && d.Group == group || !grouped && d.Group == "")
}

func (v *visit) forbidden(what, namespace string) error {
	if namespace != "" {
		what += fmt.Sprintf(" in the namespace %q", namespace)
	}
	return refusal(http.StatusForbidden, fmt.Sprintf("%s may not read %s", v.Caller, what))
}

// checkRights refuses a namespace of which the caller may read nothing that is asked for, since an empty page would look quiet.
func (v *visit) checkRights(ctx context.Context) error {
	if v.Namespace == "" || !v.caller.Restricted() {
		return nil
	}
	for _, source := range v.view.SourceNames(true) {
		d, _ := v.view.Descriptions.At(wire.Key{Cluster: v.cluster, Source: source}, time.Time{})
		if source == v.Source || v.Source == "" && d.Namespaced {
			if allowed, err := v.mayRead(ctx, wire.Key{Source: source, Namespace: v.Namespace, Name: v.Name}); allowed || err != nil {
				return err
			}
		}
	}
	return v.forbidden(cmp.Or(v.Source, "anything that is recorded"), v.Namespace)
}

// needs returns what the caller must be allowed to read to see a row. That is nothing for a hole in all namespaces.
func (v *visit) needs(r *row) wire.Key {
	key := wire.Key{Source: r.key.Source, Namespace: r.key.Namespace, Name: v.Name}
	switch {
	case r.hole != nil && key.Namespace == "":
		return wire.Key{}
	case r.hole == nil && (v.Name != "" || key.Namespace == "" && v.Source == "" && v.Namespace != ""):
		key.Name = r.key.Name // The second case is a namespace's own Namespace.
	}
	return key
}

// visible returns the rows that the caller may see. Of holes that struck many feeds at once, it keeps the first.
func (v *visit) visible(ctx context.Context, rows []*row) (shown []*row, _ error) {
	allowed := map[wire.Key]bool{}
	if v.caller.Restricted() {
		asked := map[wire.Key]bool{{}: true}
		var mu sync.Mutex
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(asksAtOnce)
		for _, r := range rows {
			if key := v.needs(r); !asked[key] {
				asked[key] = true
				group.Go(func() error {
					may, err := v.mayRead(ctx, key)
					mu.Lock()
					defer mu.Unlock()
					allowed[key] = may
					return err
				})
			}
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		allowed[wire.Key{}] = true
	}
	var echoes history.Echoes
	for _, r := range rows {
		if v.caller.Restricted() && (!allowed[v.needs(r)] || r.hole == nil && !v.describes(r.key.Source, event.Ref{APIVersion: r.apiVersion, Kind: r.kind})) {
			continue
		}
		if r.hole != nil {
			own, hole := *r, *r.hole
			if v.caller.Restricted() {
				hole.Text = cmp.Or(hole.Discreet, hole.Text)
			}
			if !echoes.Admit(r.Time, &hole) {
				continue
			}
			own.Detail.Text, r = hole.Text, &own
		}
		shown = append(shown, r)
	}
	return shown, nil
}
