package main

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/wire"
)

const day = 24 * time.Hour

// countedBucket counts the requests to a bucket.
type countedBucket struct {
	bucket.Bucket
	requests int
}

func (c *countedBucket) Get(ctx context.Context, name string) ([]byte, string, error) {
	c.requests++
	return c.Bucket.Get(ctx, name)
}

func (c *countedBucket) Range(ctx context.Context, name string, from, length int64) ([]byte, error) {
	c.requests++
	return c.Bucket.Range(ctx, name, from, length)
}

func (c *countedBucket) Put(ctx context.Context, name string, data []byte, version string) (string, error) {
	c.requests++
	return c.Bucket.Put(ctx, name, data, version)
}

func (c *countedBucket) Delete(ctx context.Context, name string) error {
	c.requests++
	return c.Bucket.Delete(ctx, name)
}

func (c *countedBucket) List(ctx context.Context, folder string) ([]string, error) {
	c.requests++
	return c.Bucket.List(ctx, folder)
}

// archiveOf writes made-up changes into an archive in a folder, on a clock of its own. It stores a file and does the upkeep every so often.
// It returns the folder, and the requests of the last day.
func archiveOf(t testenv.TB, s *stream, changes int, from time.Time, span, every time.Duration) (dir string, requests int) {
	dir = t.TempDir()
	cfg, traffic := config.Archive{URL: "file://" + dir}, newMadeUp(t, s.cluster)
	folder, err := bucket.Open(cfg)
	testenv.Must(t, err)
	store := &countedBucket{Bucket: folder}
	w, err := archive.NewWriter(t.Context(), store, cfg, log.Reader{Log: &logtest.Memory{}, Selection: log.Selection{Prefix: "k8s", Cluster: s.cluster}, Logger: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	w.Now = func() time.Time { return traffic.Now }
	offset, flushed := uint64(0), from
	traffic.play(t, changes, from, span, func(msg *nats.Msg) {
		offset++
		testenv.Must(t, w.Add(t.Context(), wire.Message{Msg: msg, Record: wire.Record{Offset: offset, Stored: traffic.Now, At: traffic.Now}}, ""))
		if traffic.Now.Sub(flushed) >= every {
			flushed = traffic.Now
			testenv.Must(t, w.Flush(t.Context()))
			testenv.Must(t, w.Upkeep(t.Context()))
		}
		if traffic.Now.Before(from.Add(span - day - span/time.Duration(changes))) {
			store.requests = 0
		}
	})
	testenv.Must(t, w.Flush(t.Context()))
	return dir, store.requests
}

func sizeOf(t testenv.TB, dir string) (size int64) {
	testenv.Must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

// archive has `deliver` archive a stream, and asks a month that was written on a faster clock.
func (b *bench) archive(t testenv.TB) {
	s, n := b.newStream(t, b.nats), b.scaled(50_000)
	s.fill(t, n)
	var seconds, peak series
	judge := func() {
		if b.catchUpRate > 0 {
			b.compare("writing the archive", "/s", seconds.rates(n), "catching up", slices.Repeat(series{b.catchUpRate}, len(seconds)), atLeast(1))
		} else {
			b.bound("writing the archive", "/s", seconds.rates(n), noTarget)
		}
		b.bound("its peak memory", " MiB", peak, under(150))
	}
	b.interleave(t, judge, func(t testenv.TB) {
		cfg, c := config.Archive{URL: "file://" + t.TempDir()}, b.newContender(t)
		c.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"deliver"}, NATS: s.url, Env: b.env, Config: fmt.Sprintf("cluster: %s\nhttp: {pprof: true}\narchive: {url: %q, every: 1s}", s.cluster, cfg.URL)})
		c.Process = c.bridge.Process
		c.endProfiles = b.startProfiles(t, c, "archive")
		c.until(t, "the archive to have all", func() error {
			a, err := archive.Open(t.Context(), cfg, s.cluster)
			if err == nil && a.Manifest().Position.Stream < s.state(t).LastSeq {
				err = fmt.Errorf("it is at %d", a.Manifest().Position.Stream)
			}
			return err
		})
		took := c.finish(t, time.Now())
		seconds, peak = append(seconds, took.seconds), append(peak, took.peakMiB)
	})

	changes, from := b.scaled(1_000_000), time.Now().Add(-31*day).Truncate(day)
	t.Logf("  making a month of %s changes", whole(changes))
	// A day's files are merged in the end, however often they were stored.
	dir, _ := archiveOf(t, s, changes, from, 30*day, day)
	b.compare(fmt.Sprintf("bytes a change in the archive, over a month of %s", whole(changes)), "", series{float64(sizeOf(t, dir)) / float64(changes)},
		"the stream", series{float64(s.state(t).Bytes) / float64(n)}, atMost(1.0/20))
	ask := func(into *series, text string, least int, args ...string) func(testenv.TB) {
		return func(t testenv.TB) {
			took, out := b.command(t, s, append(args, "--archive", "file://"+dir)...)
			if got := strings.Count(out, text); got < least {
				t.Fatalf("kubewake %s printed %q %d times, want %d or more", args[0], text, got, least)
			}
			*into = append(*into, took)
		}
	}
	var one, all, early, late series
	at := func(days int) string { return from.AddDate(0, 0, days).Add(day / 2).Format(time.RFC3339) }
	// For a user who did nothing, history reads and decodes every message, and prints no object. It takes too long to do in each round.
	ask(&all, "first sync", 1, "history", "--since", "40d", "--user", "nobody")(t)
	judge = func() {
		b.compare("`history` of one object over that month", " s", one, "reading it all, once", slices.Repeat(all, len(one)), under(1.0/50))
		b.compare("`get --at` in its last week", " s", late, "in its first", early, under(1.5))
	}
	b.interleave(t, judge,
		ask(&one, " modified ", 29, "history", "cm", "shop/flags"),
		ask(&early, "team-", 1, "get", "pods", "--at", at(5)), ask(&late, "team-", 1, "get", "pods", "--at", at(28)),
	)

	// An idle writer stores a file an hour.
	_, requests := archiveOf(t, s, 2, from, 6*day, time.Hour)
	b.bound("requests to the bucket in an idle day, on a faster clock", "", series{float64(requests)}, under(1000))
}
