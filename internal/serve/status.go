package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func notFound(message string) error {
	return failure(http.StatusNotFound, metav1.StatusReasonNotFound, message)
}

func forbidden(message string) error {
	return failure(http.StatusForbidden, metav1.StatusReasonForbidden, message)
}

func unavailable(message string) error { return apierrors.NewServiceUnavailable(message) }

// readOnly refuses what only the cluster itself can do.
func readOnly(what string) error {
	return failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		fmt.Sprintf("this is kubewake's read-only record of the cluster's objects: for %s, use the cluster's own API server", what))
}

func tooMany(limit int, what string) error {
	return apierrors.NewTooManyRequests(fmt.Sprintf("kubewake serves at most %d %s at once: try again, or run more replicas", limit, what), 1)
}

// statusOf takes any error that has no status of its own for a failure to read the stream.
func statusOf(err error) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewServiceUnavailable("reading the stream: " + err.Error())
	}
	status := known.Status()
	status.Kind, status.APIVersion = "Status", "v1"
	return status
}

func writeError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	writeJSON(w, int(status.Code), mediaJSON, status)
}

func writeJSON[T any](w http.ResponseWriter, code int, media string, value T) {
	w.Header().Set("Content-Type", media)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}
