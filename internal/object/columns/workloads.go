package columns

import (
	"cmp"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
)

func replicaColumns(selects func(*object) string) []column {
	return []column{
		name(),
		integer("Desired", "Pods that are asked for.", numberAt("spec.replicas")),
		integer("Current", "Pods that exist.", numberAt("status.replicas")),
		integer("Ready", "Pods that are ready.", numberAt("status.readyReplicas")),
		age(), containers("spec"), images("spec"), podSelector(selects),
	}
}

func deploymentColumns() []column {
	return []column{
		name(), readyReplicas(),
		integerAsString("Up-to-date", "Pods of the current template.", numberAt("status.updatedReplicas")),
		integerAsString("Available", "Pods that have been ready for long enough.", numberAt("status.availableReplicas")),
		age(), containers("spec"), images("spec"), podSelector(selectorAt("spec.selector")),
	}
}

func statefulSetColumns() []column {
	return []column{name(), readyReplicas(), age(), containers("spec"), images("spec")}
}

func daemonSetColumns() []column {
	return []column{
		name(),
		integer("Desired", "Nodes that should run the pod.", numberAt("status.desiredNumberScheduled")),
		integer("Current", "Nodes that should run the pod, and do.", numberAt("status.currentNumberScheduled")),
		integer("Ready", "Nodes where the pod is ready.", numberAt("status.numberReady")),
		integer("Up-to-date", "Nodes whose pod is of the current template.", numberAt("status.updatedNumberScheduled")),
		integer("Available", "Nodes where the pod has been ready for long enough.", numberAt("status.numberAvailable")),
		text("Node Selector", "The labels that a node needs to get the pod.", labelsAt("spec.template.spec.nodeSelector")),
		age(), containers("spec"), images("spec"), podSelector(selectorAt("spec.selector")),
	}
}

func jobColumns() []column {
	return []column{
		name(),
		text("Status", "How the job ended, or where it stands.", jobStatus),
		text("Completions", "Pods that succeeded, of those that must.", jobCompletions),
		text("Duration", "The time from its start to its completion, or until now.", jobDuration),
		age(), containers("spec"), images("spec"), podSelector(selectorAt("spec.selector")),
	}
}

func jobStatus(o *object) string {
	for _, status := range []string{"Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet"} {
		if status == "Terminating" && o.deleting() || status != "Terminating" && o.holds(status) {
			return status
		}
	}
	return "Running"
}

func jobCompletions(o *object) string {
	succeeded, wanted, parallel := o.get("status.succeeded").Int(), o.str("spec.completions"), o.get("spec.parallelism").Int()
	if wanted == "" && parallel > 1 {
		return fmt.Sprintf("%d/1 of %d", succeeded, parallel)
	}
	return fmt.Sprintf("%d/%s", succeeded, cmp.Or(wanted, "1"))
}

func jobDuration(o *object) string {
	start, end := o.get("status.startTime").Time(), o.get("status.completionTime").Time()
	switch {
	case start.IsZero():
		return ""
	case end.IsZero():
		return o.since(start)
	}
	return duration.HumanDuration(end.Sub(start))
}

func cronJobColumns() []column {
	const job = "spec.jobTemplate.spec"
	return []column{
		name(),
		text("Schedule", "When jobs start, as cron writes it.", stringAt("spec.schedule")),
		text("Timezone", "The zone that the schedule is read in.", stringOr("spec.timeZone", none)),
		newColumn("boolean", "Suspend", "Whether new jobs are held back.", func(o *object) string {
			switch o.str("spec.suspend") {
			case "true":
				return "True"
			case "false":
				return "False"
			}
			return unset
		}),
		integer("Active", "Jobs that are running.", numberAt("status.active.#")),
		text("Last Schedule", "How long ago a job was last started.", func(o *object) string {
			if last := o.get("status.lastScheduleTime").Time(); !last.IsZero() {
				return o.since(last)
			}
			return none
		}),
		age(), containers(job), images(job), podSelector(selectorAt(job + ".selector")),
	}
}

func readyReplicas() column {
	return text("Ready", "Ready pods, of those that are asked for.", func(o *object) string {
		return fmt.Sprintf("%d/%d", o.get("status.readyReplicas").Int(), o.get("spec.replicas").Int())
	})
}

// containers and images take the path of what holds the pod template.
func containers(holder string) column {
	return text("Containers", "The names of the template's containers.", listAt(holder+".template.spec.containers.#.name")).wide()
}

func images(holder string) column {
	return text("Images", "The images of the template's containers.", listAt(holder+".template.spec.containers.#.image")).wide()
}

func podSelector(read func(*object) string) column {
	return text("Selector", "The labels of the pods that belong to it.", read).wide()
}

// labelsAt reads a selector that is a plain map.
func labelsAt(path string) func(*object) string {
	return func(o *object) string {
		set := labels.Set{}
		for key, value := range o.get(path).ForEach {
			set[key.Str] = value.Str
		}
		return labels.FormatLabels(set)
	}
}

// selectorAt reads one with matchLabels and matchExpressions.
func selectorAt(path string) func(*object) string {
	return func(o *object) string {
		var selector metav1.LabelSelector
		if json.Unmarshal([]byte(o.get(path).Raw), &selector) != nil {
			return none
		}
		return metav1.FormatLabelSelector(&selector)
	}
}
