package consumer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// partRun is the parts that a feed has sent of one event. A feed sends them just before
// that event, so the parts of any other are orphans, left by a crash or by a newer version.
type partRun struct {
	stem   string // their subject, without the number
	pieces map[string][]byte
}

func (r *reader) keepPart(subject string, m *message) {
	stem := subject[:strings.LastIndexByte(subject, '-')+1]
	run := r.parts[m.feed]
	if run == nil || run.stem != stem {
		run = &partRun{stem: stem, pieces: map[string][]byte{}}
		r.parts[m.feed] = run
	}
	run.pieces[subject] = m.DataBase64
}

// join replaces an event's data by its joined parts. If the stream has lost one, the event stays as it is.
func (r *reader) join(ctx context.Context, m *message) error {
	var data []byte
	for _, subject := range m.Parts.Subjects {
		piece, err := r.piece(ctx, m, subject)
		if err != nil {
			return err
		}
		if piece == nil {
			break
		}
		data = append(data, piece...)
	}
	var whole message
	if sum := sha256.Sum256(data); hex.EncodeToString(sum[:]) != m.Parts.SHA256 || whole.scanData(data) != nil {
		r.Log.Warn("a large object's parts are missing or damaged, so its event has no body", "feed", m.Source, "object", m.Subject, "sequence", m.Sequence)
		return nil
	}
	m.Data, m.ObjectData, m.Key.Name = data, whole.ObjectData, whole.Ref.Name
	return nil
}

// piece returns one part, or nil if there is none. A reader that started between
// an event's parts has not seen them all, and fetches the rest.
func (r *reader) piece(ctx context.Context, m *message, subject string) ([]byte, error) {
	if run := r.parts[m.feed]; run != nil && run.pieces[subject] != nil {
		return run.pieces[subject], nil
	}
	// The subject comes from a message's body, so it must not lead outside the object's own namespace.
	stem := event.Subject{
		Prefix: r.Prefix, Cluster: m.Key.Cluster, Source: event.Escape(m.Key.Source),
		Namespace: event.Escape(m.Key.Namespace), Name: event.TokenPart,
	}
	if rest, ok := strings.CutPrefix(subject, stem.String()); !ok || !plainToken.MatchString(rest) {
		return nil, nil
	}
	found, err := r.stream.Last(ctx, subject)
	for _, msg := range found {
		if part, err := parse(msg.Msg); err == nil {
			return part.DataBase64, nil
		}
	}
	return nil, err
}
