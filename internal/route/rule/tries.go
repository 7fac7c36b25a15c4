package rule

import (
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/kubewake/kubewake/internal/wait"
)

const (
	shortestWait = 250 * time.Millisecond
	longestWait  = 30 * time.Second
	// longestRetryAfter keeps one wrong header from stopping a route until retention has overtaken it.
	longestRetryAfter = time.Hour
)

// Failure is a try that did not deliver.
type Failure struct {
	// Cause holds no credential, and nothing of the object.
	Cause string
	// Rejected means that the same request would fail again. [Rejections] tells whether others may get through.
	Rejected bool
	// Unreachable means that the receiver saw nothing of the event, so that any other would have failed too.
	Unreachable bool
	// RetryAfter is how long the receiver asked to be left alone, or zero.
	RetryAfter time.Duration
}

// Judge reads a receiver's answer. It returns nil for a delivery.
// A status that says nothing about the event, such as 405 or 410, is the route's to wait out: every event would get it.
func Judge(status int, retryAfter string, now time.Time) *Failure {
	if status >= 200 && status < 300 {
		return nil
	}
	f := &Failure{Cause: "answered " + strconv.Itoa(status)}
	if text := http.StatusText(status); text != "" {
		f.Cause += " " + text
	}
	switch {
	case status == http.StatusBadRequest, status == http.StatusConflict, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		f.Rejected = true
		return f
	case status >= 300 && status < 400:
		f.Cause += ", and no redirect is followed; use the final URL"
	}
	if seconds, err := strconv.ParseFloat(retryAfter, 64); err == nil && seconds > 0 {
		f.RetryAfter = time.Duration(min(seconds, longestRetryAfter.Seconds()) * float64(time.Second))
	} else if at, err := http.ParseTime(retryAfter); err == nil {
		f.RetryAfter = min(max(at.Sub(now), 0), longestRetryAfter)
	}
	return f
}

// Tries follows the failures of one event. The zero value has seen none.
type Tries struct {
	// Failures counts all failures, and Rejections those that were rejections.
	Failures, Rejections int

	waits *backoff.ExponentialBackOff
}

// After returns how long to wait after a failure.
func (t *Tries) After(f *Failure) time.Duration {
	if t.waits == nil {
		t.waits = wait.Backoff(shortestWait, longestWait)
		t.waits.Multiplier, t.waits.RandomizationFactor = 2, 0
	}
	t.Failures++
	if f.Rejected {
		t.Rejections++
	}
	return max(t.waits.NextBackOff(), f.RetryAfter)
}
