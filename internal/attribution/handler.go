package attribution

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// maxBody holds two forms of the largest object that the API server takes.
	maxBody          = 7 << 20
	maxBytesInFlight = 4 * maxBody
)

// ServeHTTP answers a review. A refusal allows the write too, since the webhook fails open.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, status := s.answer(w, r)
	if s.reviews.WithLabelValues(result).Inc(); status != http.StatusOK {
		http.Error(w, http.StatusText(status), status)
	}
}

// answer writes only a success. result is a metric's label.
func (s *Service) answer(w http.ResponseWriter, r *http.Request) (result string, status int) {
	if subtle.ConstantTimeCompare([]byte(strings.TrimPrefix(r.URL.Path, "/")), s.token) != 1 {
		return "unauthorized", http.StatusForbidden
	}
	lose := func(status int) (string, int) {
		s.send(note{Asked: true, Lost: true})
		return "lost", status
	}
	size := r.ContentLength
	if size < 0 {
		size = maxBody
	}
	switch {
	case size > maxBody:
		return lose(http.StatusRequestEntityTooLarge)
	case !s.room.TryAcquire(size):
		return lose(http.StatusTooManyRequests)
	}
	defer s.room.Release(size)
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		return lose(http.StatusRequestEntityTooLarge)
	}
	q, ok := parseRequest(body.Bytes())
	if !ok {
		return "malformed", http.StatusBadRequest
	}
	if result = "relayed"; !s.relay(q.review(s.token)) {
		result = "lost"
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%s,"allowed":true}}`, wire.Encode(q.UID))
	return result, http.StatusOK
}
