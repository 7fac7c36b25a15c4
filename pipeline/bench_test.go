package pipeline

import (
	"context"
	"strconv"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

type discardSink struct{ memorySink }

func (*discardSink) Commit(context.Context, []Message) error { return nil }

// BenchmarkPublish takes a change of 4.5 kB through the index, the encoder and the queue.
func BenchmarkPublish(b *testing.B) {
	w := NewWriter(&discardSink{memorySink{limit: 1 << 20}}, &Recovery{}, WriterOptions{Prefix: "k8s", Cluster: "c", Epoch: 1})
	go func() { _ = w.Run(b.Context()) }()
	feed, change := w.Feed(rigID), sized(put("web-1", "5f0c7e1e-8d1b-4c57-9d3e-0a1b2c3d4e5f", "1"), 4500)
	b.ReportAllocs()
	for version := 0; b.Loop(); version++ {
		change.Ref.ResourceVersion = strconv.Itoa(version)
		if err := feed.accept(b.Context(), b.Context(), nil, change); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkRecover reads one record's headers into the index.
func BenchmarkRecover(b *testing.B) {
	state, e := wire.FeedState{Counter: 1, Position: "8840"}, entry{version: "5f0c7e1e-8d1b-4c57-9d3e-0a1b2c3d4e5f/8841", size: 5400}
	record := Record{Subject: "k8s.c.pods.shop.web-1", Header: wire.Header{Type: event.TypeAdded, Feed: state.Header("shop"), Object: e.stored().Header()}}
	var recovery Recovery
	b.ReportAllocs()
	for b.Loop() {
		recovery.Add(record)
	}
}
