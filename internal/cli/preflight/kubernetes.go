package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/kube/rbac"
)

const requestTimeout = 20 * time.Second

func checkKubernetes(ctx context.Context, cfg *config.Config, r *report) (plan.Plan, error) {
	rc, err := kube.RESTConfig(cfg.Kubernetes)
	if err != nil {
		return plan.Plan{}, err
	}
	rc.Timeout = requestTimeout // Nothing here watches.
	planned, err := plan.Resolve(ctx, rc, cfg)
	if err != nil {
		return planned, err
	}
	for _, waiting := range planned.Waiting {
		r.fail("resource %s: %s", waiting.Resource, waiting.Reason)
	}
	if len(planned.Waiting) == 0 {
		r.ok("resources: all are served (sources: %d, feeds: %d)", len(planned.Sources), len(planned.Feeds))
	}
	checkMeaning(ctx, rc, cfg, planned, r)
	if err := checkRights(ctx, rc, needed(cfg, planned), r); err != nil {
		return planned, err
	}
	return planned, checkFieldSelectors(ctx, rc, planned, r)
}

// checkMeaning fails what can match nothing in this cluster, and warns of what may be deliberate.
func checkMeaning(ctx context.Context, rc *rest.Config, cfg *config.Config, planned plan.Plan, r *report) {
	findings, err := plan.Review(ctx, rc, cfg, planned)
	for _, f := range findings {
		if f.Mistake {
			r.fail("%s", f.Text)
		} else {
			r.warn("%s", f.Text)
		}
	}
	if err != nil {
		r.warn("some paths and filters are not checked: %v", err)
	}
}

// needed returns the rights that the plan uses. A source with a namespaceSelector is
// checked only in the namespaces that match now, so that one with a RoleBinding in each passes.
func needed(cfg *config.Config, planned plan.Plan) []rbac.Right {
	var rights []rbac.Right
	for _, feed := range planned.Feeds {
		rights = append(rights, rbac.Follow(feed.Resource.GVR.GroupResource(), feed.Namespace)...)
	}
	if slices.ContainsFunc(cfg.Sources, func(s config.Source) bool { return s.NamespaceSelector != nil }) {
		rights = append(rights, rbac.Follow(rbac.Namespaces, "")...)
	}
	rights = append(rights, rbac.Lease(cfg, kube.OwnNamespace())...)
	seen := map[rbac.Right]bool{}
	return slices.DeleteFunc(rights, func(right rbac.Right) bool {
		repeated := seen[right]
		seen[right] = true
		return repeated
	})
}

func checkRights(ctx context.Context, rc *rest.Config, rights []rbac.Right, r *report) error {
	client, err := authorization.NewForConfig(rc)
	if err != nil {
		return err
	}
	// The API server takes a request for a namespace to be in that namespace.
	identity := rbac.Identity
	identity.Namespace = identity.Name
	asked := append(slices.Clone(rights), identity)
	allowed := make([]bool, len(asked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, right := range asked {
		group.Go(func() error {
			review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: right.Namespace, Group: right.Group, Resource: right.Resource, Name: right.Name, Verb: right.Verb,
				}},
			}, metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("asking whether the user may %s: %w", right, err)
			}
			allowed[i] = review.Status.Allowed
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, right := range rights {
		if !allowed[i] {
			r.fail("RBAC: may not %s; `kubewake rbac` prints the rule", right)
		}
	}
	if !slices.Contains(allowed[:len(rights)], false) {
		r.ok("RBAC: all %d rights are granted", len(rights))
	}
	if !allowed[len(rights)] {
		r.warn("RBAC: may not get namespaces kube-system, so the bridge cannot notice a kubeconfig that points at another cluster")
	}
	return nil
}

// checkFieldSelectors tries each source's, since only the API server knows which fields a resource allows.
func checkFieldSelectors(ctx context.Context, rc *rest.Config, planned plan.Plan, r *report) error {
	client, err := metadata.NewForConfig(rc)
	if err != nil {
		return err
	}
	for _, feed := range firstFeeds(planned) {
		if feed.Config.FieldSelector == "" {
			continue
		}
		objects := client.Resource(feed.Resource.GVR).Namespace(feed.Namespace)
		_, err := objects.List(ctx, metav1.ListOptions{FieldSelector: withoutNamespaceTerms(feed.FieldSelector), Limit: 1})
		if err != nil && !apierrors.IsForbidden(err) {
			r.fail("resource %s: fieldSelector %q: %v", feed.Config.Resource, feed.Config.FieldSelector, err)
		}
	}
	return nil
}

// withoutNamespaceTerms leaves out what a feed applies by itself where the API server will not.
func withoutNamespaceTerms(text string) string {
	selector, err := fields.ParseAndTransformSelector(text, func(field, value string) (string, string, error) {
		if field == "metadata.namespace" {
			return "", "", nil
		}
		return field, value, nil
	})
	if err != nil {
		return text
	}
	return selector.String()
}

// firstFeeds returns one feed of each source.
func firstFeeds(planned plan.Plan) []plan.Feed {
	return slices.CompactFunc(slices.Clone(planned.Feeds), func(a, b plan.Feed) bool { return a.Source == b.Source })
}
