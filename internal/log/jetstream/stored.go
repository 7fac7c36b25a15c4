package jetstream

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
)

// ParseStored reads an answer to STREAM.MSG.GET. The writer gets one for each event of a feed with changes
// or previous, and encoding/json would take longer over it than all else that the event needs.
func ParseStored(answer []byte) (jetstream.RawStreamMsg, error) {
	var m jetstream.RawStreamMsg
	var header []byte
	var headerErr, dataErr error
	for key, value := range gjson.GetBytes(answer, "message").ForEach {
		switch key.Str {
		case "subject":
			m.Subject = strings.Clone(value.Str)
		case "seq":
			m.Sequence = value.Uint()
		case "time":
			m.Time = value.Time()
		case "hdrs":
			header, headerErr = base64.StdEncoding.DecodeString(value.Str)
		case "data":
			m.Data, dataErr = base64.StdEncoding.DecodeString(value.Str)
		}
	}
	if m.Sequence == 0 || headerErr != nil || dataErr != nil {
		return jetstream.RawStreamMsg{}, errors.New("the answer is not JetStream's: it has no stored message")
	}
	m.Header, _ = nats.DecodeHeadersMsg(header) // with none, or bad ones, the message is foreign
	return m, nil
}
