package serve

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewake/kubewake/internal/access"
)

// reviews has the kind of each resource by which a client asks about itself.
var reviews = map[schema.GroupVersionResource]string{
	authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"): "SelfSubjectAccessReview",
	authorizationv1.SchemeGroupVersion.WithResource("selfsubjectrulesreviews"):  "SelfSubjectRulesReview",
	authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews"):      "SelfSubjectReview",
}

// review answers a client's question about its own rights, which may come as JSON or as protobuf.
func (r *request) review(kind schema.GroupVersionKind) error {
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(writeTimeout)) // If that fails, so does the read.
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, maxBodyBytes))
	if err != nil {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("reading a body of at most %d bytes: %v", maxBodyBytes, err))
	}
	object, found, err := scheme.Codecs.UniversalDeserializer().Decode(body, &kind, nil)
	if err != nil || *found != kind {
		return apierrors.NewBadRequest("the body is no " + kind.Kind)
	}
	switch review := object.(type) {
	case *authorizationv1.SelfSubjectAccessReview:
		review.Status, err = r.access(review.Spec)
	case *authorizationv1.SelfSubjectRulesReview:
		review.Status, err = r.rules(review.Spec.Namespace)
	case *authenticationv1.SelfSubjectReview:
		review.Status.UserInfo = *cmp.Or(r.caller.User, &authenticationv1.UserInfo{Username: userName})
	}
	if err != nil {
		return err
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	writeJSON(r.w, http.StatusCreated, mediaJSON, object)
	return nil
}

func (r *request) access(spec authorizationv1.SelfSubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error) {
	refuse := func(why string) authorizationv1.SubjectAccessReviewStatus {
		return authorizationv1.SubjectAccessReviewStatus{Denied: true, Reason: why}
	}
	asked := spec.ResourceAttributes
	switch {
	case asked == nil && spec.NonResourceAttributes != nil && spec.NonResourceAttributes.Verb == "get":
		return authorizationv1.SubjectAccessReviewStatus{Allowed: true}, nil
	case asked == nil || !slices.Contains(readVerbs, asked.Verb) || asked.Subresource != "" && asked.Subresource != "status":
		return refuse("kubewake serves only get, list and watch of objects"), nil
	}
	for id, res := range r.cluster.resources {
		if id.GroupResource() != (schema.GroupResource{Group: asked.Group, Resource: asked.Resource}) {
			continue
		}
		right := access.Right{Verb: asked.Verb, Resource: id, Subresource: asked.Subresource, Namespace: asked.Namespace, Name: asked.Name}
		// kubectl sends its default namespace with any resource, but a request has none for one of the whole cluster.
		if !res.Namespaced {
			if right.Namespace = ""; id == coreNamespaces && asked.Verb == "get" {
				right.Namespace = asked.Name
			}
		}
		if allowed, err := r.caller.May(r.Context(), right); !allowed || res.covers(asked.Namespace) || !res.Namespaced {
			return authorizationv1.SubjectAccessReviewStatus{Allowed: allowed}, err
		}
	}
	return refuse("the stream does not have these objects"), nil
}

func (r *request) rules(namespace string) (status authorizationv1.SubjectRulesReviewStatus, _ error) {
	status.ResourceRules, status.NonResourceRules = []authorizationv1.ResourceRule{}, []authorizationv1.NonResourceRule{}
	if status.Incomplete = r.caller.Restricted(); status.Incomplete {
		status.EvaluationError = "rights to single objects are not listed"
	}
	for id := range r.cluster.resources {
		rule := authorizationv1.ResourceRule{APIGroups: []string{id.Group}, Resources: []string{id.Resource}}
		for _, verb := range readVerbs {
			asked := &authorizationv1.ResourceAttributes{Verb: verb, Group: id.Group, Resource: id.Resource, Namespace: namespace}
			answer, err := r.access(authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked})
			if err != nil {
				return status, err
			} else if answer.Allowed {
				rule.Verbs = append(rule.Verbs, verb)
			}
		}
		if rule.Verbs != nil {
			status.ResourceRules = append(status.ResourceRules, rule)
		}
	}
	return status, nil
}
