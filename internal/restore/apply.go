package restore

import (
	"context"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubewake/kubewake/internal/object/manifest"
)

const (
	// settleTimeout is how long the cluster gets to act on a new Namespace or CRD.
	settleTimeout  = 30 * time.Second
	settleInterval = 200 * time.Millisecond
)

// Apply writes a plan, and gives each step its result. It goes on past a failure. Once ctx has ended
// it begins no other step, but finishes the one in hand, so that every result is known.
func (c *Cluster) Apply(ctx context.Context, p *Plan, begin func(*Step)) {
	w := &writer{Cluster: c, plan: p, releases: map[string]release{}}
	finishing := context.WithoutCancel(ctx)
	var unowned []*Step
	for _, s := range p.Steps {
		if !s.Action.Writes() || ctx.Err() != nil {
			continue
		}
		begin(s)
		awaitsOwner := s.awaitsOwner()
		if w.apply(finishing, s); s.Result == Done && awaitsOwner {
			unowned = append(unowned, s)
		}
	}
	// A Secret or a claim goes before its owner, whose operator would otherwise make an empty one.
	for _, s := range unowned {
		err := c.edit(finishing, s, func(object *unstructured.Unstructured) { object.SetOwnerReferences(s.references(false)) })
		if err != nil {
			s.fail("it is back without its owners: " + s.explain(err))
		} else if s.awaitsOwner() {
			s.note("without an owner that is not back")
		}
	}
}

// writer is one run of [Cluster.Apply].
type writer struct {
	*Cluster
	plan *Plan
	// releases caches Helm's, by namespace and name.
	releases map[string]release
	// late is set once a wait has timed out, so that not every later object waits as long.
	late bool
}

func (w *writer) apply(ctx context.Context, s *Step) {
	before := w.plan.prerequisite(s)
	if before != nil && before.Action == Create && before.Result != Done {
		s.fail("it needs " + before.Name() + ", which is not back")
		return
	}
	var stored *unstructured.Unstructured
	var err error
	w.await(ctx, func() bool {
		stored, err = w.write(ctx, s, nil)
		return before == nil || !tooEarly(err)
	})
	if err != nil {
		s.fail(s.explain(err))
		return
	}
	s.Result, s.uid = Done, stored.GetUID()
	if s.volume != nil && s.volume.Result != Done {
		s.fail("it stays Pending, since its volume was not freed")
	}
	if manifest.IsCRD(s.Ref) && !w.await(ctx, func() bool { return w.established(ctx, s) }) {
		s.fail("it was written, but the API server has not established it")
	}
	if err := w.handOver(ctx, s, stored); err != nil {
		s.note("a server-side apply may conflict with the field manager %s: %s", fieldManager, s.explain(err))
	}
}

// await tries until done, and reports whether that was in time.
func (w *writer) await(ctx context.Context, done func() bool) bool {
	if done() {
		return true
	}
	poll := func(context.Context) (bool, error) { return done(), nil }
	w.late = w.late || wait.PollUntilContextTimeout(ctx, settleInterval, settleTimeout, false, poll) != nil
	return !w.late
}

// tooEarly reports whether a refusal may come from an API server or a controller that has yet to see an earlier step.
func tooEarly(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "was found"))
}

func (w *writer) established(ctx context.Context, crd *Step) bool {
	live, _ := w.get(ctx, crd.id(), "")
	return gjson.GetBytes(live, `status.conditions.#(type=="Established").status`).Str == "True"
}

// edit changes the object that a step has written, beside the controllers that have begun to work on it.
func (c *Cluster) edit(ctx context.Context, s *Step, change func(*unstructured.Unstructured)) error {
	client := c.resource(s.id(), s.Ref.APIVersion)
	return retry.RetryOnConflict(wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 2}, func() error {
		object, err := client.Get(ctx, s.Ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if object.GetUID() != s.uid {
			return errChanged
		}
		change(object)
		_, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	})
}
