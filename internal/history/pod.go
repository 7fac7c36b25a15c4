package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// containerLists are the paths of a pod's containers' statuses.
var containerLists = []string{"status.initContainerStatuses", "status.containerStatuses"}

// editable is what people can change in a pod's spec. The rest changes only when it is scheduled.
const editable = `{"containers":spec.containers.#.{name,image,resources},"ephemeralContainers":spec.ephemeralContainers.#.{name}}`

// briefPod keeps what a pod's story needs of its earlier form, which is a small part of it.
func briefPod(body json.RawMessage) json.RawMessage {
	const statuses = `.#.{name,restartCount,state,lastState}`
	return []byte(gjson.GetBytes(body, `{"metadata":{metadata.deletionTimestamp},"spec":`+editable+`,"status":{status.reason,"conditions":status.conditions.#(type=="DisruptionTarget")#,`+
		`"initContainerStatuses":status.initContainerStatuses`+statuses+`,"containerStatuses":status.containerStatuses`+statuses+`}}`).Raw)
}

// startFailures are the reasons for which a container waits because it cannot start.
var startFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError", "RunContainerError"}

// podStory also reports whether someone has edited the pod's spec.
func (n *Narrator) podStory(ctx context.Context, described wire.Descriptions, e *wire.Event, earlier lookup) (story *Story, edited bool, err error) {
	var before json.RawMessage
	deleted := e.Type == event.TypeDeleted && !isTerminating(e.Object)
	if e.Type == event.TypeModified && mayMatter(e) {
		if before, err = earlier(ctx, e); err != nil {
			return nil, false, err
		}
		edited = before != nil && gjson.GetBytes(before, editable).Raw != gjson.GetBytes(e.Object, editable).Raw
		// With the earlier form gone, only the changes can tell what is new.
		known := before != nil || touches(e.Changes, "metadata.deletionTimestamp")
		deleted = known && isTerminating(e.Object) && !isTerminating(before)
		if story = containerStory(e, before); known && eviction(e.Object) != "" && eviction(before) == "" {
			return &Story{Kind: Evicted, Text: "was evicted (" + eviction(e.Object) + ")", Whole: true}, edited, nil
		}
	}
	phase := gjson.GetBytes(e.Object, "status.phase").Str
	if story != nil || !deleted || eviction(e.Object) != "" || phase == "Succeeded" || phase == "Failed" || !controllerOf(e.Object).Exists() {
		return story, edited, nil
	}
	if planned, err := n.planned(ctx, described, e, workloadsOf(e)...); planned || err != nil {
		return nil, edited, err
	}
	return &Story{Kind: Deleted, Text: "was deleted, outside a rollout or a scale-down", Whole: true}, edited, nil
}

// mayMatter spares the lookup of a pod's earlier form where no story or edit is possible.
func mayMatter(e *wire.Event) bool {
	all, generation := HasAllChanges(e.ObjectData), gjson.GetBytes(e.Object, "metadata.generation").Int()
	if all && (touches(e.Changes, "spec.containers") || touches(e.Changes, "spec.ephemeralContainers")) || !all && generation != 1 {
		return true
	}
	if isTerminating(e.Object) && (!all || touches(e.Changes, "metadata.deletionTimestamp")) {
		return true
	}
	return eviction(e.Object) != "" || containerStory(e, []byte("{}")) != nil
}

func isTerminating(body json.RawMessage) bool {
	return gjson.GetBytes(body, "metadata.deletionTimestamp").Str != ""
}

func controllerOf(body json.RawMessage) gjson.Result {
	return gjson.GetBytes(body, "metadata.ownerReferences.#(controller==true)")
}

// eviction returns why a pod is being evicted, or "".
func eviction(body json.RawMessage) string {
	if disruption := condition(body, "DisruptionTarget"); disruption.Get("status").Str == "True" {
		return reasonOf(disruption)
	}
	if gjson.GetBytes(body, "status.reason").Str == "Evicted" {
		return "Evicted"
	}
	return ""
}

// workloadsOf returns what may have asked for a pod's deletion, the best informed first. A ReplicaSet is named after its Deployment.
func workloadsOf(pod *wire.Event) []event.Ref {
	owner := controllerOf(pod.Object)
	ref := event.Ref{APIVersion: owner.Get("apiVersion").Str, Kind: owner.Get("kind").Str, Namespace: pod.Ref.Namespace, Name: owner.Get("name").Str}
	if name, ok := strings.CutSuffix(ref.Name, "-"+gjson.GetBytes(pod.Object, "metadata.labels.pod-template-hash").Str); ok && ref.Kind == "ReplicaSet" {
		return []event.Ref{{APIVersion: "apps/v1", Kind: "Deployment", Namespace: ref.Namespace, Name: name}, ref}
	}
	return []event.Ref{ref}
}

// containerStory tells of the containers that have failed since a pod's earlier form, which may be nil.
func containerStory(e *wire.Event, before json.RawMessage) *Story {
	// Containers are killed when their pod ends, and that is no failure of theirs.
	ending := isTerminating(e.Object) || eviction(e.Object) != "" || gjson.GetBytes(e.Object, "status.phase").Str == "Succeeded"
	var texts []string
	for _, list := range containerLists {
		restarts := list == "status.containerStatuses" && cmp.Or(gjson.GetBytes(e.Object, "spec.restartPolicy").Str, "Always") == "Always"
		for _, now := range gjson.GetBytes(e.Object, list).Array() {
			name := now.Get("name").Str
			was := gjson.GetBytes(before, list+".#(name=="+strconv.Quote(name)+")")
			end := newEnd(was, now, before != nil)
			switch code, reason := end.Get("exitCode").Int(), reasonOf(end); {
			case reason == "OOMKilled", !ending && (code == 137 || code == 143):
				texts = append(texts, fmt.Sprintf("container %s was killed (%s, exit code %d)", name, reason, code))
			case ending:
			case code != 0:
				texts = append(texts, fmt.Sprintf("container %s crashed (%s, exit code %d)", name, reason, code))
			case end.Exists() && restarts:
				texts = append(texts, fmt.Sprintf("container %s exited and is restarted (%s, exit code 0)", name, reason))
			case cannotStart(now) && !cannotStart(was):
				texts = append(texts, fmt.Sprintf("container %s cannot start (%s, image %s)", name, reasonOf(now.Get("state.waiting")), words.Shorten(now.Get("image").Str, 60)))
			}
		}
	}
	if texts == nil {
		return nil
	}
	text := strings.Join(texts, ", ")
	return &Story{Kind: Failed, Text: text, Whole: true, Key: fmt.Sprint(e.Key.Cluster, e.Ref.Namespace, stem("Pod", e.Ref.Name), text)}
}

// newEnd returns a container's newest termination that its earlier status lacks. A quick restart shows only in lastState.
func newEnd(was, now gjson.Result, wasKnown bool) gjson.Result {
	identity := func(end gjson.Result) string { return end.Get("[containerID,startedAt,finishedAt,exitCode]").Raw }
	for _, path := range []string{"state.terminated", "lastState.terminated"} {
		end := now.Get(path)
		seen := identity(end) == identity(was.Get("state.terminated")) || identity(end) == identity(was.Get("lastState.terminated"))
		if end.Exists() && !seen && (wasKnown || path == "state.terminated") {
			return end
		}
	}
	return gjson.Result{}
}

func cannotStart(status gjson.Result) bool {
	return slices.Contains(startFailures, status.Get("state.waiting.reason").Str)
}
