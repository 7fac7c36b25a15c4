package archive

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/wire"
)

var selection = log.Selection{Prefix: "k8s", Cluster: "test"}

// rig is a stream in memory, which a script fills, and its archive.
type rig struct {
	*testing.T
	cfg    config.Archive
	store  bucket.Bucket
	stream *logtest.Memory
	script logtest.Script
	w      *Writer
}

func readerOf(l log.Log) log.Reader {
	return log.Reader{Log: l, Selection: selection, Logger: slog.New(slog.DiscardHandler)}
}

func inFolder(t *testing.T) config.Archive {
	return config.Archive{URL: "file://" + t.TempDir(), Every: 5 * time.Minute}
}

func inS3(t *testing.T) config.Archive {
	for _, pair := range testenv.S3Env(testenv.StartS3(t, "127.0.0.1").Addr) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	return config.Archive{URL: "s3://" + testenv.S3Bucket + "/kubewake", Every: 5 * time.Minute}
}

var start = time.Date(2026, 3, 1, 20, 0, 0, 0, time.UTC)

func newRig(t *testing.T, cfg config.Archive) *rig {
	r := &rig{T: t, cfg: cfg, stream: &logtest.Memory{}, script: logtest.Script{Cluster: "test", Now: start}}
	var err error
	r.store, err = bucket.Open(cfg)
	testenv.Must(t, err)
	r.w = r.newWriter()
	return r
}

func (r *rig) newWriter() *Writer {
	w, err := NewWriter(r.Context(), r.store, r.cfg, readerOf(r.stream))
	testenv.Must(r, err)
	w.Now = func() time.Time { return r.script.Now }
	return w
}

func (r *rig) play(lines ...string) {
	for _, line := range lines {
		r.script.Now = r.script.Now.Add(time.Millisecond)
		if msg := r.script.Play(r, line); msg != nil {
			r.stream.Append(r.script.Now, msg)
		}
	}
}

// read gives a writer what the stream has for it.
func (r *rig) read(w *Writer) error {
	next, hole, err := findSeam(r.Context(), r.stream, selection, w.read)
	return cmp.Or(err, log.Scan(r.Context(), r.stream, log.Span{Start: log.Start{Offset: next}}, func(msg wire.Message) error {
		defer func() { hole = "" }()
		return w.Add(r.Context(), msg, hole)
	}))
}

func (r *rig) save() {
	r.Helper()
	testenv.Must(r, cmp.Or(r.read(r.w), r.w.Flush(r.Context()), r.w.Upkeep(r.Context())))
}

var feeds = [][]string{{"feed configmaps", "describe v1 ConfigMap"}, {"feed services a", "describe v1 Service"}}

// live plays some hours of a cluster's life, with random changes, resyncs, outages and files.
func (r *rig) live(random *rand.Rand, hours int) {
	exists := []map[string]bool{{}, {}}
	resync := func(i int, reason, since string) {
		r.play(feeds[i][0], feeds[i][1], "begin "+reason)
		for _, name := range slices.Sorted(maps.Keys(exists[i])) {
			r.play("modified " + name + " data: {v: 'listed'}")
		}
		r.play("end"+since, "checkpoint watching")
	}
	r.play("beat")
	resync(0, "initial", "")
	resync(1, "initial", "")
	for beat := range hours * 120 {
		r.script.Now = r.script.Now.Add(30 * time.Second)
		if r.play("beat"); beat%9 == 0 {
			r.play(feeds[0][0], "checkpoint watching", feeds[1][0], "checkpoint watching")
		}
		i := random.IntN(2)
		name := fmt.Sprintf("%s/n%d", []string{"a", "b"}[random.IntN(2-i)], random.IntN(12))
		switch roll, data := random.IntN(2000), fmt.Sprintf(" data: {v: '%d', w: '%d'}", beat, beat/500); {
		case roll < 1:
			resync(i, "expired", " 20")
		case roll < 3:
			r.play("stop")
			r.script.Now = r.script.Now.Add(10 * time.Minute)
			r.play("restart", feeds[0][0], "checkpoint watching", feeds[1][0], "checkpoint watching")
		case roll < 30:
			r.save()
		case roll < 200 && !exists[i][name]:
			exists[i][name] = true
			r.play(feeds[i][0], "added "+name+data)
		case roll < 160:
			r.play(feeds[i][0], "modified "+name+data)
		case roll < 200:
			delete(exists[i], name)
			r.play(feeds[i][0], "deleted "+name+data)
		}
	}
}

// answer asks a log what the commands would about a window, as text.
func answer(ctx context.Context, r log.Reader, w state.Window, query history.Query) (lines []string, _ error) {
	v, err := state.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	scope := query.In(v)
	read, err := state.Read(ctx, scope.View, w.Since, func(e *wire.Event) string { return string(e.Object) })
	if err != nil {
		return nil, err
	}
	lines = append(slices.Clip(read.Objects), fmt.Sprint(read.Problems))
	_, err = history.Read(ctx, []history.Scope{scope}, history.Options{Window: w}, func(en history.Entry) error {
		if en.Hole != nil {
			lines = append(lines, en.Hole.Text)
		} else {
			lines = append(lines, fmt.Sprint(en.Event.ID, en.LateSince.UTC(), string(wire.Encode(en.Changes))))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	net, err := history.Diff(ctx, []history.Scope{scope}, w, false)
	return append(lines, string(wire.Encode(net.Differences)), fmt.Sprint(net.Problems)), err
}

// ask is answer for the archive, joined to a stream or with nil alone.
func (r *rig) ask(stream log.Log, w state.Window, query history.Query) ([]string, error) {
	reader, err := Reach(r.Context(), r.cfg, readerOf(stream), w)
	if err != nil {
		return nil, err
	}
	return answer(r.Context(), reader, w, query)
}

func (r *rig) open() *Archive {
	a, err := Open(r.Context(), r.cfg, "test")
	testenv.Must(r, err)
	return a
}

func (r *rig) mustBeSound() {
	r.Helper()
	if damage, problems, err := r.open().Verify(r.Context(), slog.New(slog.DiscardHandler)); damage != nil || problems != nil || err != nil {
		r.Errorf("verify found %v, %v, %v", damage, problems, err)
	}
}

func (r *rig) pathOf(name string) string {
	return filepath.Join(strings.TrimPrefix(r.cfg.URL, "file://"), r.w.path(name))
}
