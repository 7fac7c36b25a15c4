package sources

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	errRewound    = errors.New("the API server is behind the feed's position")
	errLagging    = errors.New("the API server has not caught up with the feed's position: its watch cache lags")
	errInexact    = errors.New("the API server cannot list at the feed's position")
	errStuck      = errors.New("the API server cannot watch from the feed's position")
	errClosed     = errors.New("the watch ended at once: the API server may be unreachable")
	errSilent     = errors.New("the watch went silent, and did not end at the agreed time: a proxy or the connection to the API server hangs")
	errNoBookmark = errors.New("a bookmark is overdue")
	errIncomplete = errors.New("the API server sent an object with no name or no resourceVersion, so this resource cannot be followed; leave it out of the config")
)

// describe says what was tried, and what to change where that is known.
func (s *source) describe(verb string, err error) error {
	where, hint := "across the cluster", ""
	if s.spec.Namespace != "" {
		where = "in namespace " + s.spec.Namespace
	}
	switch code(err) {
	case http.StatusForbidden:
		hint = "; `kubewake rbac` prints the roles that the config needs"
	case http.StatusUnauthorized:
		hint = "; check the kubeconfig's credentials"
	case http.StatusBadRequest:
		hint = "; check the source's selectors"
	}
	return fmt.Errorf("%s %s %s: %w%s", verb, s.spec.Resource.GroupResource(), where, err, hint)
}

// code returns an error's HTTP status, whether it came as a response or inside a watch.
func code(err error) int32 {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code
	}
	return 0
}

// isExpired reports whether the server can no longer serve a position. If etcd was compacted exactly
// at the next change, that change has lost its previous value, and every watch gets a 500 and not a 410.
func isExpired(err error) bool {
	return code(err) == http.StatusGone ||
		code(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "etcd event received with PrevKv=nil")
}

// isTooLarge reports whether a resourceVersion lies in the server's future. Where the list goes
// to etcd, as it does up to Kubernetes 1.33, that can come as a 500 with etcd's error text.
func isTooLarge(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) ||
		code(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "required revision is a future revision")
}

// isUnsupported reports whether the server does not know an option of the request.
func isUnsupported(err error) bool {
	c := code(err)
	return c == http.StatusBadRequest || c == http.StatusUnprocessableEntity || c == http.StatusNotImplemented
}

// refusesFields reports whether the server will not take a request's field selector.
func refusesFields(err error) bool {
	return code(err) == http.StatusBadRequest && strings.Contains(strings.ToLower(err.Error()), "field")
}

// isAccessLost reports whether the credentials, the right or the resource itself are gone.
func isAccessLost(err error) bool {
	c := code(err)
	return c == http.StatusUnauthorized || c == http.StatusForbidden || c == http.StatusNotFound || c == http.StatusMethodNotAllowed
}

// isInternal reports whether the server failed by itself, as it does on a revision that it cannot decode.
func isInternal(err error) bool {
	return code(err) == http.StatusInternalServerError && !isExpired(err) && !isTooLarge(err)
}
