package nats

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/pipeline"
)

// objects commits n objects of one feed, twice each.
func (r *rig) objects(sink *Sink, n int) {
	r.Helper()
	batch := r.next(n, 10)
	for i := range batch {
		batch[i].Header.Feed, batch[i].Header.Object = "scope=_all&counter="+strconv.Itoa(i), "rv=1"
	}
	testenv.Must(r, errors.Join(sink.Commit(r.ctx(), batch), sink.Commit(r.ctx(), batch)))
}

// expectResumed claims the stream, and checks that this stores one message and finds n objects.
func (r *rig) expectResumed(n int) *Sink {
	r.Helper()
	before := r.stream().CachedInfo().State.LastSeq
	sink, recovery, err := Claim(r.ctx(), r.writer, r.options)
	testenv.Must(r, err)
	feeds := pipeline.NewWriter(sink, recovery, pipeline.WriterOptions{}).Feeds()
	if len(feeds) != 1 || feeds[0].Status().Objects != n || sink.last.Load() != before+1 {
		r.Fatalf("after %d claims there are %d feeds, want one with %d objects", sink.last.Load()-before, len(feeds), n)
	}
	return sink
}

// useUpConsumers makes as many consumers as the stream may have. The sink's last one may still be going.
func (r *rig) useUpConsumers(limit int) {
	r.Helper()
	for i := range limit {
		testenv.Eventually(r, "a consumer", func() error {
			_, err := r.admin.CreateConsumer(r.ctx(), "S", jetstream.ConsumerConfig{Durable: fmt.Sprint("subscriber", i)})
			return err
		})
	}
}

// troubles returns what the sink last reported.
func (r *rig) troubles() func() string {
	var last atomic.Value
	last.Store("")
	r.options.OnFailure = func(err error) { last.Store(fmt.Sprint(err)) }
	return func() string { return last.Load().(string) }
}

func (r *rig) awaitTrouble(openFailures func() string, words ...string) {
	r.Helper()
	testenv.Eventually(r, "a report", func() error {
		for _, word := range words {
			if !strings.Contains(openFailures(), word) {
				return fmt.Errorf("%q lacks %q", openFailures(), word)
			}
		}
		return nil
	})
}

// inBackground runs work until the test ends.
func (r *rig) inBackground(work func(context.Context)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(r.Context())
	}()
	r.Cleanup(func() { <-done })
}

func TestAStrictServer(t *testing.T) {
	for name, config := range map[string]*jetstream.StreamConfig{
		"managed": nil,
		"atomic, with limits of its own": {
			MaxBytes: 8 << 20, AllowAtomicPublish: true, MaxConsumers: 2, ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: 2e9, MaxAckPending: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, testenv.NATSOptions{Config: testenv.StrictNATS, Version: "v2.15.3"})
			r.options.MaxBytes = testenv.StrictStreamBytes
			consumers := testenv.StrictConsumers
			if config != nil {
				consumers = config.MaxConsumers
				r.unmanaged(*config)
			}
			r.objects(r.claim(), 1500)
			sink := r.expectResumed(1500)
			if strings.Contains(r.log.String(), "no consumer") || len(sink.Warnings()) > 0 {
				t.Errorf("warnings %q, and the log is: %s", sink.Warnings(), r.log.String())
			}
			r.useUpConsumers(consumers)
			r.options.MaxBytes /= 2 // so that a managed stream is also updated
			before := r.writer.Conn().Stats().OutMsgs
			sink = r.expectResumed(1500)
			if requests := r.writer.Conn().Stats().OutMsgs - before; requests > 1600 {
				t.Errorf("%d requests read 1500 subjects", requests)
			}
			r.commit(sink, 10)
			r.waitLog("no consumer can be had")
		})
	}
}

func TestAFailedReadingMakesNoSecondClaim(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.objects(r.claim(), 5)
	var refused atomic.Int32
	r.intercept.Store(new(func(sent []byte) bool {
		_, request, found := strings.Cut(string(sent), "PUB $JS.API.CONSUMER.CREATE.")
		if !found {
			return false
		}
		refused.Add(1)
		return r.admin.Conn().Publish(strings.Fields(request)[1], []byte(`{"error":{"code":400,"err_code":10005,"description":"no suitable peers"}}`)) == nil
	}))
	if r.expectResumed(5); refused.Load() < maxRefusals {
		t.Errorf("only %d consumers were refused", refused.Load())
	}
}

func TestNoReadDropsALeafLink(t *testing.T) {
	t.Parallel()
	hub, leaf := testenv.StartNATSLeaf(t)
	r := newRig(t, hub.URL(), leaf.URL())
	var err error
	r.writer, err = jetstream.NewWithDomain(r.writer.Conn(), testenv.HubDomain)
	testenv.Must(t, err)
	r.create(jetstream.StreamConfig{MaxConsumers: 1})
	expectLast := func(sink *Sink, subject string, size int) {
		t.Helper()
		if body, err := sink.Last(r.ctx(), subject); err != nil || len(body) != size {
			t.Errorf("%s gives %d bytes, want %d: %v", subject, len(body), size, err)
		}
	}

	sink := r.claim()
	r.objects(sink, 30)
	largest := r.next(1, 0)
	largest[0].Body = make([]byte, sink.MaxMessage()-largest[0].Size())
	testenv.Must(t, sink.Commit(r.ctx(), largest))
	expectLast(sink, largest[0].Subject, len(largest[0].Body))
	r.useUpConsumers(1)
	sink = r.expectResumed(30)
	testenv.Must(t, r.admin.DeleteConsumer(r.ctx(), "S", "subscriber0"))

	// A message that is too large for STREAM.MSG.GET, as format 1 allows.
	const old = "k8s.c.pods.ns.old"
	_, err = r.admin.PublishMsg(r.ctx(), &nats.Msg{Subject: old, Data: make([]byte, 850_000), Header: nats.Header{
		"Kubewake-Epoch": {fmt.Sprint(sink.Epoch())}, event.HeaderType: {string(event.TypeAdded)},
	}})
	testenv.Must(t, err)
	sink = r.expectResumed(30)
	expectLast(sink, old, 850_000)
	r.useUpConsumers(1)
	expectLast(sink, old, 0)
	testenv.Must(t, sink.Commit(r.ctx(), []pipeline.Message{{Subject: old, Body: []byte("new")}}))
	expectLast(sink, old, 3)
	if log := hub.Process().Log(); strings.Contains(log, "Leafnode connection closed") {
		t.Errorf("the link was dropped:\n%s", log)
	}
}

func TestASettingThatStallsIsRefusedOrNamed(t *testing.T) {
	const quota = 1 << 20
	account := func(permissions string) string {
		return fmt.Sprintf("accounts {A {jetstream {max_file: %d}, users: [{user: a, password: a, permissions: {%s}}]}}\nno_auth_user: a", quota, permissions)
	}
	for name, c := range map[string]struct {
		server, setting string
		discard         jetstream.DiscardPolicy
	}{
		"discard":          {setting: "discard: new", discard: jetstream.DiscardNew},
		"quota":            {server: account(`publish: ">"`), setting: "nats.stream.maxBytes"},
		"unreadable quota": {server: account(`publish: {deny: "$JS.API.INFO"}`), setting: "nats.stream.maxBytes"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, testenv.NATSOptions{Config: c.server})
			openFailures := r.troubles()
			expectRefusal := func() {
				t.Helper()
				r.options.MaxBytes = quota
				if _, _, err := Claim(r.ctx(), r.writer, r.options); err == nil || !strings.Contains(err.Error(), c.setting) {
					t.Fatalf("got %v", err)
				}
			}
			if c.discard == jetstream.DiscardOld {
				expectRefusal()
			}
			r.create(jetstream.StreamConfig{Discard: c.discard})
			expectRefusal()
			if info := r.stream().CachedInfo(); info.State.LastSeq > 0 || info.Config.MaxBytes > 0 {
				t.Error("the refused stream was changed")
			}

			r.options.MaxBytes = 0
			if warnings := r.claim().Warnings(); len(warnings) > 0 {
				t.Errorf("a stream with no limit has the warnings %q", warnings)
			}
			r.options.MaxBytes = quota
			sink := r.claim()
			if warnings := sink.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], c.setting) {
				t.Errorf("the warnings are %q", warnings)
			}
			batch := r.next(200, 10_000)
			r.inBackground(func(ctx context.Context) { _ = sink.Commit(ctx, batch) })
			r.awaitTrouble(openFailures, notStoring, c.setting)
		})
	}
}

func TestALimitWithRoomBesideItIsTaken(t *testing.T) {
	for name, server := range map[string]string{
		"below the account's quota": "accounts {A {jetstream {max_file: 1100KB}, users: [{user: a, password: a}]}}\nno_auth_user: a",
		"all that the server has":   "jetstream {max_file_store: 1MB}",
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, testenv.NATSOptions{Config: server})
			r.options.MaxBytes = 1 << 20
			for range 2 {
				sink := r.claim()
				testenv.Must(t, sink.Commit(r.ctx(), r.next(200, 10_000)))
				if limit := r.stream().CachedInfo().Config.MaxBytes; limit != 1<<20 || len(sink.Warnings()) > 0 {
					t.Errorf("the limit is %d, and the warnings are %q", limit, sink.Warnings())
				}
			}
		})
	}
}

func TestAnUnmanagedStreamThatFillsTheQuotaIsRefused(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Config: "accounts {A {jetstream {max_file: 1MB}, users: [{user: a, password: a}]}}\nno_auth_user: a"})
	r.unmanaged(jetstream.StreamConfig{MaxBytes: 1 << 20})
	if _, _, err := Claim(r.ctx(), r.writer, r.options); err == nil || !strings.Contains(err.Error(), "max_bytes") {
		t.Errorf("got %v", err)
	}
}
