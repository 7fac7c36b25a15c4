package serve

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/kubewake/kubewake/internal/serve/store"
)

// A list's state is kept for its next page this long, and only for so many lists. Each holds on to what has changed since.
const (
	pageLife = 5 * time.Minute
	maxPaged = 256
)

// pages holds the states of the lists that have more pages, by the id in their continue tokens.
type pages struct{ lists *cache.LRUExpireCache }

type pagedList struct {
	// path is that of the first request. A token is good for no other.
	path     string
	snapshot store.Snapshot
	// tickets are those of the store that the snapshot is of, or nil.
	tickets *tickets
}

func newPages() *pages { return &pages{cache.NewLRUExpireCache(maxPaged)} }

func (s *Server) list(r *reading) error {
	pages := s.pages
	if r.moment != nil {
		pages = r.moment.pages
	}
	id, from, snapshot, err := s.stateToList(r, pages)
	if err != nil {
		return err
	}
	meta := metav1.ListMeta{ResourceVersion: snapshot.Version}
	var page []*store.Object
	var remaining int64
	for o := range snapshot.Select(r.query, from) {
		if r.options.Limit <= 0 || int64(len(page)) < r.options.Limit {
			page = append(page, o)
			continue
		}
		if remaining == 0 {
			meta.Continue = base64.RawURLEncoding.EncodeToString([]byte(id + " " + o.Key))
			pages.lists.Add(id, pagedList{r.URL.Path, snapshot, r.state.tickets}, pageLife)
		}
		// As on the API server, the rest is counted only where that takes no selector.
		if r.query.Filters() {
			break
		}
		remaining++
		meta.RemainingItemCount = &remaining
	}
	if meta.Continue == "" {
		if pages.lists.Remove(id); r.state.tickets != nil {
			r.state.tickets.give(r, snapshot)
		}
	}
	out := newOutput(r.w)
	defer out.close()
	r.encoder.list(out, meta, page)
	return nil
}

// stateToList returns the state that a request asks for, its id among the pages, and the first key to list.
func (s *Server) stateToList(r *reading, pages *pages) (id, from string, snapshot store.Snapshot, err error) {
	o := r.options
	versioned := o.ResourceVersion != "" && o.ResourceVersion != "0"
	switch {
	case o.Continue != "" && versioned:
		err = apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	case o.Continue != "":
		return pages.next(r)
	case versioned && (o.ResourceVersionMatch == metav1.ResourceVersionMatchExact || o.ResourceVersionMatch == "" && o.Limit > 0):
		snapshot, _ = r.state.Snapshot(r.query)
		if snapshot.Version == o.ResourceVersion {
			break
		}
		var watcher *store.Watcher
		if watcher, err = s.resume(r); err == nil {
			snapshot = watcher.Rewind()
		}
	default:
		snapshot, _, err = r.current(r.Context())
	}
	return rand.Text(), "", snapshot, err
}

func (p *pages) next(r *reading) (id, from string, _ store.Snapshot, _ error) {
	token, err := base64.RawURLEncoding.DecodeString(r.options.Continue)
	id, from, ok := strings.Cut(string(token), " ")
	if err != nil || !ok {
		return "", "", store.Snapshot{}, apierrors.NewBadRequest("invalid continue token: it is none that this server gave")
	}
	found, _ := p.lists.Get(id)
	list, ok := found.(pagedList)
	if !ok || list.path != r.URL.Path {
		return "", "", store.Snapshot{}, apierrors.NewResourceExpired("the state of this list is no longer kept: start it again with no continue token")
	}
	r.state.tickets = list.tickets
	return id, from, list.snapshot, nil
}
