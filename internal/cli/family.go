package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// family is a named object in each of its lives, with all that it has owned, directly or not.
type family struct {
	// root is one of the named object's lives.
	root event.Ref
	// namespace has all of the family. It is empty if the root has none.
	namespace string
	uids      map[string]bool
}

// has reports whether an event is of a member, or of a Kubernetes Event about one.
func (f *family) has(e *stream.Event) bool {
	if f.uids[e.Ref.UID] || !manifest.IsEvent(e.Ref) {
		return f.uids[e.Ref.UID]
	}
	// The kubelet gives a Node's name as its UID.
	about := regarding(e)
	return f.uids[about.Get("uid").Str] || about.Get("kind").Str == f.root.Kind && about.Get("name").Str == f.root.Name
}

// familyOf reads all that the stream has of the named object's namespace. Feeds are in no
// order among themselves, so an object can come before its owner, and one pass with the history would miss it.
func (s *Session) familyOf(ctx context.Context, sc scope) (*family, error) {
	f := &family{uids: map[string]bool{}}
	err := eachObject(ctx, sc.reader, func(e *stream.Event) error {
		if f.root.Name != "" && e.Ref.Namespace != f.root.Namespace {
			return fmt.Errorf("%s has %q in the namespaces %s and %s: choose one with -n", sc.Source, sc.Name, f.root.Namespace, e.Ref.Namespace)
		}
		f.root, f.namespace, f.uids[e.Ref.UID] = e.Ref, e.Ref.Namespace, e.Ref.UID != ""
		return nil
	})
	if err != nil {
		return nil, err
	}
	if f.root.Name == "" {
		return nil, sc.neverHad()
	}

	// owned holds the UIDs of each owner's objects. likely holds the kinds of owners that are named after the root.
	owned, likely, kinds := map[string]map[string]bool{}, map[string]bool{}, map[string]bool{}
	err = eachObject(ctx, s.Reader.Select("", f.namespace), func(e *stream.Event) error {
		kinds[e.Ref.Kind] = true
		for _, owner := range gjson.GetBytes(e.Object, "metadata.ownerReferences").Array() {
			uid := owner.Get("uid").Str
			if owned[uid] == nil {
				owned[strings.Clone(uid)] = map[string]bool{}
			}
			owned[uid][e.Ref.UID] = true
			if strings.HasPrefix(owner.Get("name").Str, f.root.Name+"-") {
				likely[owner.Get("kind").Str] = true
			}
		}
		return nil
	})
	for queue := slices.Collect(maps.Keys(f.uids)); len(queue) > 0; queue = queue[1:] {
		for uid := range owned[queue[0]] {
			if !f.uids[uid] {
				f.uids[uid], queue = true, append(queue, uid)
			}
		}
	}
	maps.DeleteFunc(likely, func(kind string, _ bool) bool { return kinds[kind] })
	if len(likely) > 0 {
		s.Notice(fmt.Sprintf("the stream has no %s, so what one of those owns cannot be tied to %s: add a source for it", few(likely), f.root.Name))
	}
	return f, err
}

func eachObject(ctx context.Context, reader *stream.Reader, use func(*stream.Event) error) error {
	return reader.Subscribe(ctx, stream.Subscription{Finite: true}, func(_ context.Context, e *stream.Event) error {
		if !e.IsObject() {
			return nil
		}
		return use(e)
	})
}
