package serve

import (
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
		review.Status = r.access(review.Spec)
	case *authorizationv1.SelfSubjectRulesReview:
		review.Status = r.rules(review.Spec.Namespace)
	case *authenticationv1.SelfSubjectReview:
		review.Status.UserInfo = authenticationv1.UserInfo{Username: userName}
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	writeJSON(r.w, http.StatusCreated, mediaJSON, object)
	return nil
}

func (r *request) access(spec authorizationv1.SelfSubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	refuse := func(why string) authorizationv1.SubjectAccessReviewStatus {
		return authorizationv1.SubjectAccessReviewStatus{Denied: true, Reason: why}
	}
	asked := spec.ResourceAttributes
	switch {
	case asked == nil && spec.NonResourceAttributes != nil && spec.NonResourceAttributes.Verb == "get":
		return authorizationv1.SubjectAccessReviewStatus{Allowed: true}
	case asked == nil || !slices.Contains(readVerbs, asked.Verb) || asked.Subresource != "" && asked.Subresource != "status":
		return refuse("kubewake serves only get, list and watch of objects")
	}
	for id, res := range r.cluster.resources {
		if id.GroupResource() == (schema.GroupResource{Group: asked.Group, Resource: asked.Resource}) && (!res.Namespaced || res.covers(asked.Namespace)) {
			return authorizationv1.SubjectAccessReviewStatus{Allowed: true}
		}
	}
	return refuse("the stream does not have these objects")
}

func (r *request) rules(namespace string) authorizationv1.SubjectRulesReviewStatus {
	status := authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{}}
	for id, res := range r.cluster.resources {
		if !res.Namespaced || res.covers(namespace) {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{Verbs: readVerbs, APIGroups: []string{id.Group}, Resources: []string{id.Resource}})
		}
	}
	return status
}
