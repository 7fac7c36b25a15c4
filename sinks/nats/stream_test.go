package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

func TestSettingsThatBreakAGuaranteeAreRefused(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Version: "v2.15.3"})
	for named, config := range map[string]jetstream.StreamConfig{
		"retention must be limits":  {Retention: jetstream.WorkQueuePolicy},
		"reading removes":           {Retention: jetstream.InterestPolicy},
		"max_msgs must":             {MaxMsgs: 1000},
		"max_msgs_per_subject":      {MaxMsgsPerSubject: 1},
		"subject_delete_marker_ttl": {SubjectDeleteMarkerTTL: time.Minute, AllowMsgTTL: true},
		"subject_transform":         {SubjectTransform: &jetstream.SubjectTransformConfig{Source: "k8s.>", Destination: "x.>"}},
		"sources":                   {Sources: []*jetstream.StreamSource{{Name: "other"}}},
		"no_ack":                    {NoAck: true},
		"persist_mode":              {PersistMode: jetstream.AsyncPersistMode},
		"max_msg_size":              {MaxMsgSize: 1000},
		"do not include k8s.c.*.*.": {Subjects: []string{"k8s.c.pods.>"}},
		"upgrade kubewake":          {Metadata: map[string]string{settings.MetadataFormat: "2"}},
	} {
		r.create(config)
		if _, _, err := Claim(r.ctx(), r.writer, r.options); err == nil || !strings.Contains(err.Error(), named) {
			t.Errorf("want an error with %q, got %v", named, err)
		}
		if info := r.stream().CachedInfo(); info.State.LastSeq > 0 || info.Config.MaxAge != 0 {
			t.Errorf("%s: the refused stream was changed", named)
		}
		testenv.Must(t, r.admin.DeleteStream(r.ctx(), "S"))
	}

	r.options.Replicas = 3
	if _, _, err := Claim(r.ctx(), r.writer, r.options); err == nil || !strings.Contains(err.Error(), "nats.stream.replicas") {
		t.Errorf("three replicas on one server give %v", err)
	}
}

func TestOnlyOwnedSettingsAreChanged(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.create(jetstream.StreamConfig{Description: "ours", DenyPurge: true, Compression: jetstream.S2Compression, Metadata: map[string]string{"team": "x"}})
	r.options.MaxAge, r.options.MaxBytes = time.Minute, 1<<20
	r.claim()
	c := r.stream().CachedInfo().Config
	if c.Description != "ours" || !c.DenyPurge || c.Compression != jetstream.S2Compression || c.Metadata["team"] != "x" || c.Subjects[0] != "k8s.c.>" {
		t.Errorf("a setting was lost: %+v", c)
	}
	if c.MaxAge != time.Minute || c.MaxBytes != 1<<20 || c.Metadata[settings.MetadataFormat] != fmt.Sprint(wire.Format) {
		t.Errorf("an owned setting was not made: %+v", c)
	}
	r.options.MaxBytes = 0
	if r.claim(); r.stream().CachedInfo().Config.Metadata[metadataID] != c.Metadata[metadataID] {
		t.Error("the stream's id changed")
	}
}

func TestAnUnmanagedStreamIsAwaitedAndLeftAlone(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.options.Manage = false
	done := make(chan error, 1)
	go func() {
		_, _, err := Claim(t.Context(), r.writer, r.options)
		done <- err
	}()
	r.waitLog("nats.stream.manage is false")
	r.create(jetstream.StreamConfig{})
	testenv.Must(t, <-done)
	if c := r.stream().CachedInfo().Config; c.MaxAge != 0 || c.AllowAtomicPublish || c.Metadata[metadataID] != "" {
		t.Errorf("the stream was changed: %+v", c)
	}

	// With no metadata, the heartbeat tells the format.
	_, err := r.admin.PublishMsg(r.ctx(), &nats.Msg{Subject: "k8s.c._bridge._._", Header: nats.Header{"Kubewake-Epoch": {"1798192800123"}, wire.HeaderFormat: {"2"}}})
	testenv.Must(t, err)
	if _, _, err := Claim(r.ctx(), r.writer, r.options); err == nil || !strings.Contains(err.Error(), "upgrade kubewake") {
		t.Errorf("got %v", err)
	}
}

func TestTheEpochRisesAboveAClockThatIsAhead(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.options.After = 9000000000000
	r.claim()
	if r.options.After = 0; r.claim().Epoch() != 9000000000002 {
		t.Error("the epoch went back")
	}
}

func TestAClaimWaitsForTheLease(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	ctx, cancel := context.WithCancel(r.ctx())
	r.options.Held = func(context.Context) error { cancel(); return errors.New("not held") }
	if _, _, err := Claim(ctx, r.writer, r.options); err == nil || r.stream().CachedInfo().State.LastSeq != 0 {
		t.Errorf("the stream was claimed without the Lease: %v", err)
	}
}

func TestLossIsNoticed(t *testing.T) {
	r, server := start(t, testenv.NATSOptions{})
	fresh := func() *Sink {
		sink := r.claim()
		r.commit(sink, 5)
		if usage, err := sink.Check(r.ctx()); err != nil || !usage.Gone.IsZero() || usage.Bytes == 0 {
			t.Fatalf("a whole stream gives %+v, %v", usage, err)
		}
		return sink
	}
	expect := func(what string, err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("%s gives %v", what, err)
		}
	}

	sink := fresh()
	testenv.Must(t, r.stream().DeleteMsg(r.ctx(), 3))
	_, err := sink.Check(r.ctx())
	expect("a deleted message", err, ErrChanged)

	sink = fresh()
	testenv.Must(t, r.stream().Purge(r.ctx()))
	r.commit(sink, 1) // a purge keeps the last sequence
	if usage, err := sink.Check(r.ctx()); err != nil || usage.Gone.IsZero() {
		t.Errorf("a purge gives %+v, %v", usage, err)
	}
	if sink = fresh(); !sink.Lost() || r.claim().Lost() {
		t.Error("only the claim after a purge should say that the stream was lost")
	}

	// Created again and filled past the old end, so that only its id tells.
	sink = fresh()
	config := r.stream().CachedInfo().Config
	testenv.Must(t, r.admin.DeleteStream(r.ctx(), "S"))
	expect("a deleted stream", sink.Commit(r.ctx(), r.next(1, 1)), ErrStreamLost)
	config.Metadata, config.FirstSeq = map[string]string{metadataID: "another"}, 1000
	r.create(config)
	_, err = sink.Check(r.ctx())
	expect("a stream with another id", err, ErrStreamLost)

	// The same stream, but shorter, as after a power cut.
	sink = fresh()
	config = r.stream().CachedInfo().Config
	server.Kill()
	server.Wipe(t)
	server.Start(t)
	testenv.Eventually(t, "the stream is back", func() error {
		_, err := r.admin.CreateStream(r.ctx(), config)
		return err
	})
	expect("a lost tail", sink.Commit(r.ctx(), r.next(1, 1)), ErrStreamLost)
}

func TestTheLedgerSurvivesATakeover(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.options.MaxBytes = 1 << 20
	sink := r.claim()
	began := time.Now()
	for range 40 {
		testenv.Must(t, sink.Commit(r.ctx(), r.next(1, 10_000)))
	}
	if sink = r.claim(); !sink.FilledBy(sink.limits.maxBytes / 2).IsZero() {
		t.Error("40% of the limit counts as half")
	}
	for range 12 {
		testenv.Must(t, sink.Commit(r.ctx(), r.next(1, 10_000)))
	}
	if !sink.FilledBy(sink.limits.maxBytes / 2).After(began.Add(-time.Second)) {
		t.Errorf("past half of the limit, Filled is %v", sink.FilledBy(sink.limits.maxBytes/2))
	}
}
