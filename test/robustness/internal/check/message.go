package check

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// kind is an event type without its "io.kubewake." prefix.
type kind string

const (
	snapshot   kind = "object.snapshot"
	added      kind = "object.added"
	modified   kind = "object.modified"
	deleted    kind = "object.deleted"
	released   kind = "object.released"
	begin      kind = "resync.begin"
	end        kind = "resync.end"
	part       kind = "feed.part"
	checkpoint kind = "feed.checkpoint"
	heartbeat  kind = "bridge.heartbeat"
	// A description belongs to a source, and to none of its feeds.
	description kind = "source.description"
)

func (k kind) puts() bool     { return k == snapshot || k == added || k == modified }
func (k kind) removes() bool  { return k == deleted || k == released }
func (k kind) numbered() bool { return k.puts() || k.removes() || k == begin || k == end }

// message is a stored message, parsed, with its parts joined.
type message struct {
	*history.Message
	kind         kind
	feed         string
	id, sequence string
	// revision is the resourceVersion of an object event or an end marker.
	revision int64
	// oldest is the stream sequence of the event's first part, or its own.
	oldest uint64
	// era counts the restores of etcd that its feed had met by then.
	era  int
	data data
	// piece is set on a part.
	piece []byte
}

// data has the fields of every type's data.
type data struct {
	Ref              struct{ Namespace, Name, UID, ResourceVersion string }
	Object, Previous *object
	Inferred         bool
	Reason           string
	Parts            *struct {
		Subjects []string
		Size     int
		SHA256   string
	}

	Resync, Mode, ResourceVersion, Floor, Digest string
	Gap                                          bool
	Count                                        int

	// Checked is a checkpoint's.
	Checked string

	Instance string
	Stopped  bool
}

type object struct {
	Metadata struct {
		UID, ResourceVersion string
		Labels               map[string]string
	}
	Data map[string]string
}

func (o *object) content() history.Content {
	if o == nil {
		return history.Content{}
	}
	return history.Content{Labels: o.Metadata.Labels, Data: o.Data}
}

func (m *message) key() key { return key{m.data.Ref.Namespace, m.data.Ref.Name} }

func (m *message) String() string {
	return fmt.Sprintf("%s of %s at revision %d", m.kind, m.key(), m.revision)
}

// piece is the last part seen on a subject.
type piece struct {
	seq   uint64
	bytes []byte
}

// parse reads the stored messages that follow some that have been read.
func parse(h *history.History, before []*message, stored []history.Message, found *findings) []*message {
	messages := make([]*message, 0, len(stored))
	pieces := map[string]piece{}
	var last uint64
	for _, m := range before {
		if last = m.Seq; m.kind == part {
			pieces[m.Subject] = piece{m.Seq, m.piece}
		}
	}
	for i := range stored {
		m := &message{Message: &stored[i], oldest: stored[i].Seq}
		if m.Seq != last+1 {
			found.add(Format, m, "the recording jumps here from message %d", last)
		}
		last = m.Seq
		if err := m.read(h.Subjects, pieces); err != nil {
			found.add(Format, m, "%s: %v", m.Subject, err)
			continue
		}
		messages = append(messages, m)
	}
	return messages
}

var sequenceForm = regexp.MustCompile(`^\d{13}-\d{15}$`)

func (m *message) read(subjects string, pieces map[string]piece) error {
	var envelope struct {
		ID, Source, Type, Sequence string
		Data                       data
		Piece                      []byte `json:"data_base64"`
	}
	if err := json.Unmarshal([]byte(m.Body), &envelope); err != nil {
		return err
	}
	m.kind = kind(strings.TrimPrefix(envelope.Type, "io.kubewake."))
	m.id, m.sequence, m.data = envelope.ID, envelope.Sequence, envelope.Data
	_, m.feed, _ = strings.Cut(strings.TrimPrefix(envelope.Source, "/"), "/")
	switch {
	case m.Type != envelope.Type:
		return fmt.Errorf("the header says %q and the body %q", m.Type, envelope.Type)
	case m.kind.numbered() != sequenceForm.MatchString(m.sequence):
		return fmt.Errorf("%s has the sequence %q", m.kind, m.sequence)
	case m.kind == part:
		m.piece, pieces[m.Subject] = envelope.Piece, piece{m.Seq, envelope.Piece}
		return nil
	case m.data.Parts != nil:
		if err := m.join(pieces); err != nil {
			return err
		}
	}
	if want := subjects + "." + m.lastTokens(); m.Subject != want {
		return fmt.Errorf("%s belongs on %s", m.kind, want)
	}
	var err error
	if m.kind.puts() || m.kind.removes() {
		m.revision, err = strconv.ParseInt(m.data.Ref.ResourceVersion, 10, 64)
	} else if m.kind == end && m.data.Reason != "closed" {
		m.revision, err = strconv.ParseInt(m.data.ResourceVersion, 10, 64)
	}
	return err
}

func (m *message) join(pieces map[string]piece) error {
	var whole []byte
	for _, subject := range m.data.Parts.Subjects {
		p, ok := pieces[subject]
		if !ok {
			return fmt.Errorf("the part %s does not stand before its event", subject)
		}
		whole, m.oldest = append(whole, p.bytes...), min(m.oldest, p.seq)
	}
	if sum := sha256.Sum256(whole); len(whole) != m.data.Parts.Size || hex.EncodeToString(sum[:]) != m.data.Parts.SHA256 {
		return errors.New("the parts do not have the event's size and SHA-256")
	}
	m.data = data{}
	return json.Unmarshal(whole, &m.data)
}

// lastTokens returns the last three tokens of the subject on which the message belongs.
// The traffic's names need no other escape than that of the dot.
func (m *message) lastTokens() string {
	source, scope, _ := strings.Cut(m.feed, "/")
	switch m.kind {
	case heartbeat:
		return "_bridge._._"
	case description:
		return source + "._all._description"
	case checkpoint:
		return source + "." + scope + "._checkpoint"
	case begin, end:
		return source + "." + scope + "._resync"
	default:
		return source + "." + m.data.Ref.Namespace + "." + strings.ReplaceAll(m.data.Ref.Name, ".", "_")
	}
}
