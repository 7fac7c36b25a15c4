package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/utils/lru"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Story is what an event means to someone on call. Its Text has only names, numbers and Kubernetes' own reasons, so it may go to a chat.
type Story struct {
	Kind StoryKind `json:"kind"`
	// Text follows the object's name, as in "container app was killed (OOMKilled, exit code 137)". A Warning has none.
	Text string `json:"text,omitempty"`
	// Whole means that Text says all that matters of the event. Otherwise its changes are worth showing too.
	Whole bool `json:"whole,omitempty"`
	// Key is the same for the repeats of one failure, also in other pods of a workload. It is empty for what is never folded.
	Key string `json:"-"`
}

// StoryKind is a story's name in a history, and a route's event.story.
type StoryKind string

// The kinds.
const (
	// Failed is a container, a Job or a Helm release.
	Failed  StoryKind = "failed"
	Evicted StoryKind = "evicted"
	// Deleted is a pod whose workload had not asked for that.
	Deleted StoryKind = "deleted"
	// Started, Finished and Stalled are a rollout's.
	Started  StoryKind = "started"
	Finished StoryKind = "finished"
	Stalled  StoryKind = "stalled"
	// Down and Up are a workload that stops being available and is again, or a node that stops being ready.
	Down     StoryKind = "down"
	Up       StoryKind = "up"
	Cordoned StoryKind = "cordoned"
	Helm     StoryKind = "helm"
	Warning  StoryKind = "warning"
)

// Narrator decides which events are worth showing, and what they mean. It is safe for concurrent use.
// It must be shown every event of a workload, in order, since the last [Narrator.Reset].
type Narrator struct {
	// reader selects whole clusters, since a pod's story depends on its workload.
	reader log.Reader
	// describe returns descriptions that have an event's, if the log does.
	describe func(context.Context, *wire.Event) (wire.Descriptions, error)

	mu    sync.Mutex
	pasts *lru.Cache
}

// NewNarrator returns a narrator for events from a reader's log.
func NewNarrator(r log.Reader, describe func(context.Context, *wire.Event) (wire.Descriptions, error)) *Narrator {
	r.Sources, r.Namespaces, r.Name = nil, nil, ""
	return &Narrator{reader: r, describe: describe, pasts: lru.New(maxPasts)}
}

// Lookups find an event's earlier form. Brief may give no more of a pod than [briefPod] keeps.
type Lookups struct{ Whole, Brief lookup }

// Judge says why an object event is hidden by default, or else completes its entry and returns zero.
// asked means that the object was asked for, so that it is not hidden for having a controller.
func (n *Narrator) Judge(ctx context.Context, en *Entry, earlier Lookups, asked bool) (_ Noise, err error) {
	e := en.Event
	if noise := eventNoise(e); noise != 0 {
		return noise, nil
	}
	described, err := n.describe(ctx, e)
	if err != nil {
		return 0, err
	}
	noise, kind := objectNoise(e.Ref, e.Object), manifest.Kind(e.Ref)
	switch {
	case kind == "Pod":
		var edited bool
		if en.Story, edited, err = n.podStory(ctx, described, e, earlier.Brief); edited {
			noise = 0
		}
	case isRelease(e.Ref, e.Object):
		en.Story, noise = releaseStory(e)
	case manifest.IsEvent(e.Ref):
		en.Story = warningStory(e)
	case noise == controlled && e.Type == event.TypeModified && (!isDerived(e.Ref) || editedByHand(e)):
		// Only its changes can tell.
		if err = en.findChanges(ctx, earlier.Whole); en.Changes != nil && changesContent(en.Changes) {
			noise = 0
		}
	}
	if noise == controlled && byPerson(e) {
		noise = 0
	}
	// A controller's Jobs and workloads have stories too.
	mayTell := e.Type == event.TypeModified && (workloadKinds[kind] || kind == "Job.batch" || kind == "Node")
	if err != nil || noise != 0 && !asked && en.Story == nil && !mayTell {
		return noise, err
	}
	if err := en.findChanges(ctx, earlier.Whole); err != nil {
		return 0, err
	}
	en.StatusIsNoise = !manifest.StatusIsData(described, e, e.At)
	routine := en.StatusIsNoise && (en.statusAlone() || e.Type == event.TypeModified && holdsStatus(e))
	if mayTell {
		en.Story, err = n.statusStory(ctx, described, en, routine)
	}
	switch {
	case err != nil || en.Story != nil:
		return 0, err
	case noise != 0 && !asked:
		return noise, nil
	case routine && !byPerson(e):
		return statusChanges, nil
	}
	en.StatusIsNoise = en.StatusIsNoise && !routine
	return 0, nil
}

// statusStory returns that of a workload, a Job or a node. routine says that nothing but status has changed.
func (n *Narrator) statusStory(ctx context.Context, described wire.Descriptions, en *Entry, routine bool) (story *Story, err error) {
	e := en.Event
	ready, failure := condition(e.Object, "Ready"), condition(e.Object, "Failed")
	switch kind := manifest.Kind(e.Ref); {
	case kind == "Job.batch" && touches(en.Changes, "status.conditions[Failed].status") && failure.Get("status").Str == "True":
		story = &Story{Kind: Failed, Text: "failed (" + reasonOf(failure) + ")"}
	case kind == "Node" && touches(en.Changes, "status.conditions[Ready].status") && ready.Get("status").Str == "True":
		story = &Story{Kind: Up, Text: "is Ready"}
	case kind == "Node" && touches(en.Changes, "status.conditions[Ready].status") && ready.Exists():
		story = &Story{Kind: Down, Text: "is NotReady (" + reasonOf(ready) + ")"}
	case kind == "Node" && touches(en.Changes, "spec.unschedulable") && gjson.GetBytes(e.Object, "spec.unschedulable").Bool():
		return &Story{Kind: Cordoned, Text: "cordoned"}, nil
	case workloadKinds[kind] && touches(en.Changes, "spec.template") && !gjson.GetBytes(e.Object, "spec.paused").Bool() && gjson.GetBytes(e.Object, "spec.updateStrategy.type").Str != "OnDelete":
		return &Story{Kind: Started, Text: "rollout started"}, nil
	case workloadKinds[kind]:
		story, err = n.workloadStory(ctx, described, e)
	}
	// Each rollout is news. A failure or a recovery can repeat.
	if story != nil {
		if story.Whole = routine; story.Kind != Finished && story.Kind != Stalled {
			story.Key = fmt.Sprint(e.Key.Cluster, e.Ref.Namespace, e.Ref.Kind, stem(e.Ref.Kind, e.Ref.Name), story.Kind)
		}
	}
	return story, err
}

// touches reports whether a change is at a path, inside it or around it.
func touches(changes []event.Change, path string) bool {
	return slices.ContainsFunc(changes, func(c event.Change) bool {
		return slices.ContainsFunc(change.Inside(c), func(c event.Change) bool { return within(c.Path, path) || within(path, c.Path) })
	})
}

// within reports whether a path is another, or inside it.
func within(inner, outer string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func condition(body json.RawMessage, kind string) gjson.Result {
	return gjson.GetBytes(body, `status.conditions.#(type=="`+kind+`")`)
}

func reasonOf(of gjson.Result) string {
	return words.Shorten(cmp.Or(of.Get("reason").Str, "no reason given"), 48)
}

// generatedSuffix matches what controllers add to a workload's name. Kubernetes makes its hashes and random letters without vowels.
var generatedSuffix = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz2456789]{6,10}|-\d+)?(-[bcdfghjklmnpqrstvwxz2456789]{5})?$`)

// stem returns the name of the workload that probably made an object. It serves only to fold repeats.
func stem(kind, name string) string {
	if kind != "Pod" && kind != "ReplicaSet" && kind != "Job" {
		return name
	}
	return generatedSuffix.ReplaceAllString(name, "")
}

func warningStory(e *wire.Event) *Story {
	if gjson.GetBytes(e.Object, "type").Str != "Warning" {
		return nil
	}
	about := Regarding(e.Object)
	kind := about.Get("kind").Str
	return &Story{Kind: Warning, Key: fmt.Sprint(e.Key.Cluster, about.Get("namespace").Str, kind, stem(kind, about.Get("name").Str), gjson.GetBytes(e.Object, "reason").Str)}
}

// Message returns what a Kubernetes Event says, and how often it has happened. The two API groups name those differently.
func Message(body json.RawMessage) (text string, count int) {
	get := func(path string) gjson.Result { return gjson.GetBytes(body, path) }
	return cmp.Or(get("message").Str, get("note").Str), int(max(1, get("count").Int(), get("deprecatedCount").Int(), get("series.count").Int()))
}

// isRelease reports whether an object is Helm's record of one revision, which holds that revision's values.
func isRelease(ref event.Ref, body json.RawMessage) bool {
	return (ref.Kind == "Secret" || ref.Kind == "ConfigMap") && strings.HasPrefix(ref.Name, "sh.helm.release.v1.") && gjson.GetBytes(body, "metadata.labels.owner").Str == "helm"
}

// releaseStory tells of a revision when it is made, and if it fails or is uninstalled. The rest is Helm's bookkeeping.
func releaseStory(e *wire.Event) (*Story, Noise) {
	labels := gjson.GetBytes(e.Object, "metadata.labels")
	status, revision := labels.Get("status").Str, fmt.Sprintf("release %s, revision %s", labels.Get("name").Str, labels.Get("version").Str)
	operation, pending := strings.CutPrefix(status, "pending-")
	switch {
	case e.Type.Removes() && status == "deployed":
		return nil, 0 // Helm never does that.
	case e.Type == event.TypeAdded && pending:
		return &Story{Kind: Helm, Text: "Helm " + operation + " of " + revision, Whole: true}, 0
	case e.Type == event.TypeAdded && status == "deployed":
		return &Story{Kind: Helm, Text: "Helm " + revision + " is deployed", Whole: true}, 0
	case e.Type.Puts() && status == "failed":
		return &Story{Kind: Failed, Text: "Helm " + revision + " failed", Whole: true}, 0
	case e.Type.Puts() && status == "uninstalling":
		return &Story{Kind: Helm, Text: "Helm uninstall of " + revision, Whole: true}, 0
	}
	return nil, helmRecords
}

// IsRestart reports whether a change is that of `kubectl rollout restart`.
func IsRestart(c event.Change) bool {
	return c.Path == `spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]` && c.To != nil
}
