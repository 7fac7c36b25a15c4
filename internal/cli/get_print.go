package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Object is an object as it was last published.
type Object struct {
	// Cluster is set where a command reads several.
	Cluster string    `json:"cluster,omitempty"`
	Ref     event.Ref `json:"ref"`
	// Time and Sequence are those of its last event.
	Time     time.Time      `json:"time"`
	Sequence event.Sequence `json:"sequence"`
	// Cut says why Body is not all that the cluster had. It is empty if Body is whole, as far as can be known.
	Cut string `json:"cut,omitempty"`
	// Body is guarded against being applied unless it is known to be whole. It is empty if the object came in parts, and the stream has dropped one.
	Body json.RawMessage `json:"object,omitempty"`
}

// encoder returns what makes an object's document: its body for YAML, and otherwise an [Object].
func (s *Session) encoder(v *state.View) func(*wire.Event) []byte {
	return func(e *wire.Event) []byte {
		body := manifest.Guarded(v.Descriptions, e)
		if s.Format == YAML {
			return body
		}
		cut, _ := manifest.CutOf(v.Descriptions, e)
		var doc bytes.Buffer
		// If this fails the document is empty, which fails when it is printed.
		_ = render.JSONLine(&doc, Object{Cluster: s.label(e.Key.Cluster), Ref: e.Ref, Time: e.Time, Sequence: e.Sequence, Cut: cut, Body: body})
		return doc.Bytes()
	}
}

func (s *Session) printObjects(ctx context.Context, result getResult, deleted bool) error {
	switch s.Format {
	case JSON:
		return render.JSONList(s.Out, result, "objects", func(write func([]byte) error) error {
			return result.documents(ctx, func(_ string, _ *listed, doc []byte) error { return write(doc) })
		})
	case YAML:
		return result.documents(ctx, s.printYAML)
	case Name:
		for cluster, o := range result.objects {
			if err := s.Out.Lines("", render.Cells(strings.TrimSpace(cluster+" "+o.kind+"/"+o.name))); err != nil {
				return err
			}
		}
		return nil
	}
	return printTable(s.Out, result, deleted)
}

// documents passes each the objects' documents, in order.
func (r getResult) documents(ctx context.Context, each func(cluster string, o *listed, doc []byte) error) error {
	for _, l := range r.listings {
		docs := make([]*state.Shelved, len(l.objects))
		for i, o := range l.objects {
			docs[i] = &o.doc
		}
		if err := l.shelf.Take(ctx, docs, func(i int, doc []byte) error { return each(l.cluster, l.objects[i], doc) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) printYAML(cluster string, o *listed, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	var comments []string
	if cluster != "" {
		comments = append(comments, "cluster: "+cluster)
	}
	if o.cut != "" {
		comments = append(comments, "kubewake: this object was cut ("+o.cut+"). Do not apply it: the API server refuses it, but --force deletes the live one first.")
	}
	return render.YAML(s.Out, body, comments...)
}
