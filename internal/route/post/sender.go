package post

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/internal/route/rule"
)

const (
	// Connections is how many requests a webhook has in flight at most.
	Connections = 32
	// maxAnswer is how much of an answer is read, so that its connection can be used again.
	maxAnswer = 64 << 10
)

// Sender posts to one route's receiver. It reads the route's files for each request. It is safe for concurrent use.
type Sender struct {
	*Format
	// Workers is how many notices may be in flight. For Slack it is one, so that a channel reads in the stream's order.
	Workers int
	// Interval is the least time between requests, or zero if the route has no rate.
	Interval time.Duration

	kind    string
	webhook config.Webhook
	// Each of these gives a file's current content, or "" if the route has no such file.
	url, secret, token func() string
	clients            clients
	gate               *gate
}

// Open checks a route's files, and returns its sender.
func Open(route config.Route, gates *Gates) (*Sender, error) {
	kind, address := route.Destination()
	s := &Sender{Workers: 1, Interval: slackPace, kind: kind, webhook: config.Webhook{Timeout: config.DefaultTimeout}, gate: &gate{}}
	if route.Webhook != nil {
		s.Workers, s.Interval, s.webhook = Connections, route.Webhook.Rate.Interval(), *route.Webhook
	}
	var problems []error
	read := func(key, value, path string) func() string {
		content, err := natsconn.Secret(kind+"."+key, value, path)
		problems = append(problems, err)
		return func() string { return strings.TrimSpace(content()) }
	}
	s.url, s.secret, s.token = read("urlFile", address.URL, address.URLFile), read("secretFile", "", s.webhook.SecretFile), read("tokenFile", "", s.webhook.TokenFile)
	s.clients.authorities = read("caFile", "", s.webhook.CAFile)
	err := cmp.Or(problems...)
	if err == nil {
		s.Format, err = NewFormat(route, s.token)
	}
	if err == nil {
		_, _, err = s.prepare(context.Background(), "", nil)
	}
	if err != nil {
		return nil, err
	}
	if s.Interval > 0 {
		s.gate = gates.of(s.url(), s.token())
	}
	return s, nil
}

// Close drops the idle connections.
func (s *Sender) Close() { s.clients.close() }

// Wait returns how long it is until the receiver may get a request. After zero, the caller should make one.
func (s *Sender) Wait() time.Duration { return s.gate.enter(s.Interval) }

// Send makes one try. It returns nil if the receiver took the notice.
func (s *Sender) Send(ctx context.Context, n *rule.Notice) *rule.Failure {
	body, err := s.Body(n)
	if err != nil {
		return &rule.Failure{Cause: err.Error(), Rejected: true}
	}
	ctx, cancel := context.WithTimeout(ctx, s.webhook.Timeout)
	defer cancel()
	client, request, err := s.prepare(ctx, n.ID, body)
	if err != nil {
		return &rule.Failure{Cause: err.Error(), Unreachable: true}
	}
	response, err := client.Do(request)
	if err != nil {
		s.gate.leave(s.Interval)
		cause, ok := errors.AsType[*net.OpError](err)
		return &rule.Failure{Cause: s.describe(request.URL, err), Unreachable: ok && cause.Op == "dial"}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // The status has said all that matters.
	failure := rule.Judge(response.StatusCode, response.Header.Get("Retry-After"), time.Now())
	if failure == nil {
		s.gate.leave(s.Interval)
		return nil
	}
	s.gate.leave(max(s.Interval, failure.RetryAfter))
	failure.Cause = request.URL.Host + " " + failure.Cause
	if s.kind == "slack" && slackError.Match(answer) {
		failure.Cause += ": " + string(answer)
	}
	return failure
}

// slackError is an answer such as channel_is_archived. Any other may repeat the URL or the object, and is not shown.
var slackError = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,6}$`)

func (s *Sender) prepare(ctx context.Context, id string, body []byte) (*http.Client, *http.Request, error) {
	address := s.url()
	if _, err := config.ParseHTTPURL(address); err != nil {
		return nil, nil, fmt.Errorf("what %s.urlFile holds %w", s.kind, err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, errors.New("no request can be made of the URL")
	}
	request.Header.Set("Content-Type", s.contentType)
	request.Header.Set("User-Agent", "kubewake/"+version.Version())
	token, placed := s.token(), s.usesToken
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' }) {
		return nil, nil, errors.New("webhook.tokenFile holds more than one line; keep only the token in it")
	}
	for name, value := range s.webhook.Headers {
		placed = placed || config.TokenInHeader.MatchString(value)
		request.Header.Set(name, config.TokenInHeader.ReplaceAllLiteralString(value, token))
	}
	if token != "" && !placed {
		request.Header.Set("Authorization", "Bearer "+strings.TrimPrefix(token, "Bearer "))
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	if secrets := s.secret(); s.webhook.SecretFile != "" {
		signature, err := sign(secrets, id, timestamp, body)
		if err != nil {
			return nil, nil, err
		}
		request.Header.Set("Webhook-Signature", signature)
	}
	client, err := s.clients.current()
	return client, request, err
}

// describe words a request's error without the URL, which net/http puts before it.
func (s *Sender) describe(u *url.URL, err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("%s gave no answer in %s", u.Host, s.webhook.Timeout)
	}
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err
	}
	// What net/http quotes comes from the other side.
	cause, _, _ := strings.Cut(err.Error(), ` "`)
	if strings.Contains(cause, "unknown authority") && s.kind == "webhook" {
		cause += "; name the issuer's certificate in webhook.caFile"
	}
	return "cannot reach " + u.Host + ": " + cause
}
