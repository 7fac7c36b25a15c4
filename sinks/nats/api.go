package nats

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

const requestTimeout = 4 * time.Second

// JetStream's error codes that nats.go has no name for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeServerFull       jetstream.ErrorCode = 10023
	codeInvalidJSON      jetstream.ErrorCode = 10025
	codeTooManyStreams   jetstream.ErrorCode = 10027
	codeNoMemoryLeft     jetstream.ErrorCode = 10028
	codeNoStorageLeft    jetstream.ErrorCode = 10047
	codeInvalidConfig    jetstream.ErrorCode = 10052
	codeMessageTooLarge  jetstream.ErrorCode = 10054
	codeSubjectOverlap   jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeNoTier           jetstream.ErrorCode = 10120
	codeMaxBytesTooHigh  jetstream.ErrorCode = 10122
	codeAtomicDisabled   jetstream.ErrorCode = 10174
	codeBatchTooLarge    jetstream.ErrorCode = 10199
	codeIngestDisabled   jetstream.ErrorCode = 10205
)

// api calls JetStream directly where nats.go would not do: it reads messages from any
// replica, however stale, and drops the stream settings that it does not know.
type api struct {
	js     jetstream.JetStream
	prefix string
	stream string
	log    *slog.Logger
	// onFailure is [Options.OnFailure].
	onFailure func(error)

	mu           sync.Mutex
	openFailures map[string]error // by task, the failure that has been logged and has not ended
}

func newAPI(js jetstream.JetStream, name string, log *slog.Logger) *api {
	return &api{js: js, prefix: jslog.APIPrefix(js), stream: name, log: log, openFailures: map[string]error{}}
}

// connection numbers the connections to NATS, from 1.
func (a *api) connection() uint64 { return a.js.Conn().Stats().Reconnects + 1 }

// ask sends a request and decodes its answer, which may be an error of JetStream's.
func ask[T any](ctx context.Context, timeout time.Duration, conn *nats.Conn, request *nats.Msg) (answer T, err error) {
	data, err := exchange(ctx, timeout, conn, request)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("the answer is not JetStream's: %w", err)
	}
	return answer, nil
}

// exchange sends a request and returns its answer, unless that is an error of JetStream's.
func exchange(ctx context.Context, timeout time.Duration, conn *nats.Conn, request *nats.Msg) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return nil, explain(conn, request.Subject, err)
	}
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	// An answer that holds a large message is not decoded just to learn that it has no error.
	if bytes.Contains(response.Data, []byte(`"error"`)) {
		if err := json.Unmarshal(response.Data, &failure); err != nil {
			return nil, fmt.Errorf("the answer is not JetStream's: %w", err)
		}
	}
	if failure.Error != nil {
		return nil, failure.Error
	}
	return response.Data, nil
}

// explain finds out why a request got no answer. A denial is reported apart from the request, which just times out.
func explain(conn *nats.Conn, subject string, err error) error {
	switch err := jslog.Explain(conn, subject, err); {
	case errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	case errors.Is(err, nats.ErrNoResponders):
		return errors.New("JetStream does not answer: it may be starting, electing a leader, disabled, or in another nats.domain")
	default:
		return err
	}
}

func lostIfMissing(err error) error {
	if jslog.CodeOf(err) == jetstream.JSErrCodeStreamNotFound {
		return backoff.Permanent(fmt.Errorf("%w: it was deleted", ErrStreamLost))
	}
	return err
}

// rawConfig is a stream's config with every key kept, known to this build or not.
type rawConfig map[string]json.RawMessage

type streamInfo struct {
	jetstream.StreamInfo
	config rawConfig
	skew   time.Duration
}

// call makes a request that answers with the stream's info.
func (a *api) call(ctx context.Context, verb string, config rawConfig) (*streamInfo, error) {
	request := &nats.Msg{Subject: a.prefix + "STREAM." + verb + "." + a.stream}
	if config != nil {
		var err error
		if request.Data, err = json.Marshal(config); err != nil {
			return nil, err
		}
	}
	raw, err := ask[json.RawMessage](ctx, requestTimeout, a.js.Conn(), request)
	if err != nil {
		return nil, err
	}
	var info streamInfo
	var whole struct {
		Config rawConfig `json:"config"`
	}
	if err := errors.Join(json.Unmarshal(raw, &info.StreamInfo), json.Unmarshal(raw, &whole)); err != nil {
		return nil, fmt.Errorf("read the stream's info: %w", err)
	}
	info.config = whole.Config
	if !info.TimeStamp.IsZero() {
		info.skew = time.Since(info.TimeStamp)
	}
	return &info, nil
}

// info returns the stream as its leader sees it.
func (a *api) info(ctx context.Context) (*streamInfo, error) {
	info, err := a.call(ctx, "INFO", nil)
	if err == nil && info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errors.New("the stream has no leader: most of its servers must be up, with room on their disks")
	}
	return info, err
}

type getRequest struct {
	Sequence      uint64 `json:"seq,omitempty"`
	LastBySubject string `json:"last_by_subj,omitempty"`
	NextBySubject string `json:"next_by_subj,omitempty"`
}

// get reads one message from the stream's leader. It returns nil if there is none.
func (a *api) get(ctx context.Context, query getRequest) (*jetstream.RawStreamMsg, error) {
	body, _ := json.Marshal(query) // strings and a number cannot fail
	answer, err := exchange(ctx, requestTimeout, a.js.Conn(), &nats.Msg{Subject: a.prefix + "STREAM.MSG.GET." + a.stream, Data: body})
	if jslog.CodeOf(err) == jetstream.JSErrCodeMessageNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var m struct {
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Time    time.Time `json:"time"`
			Hdrs    []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
		} `json:"message"`
	}
	// A feed with changes or previous gets a message for each event, and encoding/json would take longer over it than all else.
	if jsonv2.Unmarshal(answer, &m, jsontext.AllowInvalidUTF8(true)) != nil || m.Message.Seq == 0 {
		return nil, errors.New("the answer is not JetStream's: it has no stored message")
	}
	header, _ := nats.DecodeHeadersMsg(m.Message.Hdrs) // with none, or bad ones, the message is foreign
	return &jetstream.RawStreamMsg{Subject: m.Message.Subject, Sequence: m.Message.Seq, Time: m.Message.Time, Header: header, Data: m.Message.Data}, nil
}
