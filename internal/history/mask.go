package history

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
)

// This file says which values may be shown. A terminal hides only a Secret's.
//
// A summary goes to a chat that more people read than may read the cluster. Credentials stand in env, args, annotations,
// ConfigMaps and any field of a custom resource, so only a list of what is safe can be complete.

// safeVersion matches the API groups whose fields are known. A custom resource's field may share a name and mean anything.
var safeVersion = regexp.MustCompile(`^((apps|batch|autoscaling)/)?v\w+$`)

const (
	// anyItem is a list's item in a path. A quoted name is left out, since a map's key is written in the same way.
	anyItem = `\[[^\]"]+\]`
	// quantity is an entry of a map of resource amounts.
	quantity = `resources\.(limits|requests)(\.[\w-]+|\["[^"]+"\])`
)

// safePath matches the whole path of each value that a summary shows.
var safePath = regexp.MustCompile(`^(` + strings.Join([]string{
	`spec\.((jobTemplate\.spec\.)?template\.spec\.)?(c|initC|ephemeralC)ontainers` + anyItem + `\.(image|imagePullPolicy|` + quantity + `)`,
	`spec\.(replicas|minReplicas|maxReplicas|parallelism|completions|paused|suspend|schedule|unschedulable|nodeName|` + quantity + `)`,
	`status\.(phase|replicas|\w+Replicas|observedGeneration|active|succeeded|failed)`,
	`status\.conditions` + anyItem + `\.(type|status)`,
	`status\.(c|initC)ontainerStatuses` + anyItem + `\.(image|ready|restartCount)`,
}, "|") + `)$`)

// IsPublic reports whether a summary may show what a field was and is.
func IsPublic(of event.Ref, c event.Change) bool {
	return safeVersion.MatchString(of.APIVersion) && safePath.MatchString(c.Path) &&
		!gjson.ParseBytes(c.From).IsObject() && !gjson.ParseBytes(c.To).IsObject()
}

// safeReasons are the Events whose messages Kubernetes builds from names and numbers, with the components that write them.
// Other messages, such as those of Unhealthy, Failed and FailedCreate, quote a command, its output, a URL or a rejected value.
var safeReasons = map[string][]string{
	"kubelet":                {"BackOff", "Pulling", "Pulled", "Created", "Started", "Killing", "Evicted", "NodeReady", "NodeNotReady"},
	"default-scheduler":      {"Scheduled", "Preempted"},
	"node-controller":        {"NodeNotReady"},
	"deployment-controller":  {"ScalingReplicaSet"},
	"replicaset-controller":  {"SuccessfulCreate", "SuccessfulDelete"},
	"statefulset-controller": {"SuccessfulCreate", "SuccessfulDelete"},
	"daemonset-controller":   {"SuccessfulCreate", "SuccessfulDelete"},
	"job-controller":         {"SuccessfulCreate", "Completed", "BackoffLimitExceeded", "DeadlineExceeded"},
}

// PublicMessage returns an Event's message if a summary may show it, and else "".
func PublicMessage(e gjson.Result) string {
	component := cmp.Or(e.Get("source.component").Str, e.Get("reportingComponent").Str, e.Get("reportingController").Str, e.Get("deprecatedSource.component").Str)
	if !slices.Contains(safeReasons[component], e.Get("reason").Str) {
		return ""
	}
	return cmp.Or(e.Get("message").Str, e.Get("note").Str)
}

// IsSecret reports whether a change's values are hidden even on a terminal. An annotation can repeat a Secret's values,
// and Helm's record of a release has that release's.
func IsSecret(of event.Ref, c event.Change) bool {
	return holdsSecrets(of) && !strings.HasPrefix(c.Path, "metadata.labels")
}

func holdsSecrets(ref event.Ref) bool {
	return manifest.IsSecret(ref) || strings.HasPrefix(ref.Name, "sh.helm.release.v1.")
}

// Forms returns the forms that were compared, each nil where the object was not there, and with a Secret's values masked.
func (d Difference) Forms() (before, after json.RawMessage, err error) {
	before, after = d.before, d.after
	if holdsSecrets(d.Ref) && before != nil {
		before, err = manifest.Masked(d.before, nil)
	}
	if holdsSecrets(d.Ref) && after != nil && err == nil {
		after, err = manifest.Masked(d.after, d.before)
	}
	return before, after, err
}
