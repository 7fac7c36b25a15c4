package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// One form of a workload does not say whether a rollout has just ended, or whether it had asked for a pod to go. So the
// narrator reads a workload's events once, keeps a few numbers of each, and goes on from there with the events that it is shown.

var workloadKinds = map[string]bool{"Deployment.apps": true, "StatefulSet.apps": true, "DaemonSet.apps": true}

const (
	// maxPasts is how many objects' pasts are cached, and maxForms how many forms of one are added before it is read again.
	maxPasts = 4096
	maxForms = 20_000
	// feedSkew is how long a workload's change may take to be stored after that of a pod which it led to.
	feedSkew = 2 * time.Second
	// versionReach is how far apart in time two events may be for their resourceVersions to decide which came first.
	// Those of different resources can be compared only if one etcd holds both, which is usual but not promised.
	versionReach = time.Minute
)

// health is one form of a workload, or of whatever else can end pods.
type health struct {
	offset, version uint64
	at              time.Time
	// want, total and ready count pods. old is above zero while some are from an earlier template.
	want, total, ready, old int64
	// created is its first form, and ending one that is deleted, terminating or finished.
	created, ending bool
	// behind means that its controller has not seen its spec yet.
	behind, available, stalled bool
	// mayPause means that its rollouts can leave it with no pod by design.
	mayPause bool
	// down and rolling sum up the forms so far, and story is what this one adds.
	down, rolling bool
	story         StoryKind
}

func healthOf(e *wire.Event) health {
	get := func(path string) gjson.Result { return gjson.GetBytes(e.Object, path) }
	h := health{
		offset: e.Offset, at: e.At, created: e.Type == event.TypeAdded, ending: e.Type == event.TypeDeleted || isTerminating(e.Object), mayPause: true,
		want: get("spec.replicas").Int(), total: get("status.replicas").Int(), ready: get("status.availableReplicas").Int(),
		behind: get("status.observedGeneration").Exists() && get("status.observedGeneration").Int() < get("metadata.generation").Int(),
	}
	h.version, _ = strconv.ParseUint(e.Ref.ResourceVersion, 10, 64)
	h.available = h.ready > 0 || h.want == 0
	switch manifest.Kind(e.Ref) {
	case "Deployment.apps":
		minimum := condition(e.Object, "Available").Get("status").Str == "True"
		h.old, h.available, h.mayPause = h.total-get("status.updatedReplicas").Int(), h.available && minimum, minimum || get("spec.strategy.type").Str == "Recreate"
		h.stalled = condition(e.Object, "Progressing").Get("reason").Str == "ProgressDeadlineExceeded"
	case "StatefulSet.apps":
		if get("status.currentRevision").Str != get("status.updateRevision").Str {
			h.old = 1
		}
	case "DaemonSet.apps":
		scheduled := get("status.currentNumberScheduled").Int()
		h.want, h.total, h.ready = get("status.desiredNumberScheduled").Int(), scheduled+get("status.numberMisscheduled").Int(), get("status.numberAvailable").Int()
		h.old, h.available = scheduled-get("status.updatedNumberScheduled").Int(), h.ready > 0 || h.want == 0
	case "Job.batch":
		h.ending = h.ending || get("spec.suspend").Bool() || manifest.Finished(e.Ref, e.Object)
	}
	h.behind = h.behind || workloadKinds[manifest.Kind(e.Ref)] && get("status").Exists() && !get("status.observedGeneration").Exists()
	return h
}

// endsPods reports whether a controller has reason to delete pods.
func (h health) endsPods() bool { return h.ending || h.behind || h.old > 0 || h.total > h.want }

// after returns the form with what follows from the one before.
func (h health) after(was health) health {
	h.down, h.rolling = was.down && !h.created, was.rolling || h.created || h.old > 0
	// Scaling up makes a Deployment unavailable too, but loses no pod.
	pausing := h.mayPause && (was.old > 0 || h.old > 0)
	lostPods := h.ready < was.ready && (was.available || h.ready == 0) && !pausing
	stalls := h.stalled && !was.stalled
	switch {
	case h.ending, h.created:
	case !h.down && !h.available && (lostPods || stalls):
		h.story, h.down = Down, true
	case stalls:
		h.story = Stalled
	case h.rolling && !h.endsPods() && h.ready >= h.want:
		h.story, h.down, h.rolling = Finished, false, false
	case h.down && h.available:
		h.story, h.down = Up, false
	}
	return h
}

// past is the forms of one object in one source.
type past struct {
	forms []health
	// read is when the log was last read for it. first is how many forms it had then.
	read  time.Time
	first int
}

func (p *past) add(e *wire.Event) {
	h := healthOf(e)
	switch n := len(p.forms); {
	case n == 0:
		// What came before is not known, so a recovery is told in case its outage was.
		h.down, h.rolling = !h.available && !h.created && !h.stalled, h.created || h.old > 0 || h.stalled
		p.forms = append(p.forms, h)
	case e.Offset > p.forms[n-1].offset:
		p.forms = append(p.forms, h.after(p.forms[n-1]))
	}
}

// Reset empties the cache, for when events may have gone to another program.
func (n *Narrator) Reset() { n.pasts.Clear() }

// See takes each object event, after [Narrator.Judge] if that is called.
func (n *Narrator) See(e *wire.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.cached(e.Key); p != nil {
		if p.add(e); len(p.forms) > p.first+maxForms {
			n.pasts.Remove(e.Key)
		}
	}
}

func (n *Narrator) cached(key wire.Key) *past {
	found, _ := n.pasts.Get(key)
	p, _ := found.(*past)
	return p
}

// pastOf returns an object's forms, and reads on in the log unless that was last done after a time. The caller holds the mutex.
func (n *Narrator) pastOf(ctx context.Context, key wire.Key, since time.Time) (*past, error) {
	p, start := cmp.Or(n.cached(key), &past{}), log.Start{}
	if p.read.After(since) {
		return p, nil
	}
	if len(p.forms) > 0 {
		start.Offset = p.forms[len(p.forms)-1].offset + 1
	}
	r, began := n.reader, time.Now()
	r.Cluster = key.Cluster
	span := log.Span{Filters: []string{r.Subject(event.Escape(key.Source), event.Escape(key.Namespace), event.Escape(key.Name))}, Start: start}
	err := r.Retry(ctx, func(func()) error {
		return r.Events(ctx, span, func(e *wire.Event) error {
			if e.IsObject() {
				p.add(e)
			}
			return nil
		})
	})
	if err == nil {
		p.read, p.first = began, cmp.Or(p.first, len(p.forms))
		n.pasts.Add(key, p)
	}
	return p, err
}

func (n *Narrator) workloadStory(ctx context.Context, described wire.Descriptions, e *wire.Event) (*Story, error) {
	var h health
	n.mu.Lock()
	p, err := n.pastOf(ctx, e.Key, time.Time{})
	p.add(e)
	if i, found := slices.BinarySearchFunc(p.forms, e.Offset, func(h health, offset uint64) int { return cmp.Compare(h.offset, offset) }); found {
		h = p.forms[i]
	}
	n.mu.Unlock()
	if err != nil || h.story == "" {
		return nil, err
	}
	if h.story == Down {
		if planned, err := n.planned(ctx, described, e); planned || err != nil {
			return nil, err
		}
	}
	ready, text := fmt.Sprintf("%d of %s ready", h.ready, words.Counted(int(h.want), "pod")), "is not available: "
	switch {
	case h.story == Finished:
		text = "rollout finished: "
	case h.story == Up:
		text = "is available again: "
	case h.story == Stalled:
		text = fmt.Sprintf("rollout stalled (ProgressDeadlineExceeded): %d updated, and ", h.total-h.old)
	case h.stalled:
		text = "rollout stalled (ProgressDeadlineExceeded), and it " + text
	}
	return &Story{Kind: h.story, Text: text + ready}, nil
}

// planned reports whether an event follows from the deletion of its namespace, or from what the first of some owners that the log has was doing.
func (n *Narrator) planned(ctx context.Context, described wire.Descriptions, e *wire.Event, owners ...event.Ref) (bool, error) {
	for _, refs := range [][]event.Ref{owners, {{APIVersion: "v1", Kind: "Namespace", Name: e.Ref.Namespace}}} {
		for _, ref := range refs {
			h, err := n.formAt(ctx, described, ref, e)
			if err != nil || h != nil && h.endsPods() {
				return true, err
			}
			if h != nil {
				break
			}
		}
	}
	return false, nil
}

// formAt returns the form that an object had when an event of another happened, or nil if the log has none.
func (n *Narrator) formAt(ctx context.Context, described wire.Descriptions, ref event.Ref, e *wire.Event) (*health, error) {
	key, kind := wire.Key{Cluster: e.Key.Cluster, Namespace: ref.Namespace, Name: ref.Name}, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	for _, source := range slices.SortedFunc(maps.Keys(described), wire.Key.Compare) {
		if d, _ := described.At(source, e.At); source.Cluster != key.Cluster || d.Group != kind.Group || d.Kind != kind.Kind {
			continue
		}
		key.Source = source.Source
		// Feeds are in no order among themselves, so a fresh event waits for the others, unless it is explained already.
		settled := e.Stored.Add(feedSkew)
		h, err := n.findForm(ctx, key, e, e.Stored)
		if err == nil && (h == nil || !h.endsPods()) && wait.Sleep(ctx, min(time.Until(settled), feedSkew)) {
			h, err = n.findForm(ctx, key, e, settled)
		}
		if err != nil || h != nil {
			return h, err
		}
	}
	return nil, ctx.Err()
}

func (n *Narrator) findForm(ctx context.Context, key wire.Key, e *wire.Event, readSince time.Time) (*health, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, err := n.pastOf(ctx, key, readSince)
	version, _ := strconv.ParseUint(e.Ref.ResourceVersion, 10, 64)
	for _, h := range slices.Backward(p.forms) {
		if near := h.at.Sub(e.At).Abs() < versionReach && version != 0; near && h.version < version || !near && h.at.Before(e.At) {
			return &h, err
		}
	}
	return nil, err
}
