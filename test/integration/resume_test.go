package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestReopenedWatchRepeatsNothing(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, calm)
		r.api.opaque.Store(opaque)
		r.api.brief.Store(1)
		// The last name, c, has the oldest version, with changes and a delete behind it.
		r.put("c", "a", "gone", "b", "a", "b", "a")
		r.delete("gone")
		r.start()
		r.wait(testenv.Is(event.TypeResyncEnd))
		r.api.awaitWatches(2)
		r.put("b", "c")
		r.wait(testenv.Is(event.TypeModified), testenv.Named("c"))
		r.api.awaitWatches(2)
		r.expect(append(resync("initial full", snapshots("a", "b", "c")...), "modified b", "modified c")...)
		equal(t, "lists", r.api.lists.Load(), 1)
	})
}

func TestObjectsOlderThanTheCompactionPoint(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, compactable(t))
		r.api.opaque.Store(opaque)
		r.api.brief.Store(1)
		r.put("a", "b")
		r.kube.Etcd.Compact(t)
		r.start()
		r.api.awaitWatches(2)
		r.expect(resync("initial full", snapshots("a", "b")...)...)
		equal(t, "lists", r.api.lists.Load(), 1)
	})
}

// Bookmarks come from the API server with a watch cache. The restart meets the one
// without, for which the position of the last event is gone.
func TestQuietFeedMovesOnByBookmarks(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		uncached := compactable(t)
		r := newRig(t, compacted.cached)
		r.api.opaque.Store(opaque)
		r.api.brief.Store(4) // a bookmark comes 2 s before the end
		var bookmark atomic.Int64
		r.api.inject(always, isWatch, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
				if gjson.GetBytes(line, "type").Str == "BOOKMARK" {
					bookmark.Store(gjson.GetBytes(line, "object.metadata.resourceVersion").Int())
				}
				return line
			}), request)
		})
		r.sync("quiet")

		busy := r.kube.Namespace(t)
		var newest int64
		for _, name := range numbered(20) {
			newest, _ = strconv.ParseInt(r.kube.PutConfigMap(t, busy, name, nil).ResourceVersion, 10, 64)
		}
		await(t, "a bookmark", func() bool { return bookmark.Load() >= newest })
		r.api.awaitWatches(1)
		r.stop()
		_, err := r.kube.Etcd.Client.Compact(t.Context(), newest)
		testenv.Must(t, err)

		r.api = newAPI(t, uncached)
		r.api.opaque.Store(opaque)
		r.kubeconfig = r.api.Kubeconfig(t)
		r.start()
		r.put("quiet")
		r.expect("modified quiet")
		equal(t, "lists after the restart", r.api.lists.Load(), 0)
	})
}

func TestRestartPublishesExactlyWhatWasMissed(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, calm)
		r.api.opaque.Store(opaque)
		r.sync("a", "b")
		r.stop()
		r.put("a", "c", "a")
		r.delete("b")
		r.start()
		r.expect("modified a", "added c", "modified a", "deleted b")

		load := r.newLoad()
		for range 4 {
			// The writes go on while the bridge dies, starts and catches up.
			load.until(r.published(5))
			r.bridge = r.bridge.Again(t)
		}
		load.until(r.published(5))
		load.expect()
		equal(t, "lists", r.api.lists.Load(), 1)
	})
}

// load writes without pause, and remembers the event that each write must become.
type load struct {
	r        *rig
	live     map[string]bool
	events   []string
	versions []string
}

func (r *rig) newLoad() *load { return &load{r: r, live: map[string]bool{}} }

func (l *load) write() {
	name := fmt.Sprint("load-", len(l.events)%7)
	verb, version := "added ", ""
	if l.live[name] {
		verb = "modified "
	}
	if l.live[name] && len(l.events)%5 == 0 {
		verb = "deleted "
		l.r.delete(name)
	} else {
		version = l.r.api.shown(l.r.put(name).ResourceVersion)
	}
	l.live[name] = version != ""
	l.events, l.versions = append(l.events, verb+name), append(l.versions, version)
}

// until writes in bursts until done, and once more, so that some writes are still on their way.
func (l *load) until(done func() bool) {
	l.r.t.Helper()
	await(l.r.t, "the load to be published", func() bool {
		finished := done()
		for range 5 {
			l.write()
		}
		return finished
	})
}

func (l *load) expect() {
	l.r.t.Helper()
	for i, m := range l.r.expect(l.events...) {
		if m.Type.Puts() && m.Object.Ref.ResourceVersion != l.versions[i] {
			l.r.t.Fatalf("write %d was published with version %s, want %s", i, m.Object.Ref.ResourceVersion, l.versions[i])
		}
	}
}

// published returns a condition: n more events are in the stream than now.
func (r *rig) published(n int) func() bool {
	from := r.stream.Last(r.t)
	return func() bool { return len(r.stream.Messages(r.t).After(from).Where(testenv.Sequenced)) >= n }
}
