package restore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

const fieldManager = "kubewake"

var errChanged = errors.New("it has changed since the plan was made; restore again to see how")

// check has the API server try a step. That shows what it would store, and what only a delete could change.
func (c *Cluster) check(ctx context.Context, s *Step, dryRun bool) {
	stored, err := c.write(ctx, s, []string{metav1.DryRunAll})
	if err == nil && s.Action == Update && !s.frees && !s.awaitsOwner() {
		// What differs may be only a newer server's default, or a webhook's work. Then no write would ever end the difference.
		if body, _ := stored.MarshalJSON(); s.expect(body) == nil && bytes.Equal(s.before, s.after) {
			s.Action, s.Changes = Unchanged, nil
			return
		}
	}
	switch {
	case s.Action == Update && apierrors.IsInvalid(err) && c.validAnew(ctx, s):
		s.suggestDelete(Blocked, "only a delete could change it: "+s.explain(err))
	case err != nil && dryRun:
		s.fail(s.explain(err))
	case err != nil:
		// An earlier step may remove the cause.
		s.note("the API server would refuse it now: %s", s.explain(err))
	case dryRun:
		s.Result = Accepted
	}
}

// validAnew reports whether the object could be created if the live one were gone. The server validates before it looks at the name.
func (c *Cluster) validAnew(ctx context.Context, s *Step) bool {
	anew := *s
	anew.Notes = nil
	_, err := c.send(ctx, &anew, nil, []string{metav1.DryRunAll})
	// A quota counts the live one, too.
	return apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// write sends a step on the condition that the object is as the plan showed it. A version that differs
// only in what the plan does not touch, such as status, will do: in an incident that changes faster than anyone can answer.
func (c *Cluster) write(ctx context.Context, s *Step, dryRun []string) (stored *unstructured.Unstructured, _ error) {
	live := s.live
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() (err error) {
		if stored, err = c.send(ctx, s, live, dryRun); !raced(err) {
			return err
		}
		var errGet error
		if live, errGet = c.get(ctx, s.id(), s.Ref.APIVersion); errGet == nil && !s.mayReplace(live) {
			return errChanged
		}
		return cmp.Or(errGet, err)
	})
	return stored, err
}

// mayReplace reports whether a live object has nothing that the plan did not show.
func (s *Step) mayReplace(live json.RawMessage) bool {
	if live == nil || terminating(live) {
		return false
	}
	if s.live == nil {
		// A controller gives a new namespace its default ServiceAccount, and its ConfigMap with the root CA.
		return manifest.Fixtures[s.id().kind] == s.Ref.Name && manifest.Remade(s.Ref, live)
	}
	before, after, err := s.shown(s.live, live)
	return err == nil && uidOf(live) == uidOf(s.live) && bytes.Equal(before, after)
}

// send creates the object, or replaces a live one at its version.
func (c *Cluster) send(ctx context.Context, s *Step, live json.RawMessage, dryRun []string) (stored *unstructured.Unstructured, err error) {
	body, _, err := s.over(live, false)
	object := new(unstructured.Unstructured)
	if err != nil || object.UnmarshalJSON(body) != nil { // The error would quote the object.
		return nil, errors.New("its form in the stream cannot be read")
	}
	if s.frees {
		unstructured.RemoveNestedField(object.Object, "spec", "claimRef", "uid")
		unstructured.RemoveNestedField(object.Object, "spec", "claimRef", "resourceVersion")
	}
	for client := c.resource(s.id(), s.Ref.APIVersion); ; {
		if live == nil {
			stored, err = client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
		} else {
			stored, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun})
		}
		if err == nil {
			s.noteLosses(object, stored)
		}
		if err == nil || s.id().kind != "Service" || !s.giveUpAddress(object, err) {
			return stored, err
		}
	}
}

// giveUpAddress takes out of a Service the address or port that the server could not allocate, so that it picks another.
func (s *Step) giveUpAddress(service *unstructured.Unstructured, refusal error) bool {
	text := refusal.Error()
	if !strings.Contains(text, "allocate") && !strings.Contains(text, "valid range") {
		return false
	}
	spec, _ := service.Object["spec"].(map[string]any)
	giveUp := func(from map[string]any, key, what string) bool {
		value, had := from[key]
		if delete(from, key); had {
			s.note("its old %s %v is not free, so it has another", what, value)
		}
		return had
	}
	ports, _ := spec["ports"].([]any)
	for i, port := range ports {
		if port, ok := port.(map[string]any); ok && strings.Contains(text, fmt.Sprintf("spec.ports[%d].nodePort", i)) {
			return giveUp(port, "nodePort", "node port")
		}
	}
	if strings.Contains(text, "HealthCheck NodePort") {
		return giveUp(spec, "healthCheckNodePort", "health check port")
	}
	if strings.Contains(text, "spec.clusterIP") {
		delete(spec, "clusterIPs")
		return giveUp(spec, "clusterIP", "cluster IP")
	}
	return false
}

// noteLosses names the fields that the server accepted and did not keep, as when a CRD has lost them or a webhook sets them.
func (s *Step) noteLosses(sent, stored *unstructured.Unstructured) {
	wanted, _ := sent.MarshalJSON() // Both were decoded from JSON.
	got, _ := stored.MarshalJSON()
	wanted, got, err := s.shown(wanted, got)
	if err != nil {
		return
	}
	lost := map[string]bool{}
	for _, c := range change.Between(wanted, got) {
		// The server adds to lists, and takes from a Service what its type has no use for.
		if c.From != nil && !gjson.ParseBytes(c.From).IsArray() && c.Path != "spec.clusterIP" {
			lost[c.Path] = true
		}
	}
	if len(lost) > 0 {
		s.note("the API server or a webhook overrides %s", words.Few(lost))
	}
}

// explain says why a write was refused. Validation and admission may quote a value, whole or in part, so for a Secret it has only the fields.
func (s *Step) explain(err error) string {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err.Error()
	}
	status, secret := refusal.Status(), manifest.IsSecret(s.Ref)
	var causes []string
	for _, cause := range cmp.Or(status.Details, &metav1.StatusDetails{}).Causes {
		switch {
		case cause.Field == "":
		case secret:
			causes = append(causes, cause.Field)
		case strings.Contains(cause.Message, "immutable"):
			causes = append(causes, cause.Field+" is immutable")
		default:
			// The rest of a message with many lines is a diff.
			line, _, _ := strings.Cut(strings.TrimPrefix(cause.Message, "Forbidden: "), "\n")
			causes = append(causes, cause.Field+": "+words.Shorten(line, 200))
		}
	}
	switch {
	case secret && len(causes) > 0:
		return "the API server refuses its " + strings.Join(causes, ", ")
	case secret:
		return fmt.Sprintf("the API server answers %d %s; its words are left out, since they may quote a value", status.Code, status.Reason)
	case len(causes) > 0 && status.Reason == metav1.StatusReasonInvalid:
		return strings.Join(causes, "; ")
	}
	return status.Message
}
