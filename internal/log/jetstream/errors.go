package jetstream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
)

// JetStream's error codes that nats.go has no name for.
const (
	codeNoPeers           jetstream.ErrorCode = 10005 // also the answer at max_ha_assets
	codeNoConsumerLeft    jetstream.ErrorCode = 10026
	codeNoTier            jetstream.ErrorCode = 10120
	codeInactiveThreshold jetstream.ErrorCode = 10153
)

// outageCodes are what a NATS cluster answers while it lacks a server or a leader.
var outageCodes = []jetstream.ErrorCode{
	codeNoPeers,
	10008, // temporarily unavailable
	10009, // not the leader
	10118, // the stream is offline
	10119, // the consumer is offline
}

// CodeOf returns the code with which JetStream refused a request, or zero.
func CodeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// IsFull reports whether a read failed because the stream or the account has as many consumers as it may.
func IsFull(err error) bool { return CodeOf(err) == codeNoConsumerLeft }

// Classify implements [log.Log].
func (s *Stream) Classify(err error) log.Fault {
	switch {
	case s.JS.Conn().IsClosed(), errors.Is(err, nats.ErrPermissionViolation):
		return log.Fatal
	case slices.Contains(outageCodes, CodeOf(err)), errors.Is(err, log.ErrLost), errors.Is(err, nats.ErrTimeout), errors.Is(err, nats.ErrReconnectBufExceeded):
		return log.Outage
	}
	return log.Refusal
}

// isRefusal reports whether the server has said no, and may well say so again.
func isRefusal(err error) bool {
	return CodeOf(err) == codeNoPeers || CodeOf(err) != 0 && !slices.Contains(outageCodes, CodeOf(err))
}

// Denial is a publish or a subscription that the NATS user's permissions forbid. It matches [nats.ErrPermissionViolation].
type Denial struct { //nolint:errname // It is also a plain value, which Denied returns.
	// Action is "publish" or "subscribe".
	Action  string
	Subject string
}

func (d Denial) Error() string {
	return fmt.Sprintf("the NATS user may not %s to %q; allow it in the user's permissions", d.Action, d.Subject)
}

func (Denial) Unwrap() error { return nats.ErrPermissionViolation }

var violation = regexp.MustCompile(`(?i)for (publish|subscription)[a-z ]* ("(?:[^"\\]|\\.)*")`)

// Denied returns the denial that an error from the server reports, if it reports one.
func Denied(err error) (Denial, bool) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return Denial{}, false
	}
	match := violation.FindStringSubmatch(err.Error())
	if match == nil {
		return Denial{}, false
	}
	subject, err := strconv.Unquote(match[2])
	if strings.EqualFold(match[1], "publish") {
		return Denial{"publish", subject}, err == nil
	}
	return Denial{"subscribe", subject}, err == nil
}

// Explain replaces a time-out with the [Denial] that caused it. NATS reports a denied subject on the
// connection, and the request just gets no answer. The request's subject must contain part.
func Explain(conn *nats.Conn, part string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) {
		if denial := deniedSince(conn, nil, part); denial != nil {
			return denial
		}
	}
	return err
}

// deniedSince returns a denial of a subject that contains part, unless it is the connection's error from before.
// A denied inbox is reported only once, so that counts however old it is.
func deniedSince(conn *nats.Conn, before error, part string) error {
	last := conn.LastError()
	denial, ok := Denied(last)
	if !ok {
		return nil
	}
	inbox, _, _ := strings.Cut(conn.NewInbox(), ".")
	if denial.Action == "subscribe" && strings.HasPrefix(denial.Subject, inbox+".") || !errors.Is(last, before) && strings.Contains(denial.Subject, part) {
		return denial
	}
	return nil
}
