package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const requestTimeout = 4 * time.Second

// JetStream's error codes that nats.go has no name for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeInvalidJSON      jetstream.ErrorCode = 10025
	codeInvalidConfig    jetstream.ErrorCode = 10052
	codeMessageTooLarge  jetstream.ErrorCode = 10054
	codeSubjectOverlap   jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeAtomicDisabled   jetstream.ErrorCode = 10174
	codeBatchTooLarge    jetstream.ErrorCode = 10199
)

// api calls JetStream directly where nats.go would not do: it reads messages from any
// replica, however stale, and drops the stream settings that it does not know.
type api struct {
	js     jetstream.JetStream
	prefix string
	stream string
	log    *slog.Logger

	mu      sync.Mutex
	trouble map[string]string // by task, the failure that was last logged
}

func newAPI(js jetstream.JetStream, stream string, log *slog.Logger) *api {
	prefix := jetstream.DefaultAPIPrefix
	if o := js.Options(); o.Domain != "" {
		prefix = "$JS." + o.Domain + ".API."
	} else if o.APIPrefix != "" {
		prefix = strings.TrimSuffix(o.APIPrefix, ".") + "."
	}
	return &api{js: js, prefix: prefix, stream: stream, log: log, trouble: map[string]string{}}
}

// ask sends a request and decodes its answer, which may be an error of JetStream's.
func ask[T any](ctx context.Context, conn *nats.Conn, request *nats.Msg) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return answer, explain(conn, request.Subject, err)
	}
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(response.Data, &failure); err != nil {
		return answer, fmt.Errorf("the answer is not JetStream's: %w", err)
	}
	if failure.Error != nil {
		return answer, failure.Error
	}
	return answer, json.Unmarshal(response.Data, &answer)
}

// explain finds the cause of a request's silence. A denial arrives apart from the request, which just times out.
func explain(conn *nats.Conn, subject string, err error) error {
	last := conn.LastError()
	denied := errors.Is(last, nats.ErrPermissionViolation) &&
		(strings.Contains(last.Error(), subject) || strings.Contains(last.Error(), "Subscription"))
	switch {
	case errors.Is(err, context.DeadlineExceeded) && denied:
		return fmt.Errorf("%w: allow that subject to the bridge's NATS user", last)
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("NATS did not answer in time")
	case errors.Is(err, nats.ErrNoResponders):
		return errors.New("JetStream does not answer: it may be starting, electing a leader, disabled, or in another nats.domain")
	default:
		return err
	}
}

func codeOf(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

func lostIfMissing(err error) error {
	if codeOf(err) == jetstream.JSErrCodeStreamNotFound {
		return backoff.Permanent(fmt.Errorf("%w: it was deleted", ErrStreamLost))
	}
	return err
}

// retry runs try until it succeeds, fails for good, or ctx ends. It logs a failure once, not each time.
func (a *api) retry(ctx context.Context, task string, try func() error) error {
	policy := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0), // never give up
	)
	failures := 0
	err := backoff.RetryNotify(try, backoff.WithContext(policy, ctx), func(err error, _ time.Duration) {
		// A single failure is routine, and the connection reports its own state.
		if failures++; failures > 1 && a.js.Conn().IsConnected() {
			a.note(task, err)
		}
	})
	if err == nil && failures > 0 {
		a.note(task, nil)
	}
	return err
}

func (a *api) note(task string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		if a.trouble[task] != "" {
			a.log.Info("can " + task + " again")
		}
		delete(a.trouble, task)
		return
	}
	kind := err.Error()
	if code := codeOf(err); code != 0 {
		kind = strconv.Itoa(int(code)) // the text may hold a sequence
	}
	if a.trouble[task] != kind {
		say := a.log.Warn
		if errors.Is(err, nats.ErrPermissionViolation) {
			say = a.log.Debug // the connection's error handler has reported it
		}
		say("cannot "+task+"; nothing is lost, and the bridge keeps trying", "error", err)
	}
	a.trouble[task] = kind
}

// settings is a stream's config with every key kept, known to this build or not.
type settings map[string]json.RawMessage

type streamInfo struct {
	jetstream.StreamInfo
	settings settings
	skew     time.Duration
}

// call makes a request that answers with the stream's info.
func (a *api) call(ctx context.Context, verb string, config settings) (*streamInfo, error) {
	request := &nats.Msg{Subject: a.prefix + "STREAM." + verb + "." + a.stream}
	if config != nil {
		var err error
		if request.Data, err = json.Marshal(config); err != nil {
			return nil, err
		}
	}
	raw, err := ask[json.RawMessage](ctx, a.js.Conn(), request)
	if err != nil {
		return nil, err
	}
	var info streamInfo
	var whole struct {
		Config settings `json:"config"`
	}
	if err := errors.Join(json.Unmarshal(raw, &info.StreamInfo), json.Unmarshal(raw, &whole)); err != nil {
		return nil, fmt.Errorf("read the stream's info: %w", err)
	}
	info.settings = whole.Config
	if !info.TimeStamp.IsZero() {
		info.skew = time.Since(info.TimeStamp)
	}
	return &info, nil
}

// info returns the stream as its leader sees it.
func (a *api) info(ctx context.Context) (*streamInfo, error) {
	info, err := a.call(ctx, "INFO", nil)
	if err == nil && info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errors.New("the stream has no leader")
	}
	return info, err
}

type getRequest struct {
	Sequence      uint64 `json:"seq,omitempty"`
	LastBySubject string `json:"last_by_subj,omitempty"`
	NextBySubject string `json:"next_by_subj,omitempty"`
}

type storedMessage struct {
	subject  string
	sequence uint64
	header   nats.Header
	data     []byte
}

// get reads one message from the stream's leader. It returns nil if there is none.
func (a *api) get(ctx context.Context, query getRequest) (*storedMessage, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return nil, err
	}
	answer, err := ask[struct {
		Message struct {
			Subject  string `json:"subject"`
			Sequence uint64 `json:"seq"`
			Header   []byte `json:"hdrs"`
			Data     []byte `json:"data"`
		} `json:"message"`
	}](ctx, a.js.Conn(), &nats.Msg{Subject: a.prefix + "STREAM.MSG.GET." + a.stream, Data: body})
	if codeOf(err) == jetstream.JSErrCodeMessageNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	m := answer.Message
	header, _ := nats.DecodeHeadersMsg(m.Header) // with none, or bad ones, the message is foreign
	return &storedMessage{subject: m.Subject, sequence: m.Sequence, header: header, data: m.Data}, nil
}
