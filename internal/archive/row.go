package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
)

// row is one event. The last four columns are the stored message, and the rest repeat parts of it for SQL.
type row struct {
	Time      time.Time `parquet:"time,timestamp(millisecond)"`
	Type      string    `parquet:"type,dict"`
	Source    string    `parquet:"source,dict,optional"`
	Kind      string    `parquet:"kind,dict,optional"`
	Namespace string    `parquet:"namespace,dict,optional"`
	Name      string    `parquet:"name,dict,optional"`
	UID       string    `parquet:"uid,dict,optional"`
	User      string    `parquet:"user,dict,optional"`
	Managers  []string  `parquet:"managers,list"`
	Paths     []string  `parquet:"paths,list"`

	Offset  int64  `parquet:"seq,delta"`
	Stored  int64  `parquet:"stored_ns,delta"`
	Subject string `parquet:"subject,dict"`
	Header  string `parquet:"header"`
	Event   []byte `parquet:"event,string"`
}

// rowOf takes a message whose body is whole.
func rowOf(msg wire.Message, e *wire.Event) row {
	r := row{
		Time: e.Time, Type: strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object."), Source: e.Key.Source,
		Kind: e.Ref.Kind, Namespace: e.Key.Namespace, Name: e.Key.Name, UID: e.Ref.UID, User: cmp.Or(e.User, &event.User{}).Name, Managers: e.Managers,
		Offset: int64(msg.Offset), Stored: msg.Stored.UnixNano(), Subject: msg.Subject, Header: wire.HeaderText(msg.Header), Event: msg.Data,
	}
	for _, c := range e.Changes {
		r.Paths = append(r.Paths, c.Path)
	}
	return r
}

var redactSecret = shape.SecretRedactor(nil)

// redactedConfig ends the fingerprint of a Secret that the archive has redacted, and of its description. So neither is taken for the stream's, which may be whole.
const redactedConfig = "-redacted"

// storable returns an event's message as the archive has it: with its parts joined, and a Secret without its values unless those are wanted. It changes the event alike.
func storable(msg wire.Message, e *wire.Event, secretData bool) wire.Message {
	out := wire.Message{Msg: &nats.Msg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data}, Record: msg.Record}
	switch d := e.Description; {
	case secretData:
	case d != nil && d.Group == "" && d.Kind == "Secret":
		if d.Fingerprint += redactedConfig; !slices.Contains(d.Cut, "redaction") {
			d.Cut = append(d.Cut, "redaction")
		}
		e.Data = wire.Encode(d)
	case manifest.IsSecret(e.Ref):
		e.Object, e.Previous = redactSecret(e.Object), redactSecret(e.Previous)
		for i, c := range e.Changes {
			if !strings.HasPrefix(c.Path, "metadata.labels") {
				e.Changes[i].From, e.Changes[i].To, e.Changes[i].Cut = blank(c.From), blank(c.To), false
			}
		}
		e.Data, out.Header = wire.Encode(e.ObjectData), wire.Redacted(msg.Header, redactedConfig)
	}
	if !bytes.HasSuffix(bytes.TrimSuffix(msg.Data, []byte("}")), e.Data) {
		out.Data = wire.Encode(e.Envelope)
	}
	return out
}

func blank(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	return json.RawMessage(`""`)
}
