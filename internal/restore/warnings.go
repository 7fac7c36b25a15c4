package restore

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

// reconcilers has the marks that GitOps tools leave in an object's metadata.
var reconcilers = []struct{ tool, mark string }{
	{"Argo CD", `annotations.argocd\.argoproj\.io/tracking-id`},
	{"Argo CD", `labels.argocd\.argoproj\.io/instance`},
	{"Argo CD", `managedFields.#(manager%"argocd-*")`},
	{"Flux", `labels.kustomize\.toolkit\.fluxcd\.io/name`},
	{"Flux", `labels.helm\.toolkit\.fluxcd\.io/name`},
}

const autoscalerKind = "HorizontalPodAutoscaler.autoscaling"

func (s *Step) changes(path string) bool {
	return s.Action == Update && slices.ContainsFunc(s.Changes, func(c event.Change) bool { return c.Path == path })
}

// warn says what will undo the plan, and what follows from it that its user may not expect.
func (p *Plan) warn() {
	named := map[string]map[string]bool{}
	add := func(format, name string) {
		if named[format] == nil {
			named[format] = map[string]bool{}
		}
		named[format][name] = true
	}
	for _, s := range p.Steps {
		name := words.ObjectName(s.Ref.Namespace, s.Ref.Name)
		if release, isRelease := releaseOfSecret(s.Ref); isRelease && s.Action == Newer {
			add("Helm still takes a newer revision for the current one of %s, until you delete that Secret or upgrade", release)
		} else if isRelease && s.Action == Skip && p.live.absent(s.id()) {
			add("Helm has lost revisions of %s, which are in those Secrets; `helm upgrade --install` with your values adopts the restored objects", release)
		}
		if s.Action == Unchanged && s.lacksValues() {
			add("the stream lacks the values of these Secrets, but they have not changed: %s", name)
		}
		if !s.Action.Writes() {
			continue
		}
		for _, r := range reconcilers {
			if gjson.GetBytes(s.live, "metadata."+r.mark).Exists() || gjson.GetBytes(s.object.Body, "metadata."+r.mark).Exists() {
				add(r.tool+" will undo the restore of %s; pause it, or revert the change in Git", s.Name())
			}
		}
		if scaler := p.autoscalerOf(s); scaler != "" {
			s.note("the autoscaler %s will undo the change to spec.replicas", scaler)
		}
		if s.id().kind == "CronJob.batch" && s.changes("spec.suspend") && !gjson.GetBytes(s.after, "spec.suspend").Bool() {
			s.note("a run that it missed while suspended may start at once")
		}
	}
	for _, format := range slices.Sorted(maps.Keys(named)) {
		p.Warnings = append(p.Warnings, fmt.Sprintf(format, words.Few(named[format])))
	}
}

// autoscalerOf returns the name of an autoscaler, live or restored, of an object whose replicas the step changes.
func (p *Plan) autoscalerOf(s *Step) string {
	if !s.changes("spec.replicas") {
		return ""
	}
	scalers := slices.Clone(p.live.autoscalers[s.Ref.Namespace])
	for _, other := range p.Steps {
		if other.Action.Writes() && other.id().kind == autoscalerKind && other.Ref.Namespace == s.Ref.Namespace {
			scalers = append(scalers, other.object.Body)
		}
	}
	for _, scaler := range scalers {
		if target := gjson.GetBytes(scaler, "spec.scaleTargetRef"); target.Get("kind").Str == s.Ref.Kind && target.Get("name").Str == s.Ref.Name {
			return gjson.GetBytes(scaler, "metadata.name").Str
		}
	}
	return ""
}

// releaseOfSecret returns the Helm release, with its namespace, of which a Secret holds a revision.
func releaseOfSecret(ref event.Ref) (release string, ok bool) {
	name, ok := strings.CutPrefix(ref.Name, "sh.helm.release.v1.")
	revision := strings.LastIndex(name, ".v")
	if !ok || revision < 0 || !manifest.IsSecret(ref) {
		return "", false
	}
	return words.ObjectName(ref.Namespace, name[:revision]), true
}
