package stream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// partRun is the parts that a feed has sent of one event. A feed sends them just before
// that event, so the parts of any other are orphans, left by a crash or by a newer version.
type partRun struct {
	// stem is their subject, without the number.
	stem   string
	pieces map[string][]byte
}

func (d *decoder) keepPart(e *Event) {
	stem := e.Address[:strings.LastIndexByte(e.Address, '-')+1]
	run := d.parts[e.Feed]
	if run == nil || run.stem != stem {
		run = &partRun{stem: stem, pieces: map[string][]byte{}}
		d.parts[e.Feed] = run
	}
	run.pieces[e.Address] = e.DataBase64
}

// join replaces an event's data by its joined parts. If the stream has lost one, the event stays as it is.
func (d *decoder) join(ctx context.Context, e *Event) error {
	var data []byte
	for _, subject := range e.Parts.Subjects {
		piece, err := d.piece(ctx, e, subject)
		if err != nil {
			return err
		}
		if piece == nil {
			break
		}
		data = append(data, piece...)
	}
	var whole event.ObjectData
	if sum := sha256.Sum256(data); hex.EncodeToString(sum[:]) != e.Parts.SHA256 || !readObjectData(data, &whole) {
		d.Log.Warn("a large object's parts are missing or damaged, so its event has no body", "feed", e.Source, "object", e.Subject, "sequence", e.Sequence)
		return nil
	}
	e.Data, e.ObjectData, e.Key.Name = data, whole, whole.Ref.Name
	return nil
}

var partName = regexp.MustCompile(`^[a-z0-9-]+$`)

// piece returns one part, or nil if there is none. A reader that started between
// an event's parts, or that selects one name, has not seen them all, and fetches the rest.
func (d *decoder) piece(ctx context.Context, e *Event, subject string) (piece []byte, _ error) {
	if run := d.parts[e.Feed]; run != nil && run.pieces[subject] != nil {
		return run.pieces[subject], nil
	}
	// The subject comes from a message's body, so it must not lead outside the object's own namespace.
	stem := e.Address[:strings.LastIndexByte(e.Address, '.')+1] + event.TokenPart
	if rest, ok := strings.CutPrefix(subject, stem); !ok || !partName.MatchString(rest) {
		return nil, nil
	}
	err := d.Stream.Scan(ctx, Span{Filters: []string{subject}, Start: FromLastOfEach()}, func(msg Message) error {
		if part, err := parse(msg); err == nil {
			piece = part.DataBase64
		}
		return nil
	})
	return piece, err
}
