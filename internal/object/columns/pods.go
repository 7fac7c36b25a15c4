package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podColumns() []column {
	return []column{
		name(),
		text("Ready", "Ready containers, of all that should keep running.", podReady),
		text("Status", "The phase, or what is more telling about a container.", podStatus),
		text("Restarts", "How often containers were restarted, and when last.", podRestarts),
		age(),
		text("IP", "The pod's first address.", func(o *object) string { return cmp.Or(podIP(o), none) }).wide(),
		text("Node", "The node that the pod is bound to.", stringOr("spec.nodeName", none)).wide(),
		text("Nominated Node", "The node that is making room for the pod.", stringOr("status.nominatedNodeName", none)).wide(),
		text("Readiness Gates", "Readiness gates that are open, of all.", podGates).wide(),
	}
}

// container is an entry of a pod's containerStatuses or initContainerStatuses.
type container struct {
	ready, started, running, ended bool
	// failed is true only if ended is.
	failed bool
	// why says why it waits or how it ended. It is empty if it does neither, or waits and gives no reason.
	why      string
	restarts int64
	// lastEnd is zero if it is not known when the run before this one ended.
	lastEnd time.Time
}

func readContainer(status gjson.Result) container {
	state := status.Get("state")
	c := container{
		ready:    status.Get("ready").Bool(),
		started:  status.Get("started").Bool(),
		running:  state.Get("running").IsObject(),
		why:      state.Get("waiting.reason").Str,
		restarts: status.Get("restartCount").Int(),
		lastEnd:  status.Get("lastState.terminated.finishedAt").Time(),
	}
	if end := state.Get("terminated"); end.IsObject() {
		code := end.Get("exitCode").Int()
		how := fmt.Sprint("ExitCode:", code)
		if signal := end.Get("signal").Int(); signal != 0 {
			how = fmt.Sprint("Signal:", signal)
		}
		c.ended, c.failed, c.why = true, code != 0, cmp.Or(end.Get("reason").Str, how)
	}
	return c
}

// podSummary is what several of a pod's columns need.
type podSummary struct {
	// wanted counts the main containers and the sidecars, and ready those of them that are.
	ready, wanted int
	// initStatus names the init container's step that the pod is held at. It is empty past the last.
	initStatus string
	// main is empty while the pod initializes, since the main containers' statuses say nothing then.
	main []container
	// counted are those whose restarts are shown: the init containers so far, and later only those that keep running.
	counted []container
}

func (o *object) summary() *podSummary {
	if o.pod != nil {
		return o.pod
	}
	p := &podSummary{wanted: int(o.get("spec.containers.#").Int())}
	o.pod = p
	inits, isSidecar := o.get("spec.initContainers").Array(), map[string]bool{}
	for _, spec := range inits {
		if spec.Get("restartPolicy").Str == "Always" {
			isSidecar[spec.Get("name").Str] = true
		}
	}
	p.wanted += len(isSidecar)

	var sidecars []container
	for i, status := range o.get("status.initContainerStatuses").Array() {
		c, sidecar := readContainer(status), isSidecar[status.Get("name").Str]
		p.counted = append(p.counted, c)
		if sidecar {
			sidecars = append(sidecars, c)
		}
		done := c.ended && !c.failed
		if !done && (!sidecar || !c.started) {
			p.initStatus = "Init:" + c.why
			if !c.ended && (c.why == "" || c.why == "PodInitializing") {
				p.initStatus = fmt.Sprintf("Init:%d/%d", i, len(inits))
			}
			break
		}
		if !done && c.ready {
			p.ready++
		}
	}
	// A sidecar that fails later holds up the init steps again, while the main containers run on.
	if p.initStatus != "" && !o.holds("Initialized") {
		return p
	}
	for _, status := range o.get("status.containerStatuses").Array() {
		c := readContainer(status)
		p.main = append(p.main, c)
		if c.serving() {
			p.ready++
		}
	}
	p.counted = slices.Concat(sidecars, p.main)
	return p
}

func (c container) serving() bool { return c.ready && c.running && c.why == "" }

func podReady(o *object) string {
	p := o.summary()
	return fmt.Sprintf("%d/%d", p.ready, p.wanted)
}

func podStatus(o *object) string {
	phase, reason := o.str("status.phase"), o.str("status.reason")
	switch {
	case o.deleting() && reason == "NodeLost":
		return "Unknown"
	case o.deleting() && phase != "Succeeded" && phase != "Failed":
		return "Terminating"
	case o.condition("PodScheduled").Get("reason").Str == "SchedulingGated":
		reason = "SchedulingGated"
	}
	p := o.summary()
	var first, firstFailure string
	for _, c := range p.main {
		first = cmp.Or(first, c.why)
		if c.failed {
			firstFailure = cmp.Or(firstFailure, c.why)
		}
	}
	status := cmp.Or(first, p.initStatus, reason, phase)
	// One container that has completed does not speak for the others.
	switch serving := slices.ContainsFunc(p.main, container.serving); {
	case status != "Completed":
		return status
	case serving && o.holds("Ready"):
		return "Running"
	case serving:
		return cmp.Or(firstFailure, "NotReady")
	}
	return cmp.Or(firstFailure, status)
}

func podRestarts(o *object) string {
	var count int64
	var last time.Time
	for _, c := range o.summary().counted {
		count += c.restarts
		if c.lastEnd.After(last) {
			last = c.lastEnd
		}
	}
	if count == 0 || last.IsZero() {
		return strconv.FormatInt(count, 10)
	}
	return fmt.Sprintf("%d (%s ago)", count, o.since(last))
}

func podIP(o *object) string { return cmp.Or(o.str("status.podIP"), o.str("status.podIPs.0.ip")) }

func podGates(o *object) string {
	gates, open := o.get("spec.readinessGates.#.conditionType").Array(), 0
	if len(gates) == 0 {
		return none
	}
	for _, gate := range gates {
		if o.holds(gate.Str) {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(gates))
}

// podRowConditions marks a pod that will not run again, which clients may dim or hide.
func podRowConditions(o *object) []metav1.TableRowCondition {
	phase := o.str("status.phase")
	if phase != "Succeeded" && phase != "Failed" {
		return nil
	}
	return []metav1.TableRowCondition{{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: phase, Message: "The pod has ended."}}
}
