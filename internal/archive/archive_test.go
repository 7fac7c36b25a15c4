package archive

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/wire"
)

func TestIsALog(t *testing.T) {
	for name, place := range map[string]func(*testing.T) config.Archive{"folder": inFolder, "S3": inS3} {
		t.Run(name, func(t *testing.T) {
			logtest.Run(t, func(t *testing.T) (log.Log, func(...*nats.Msg)) {
				r := newRig(t, place(t))
				a := r.open()
				return a, func(messages ...*nats.Msg) {
					for _, msg := range messages {
						r.stream.Append(time.Now(), msg)
					}
					r.save()
					testenv.Must(t, a.reload(t.Context()))
				}
			})
		})
	}
}

func TestAnswersAreTheStreams(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r, random := newRig(t, inFolder(t)), rand.New(rand.NewPCG(seed, 0))
			r.live(random, 56)
			m := r.w.manifest
			if len(m.Snapshots) < 2 || !slices.ContainsFunc(m.Files, func(f File) bool { return f.Merged }) {
				t.Fatalf("there are %d snapshots, and no merged file among %d", len(m.Snapshots), len(m.Files))
			}
			r.mustBeSound()
			_, archived := m.Span()
			for round := range 12 {
				// Some windows lie around the seam, and some around a snapshot.
				seam := start.Add(time.Hour + time.Duration(random.Int64N(int64(archived.Sub(start)-5*time.Hour))))
				around := []time.Time{seam, m.Snapshots[random.IntN(2)].To, start.Add(time.Hour + time.Duration(random.Int64N(int64(seam.Sub(start)))))}[round%3]
				w := state.Window{Since: around.Add(time.Duration(random.IntN(60)-30) * time.Minute)}
				w.Until = w.Since.Add(time.Duration(random.IntN(120)) * time.Minute)
				query := []history.Query{{}, {Namespace: "b"}, {Source: "services"}, {Source: "configmaps", Namespace: "a", Name: "n1"}}[random.IntN(4)]
				r.stream.Dropped = 0
				want, err := answer(t.Context(), readerOf(r.stream), w, query)
				testenv.Must(t, err)
				r.stream.Dropped, _ = r.stream.Before(t.Context(), selection, seam)
				for name, stream := range map[string]log.Log{"alone": nil, "joined": r.stream} {
					if got, err := r.ask(stream, w, query); err != nil || !slices.Equal(got, want) {
						t.Fatalf("%s, %+v, %+v, with the seam at %s: %v\n%s", name, w, query, seam, err, diff.Diff(want, got))
					}
				}
			}
		})
	}
}

func TestKeepRemovesOnlyWhatNoKeptMomentNeeds(t *testing.T) {
	cfg := inFolder(t)
	cfg.Keep = 6 * time.Hour
	r := newRig(t, cfg)
	foreign := r.pathOf("day=2026-03-01/000000000001-someone-abcdefgh.parquet")
	stray := r.pathOf("day=2026-03-01/000000000001-" + r.w.manifest.ID + "-abcdefgh.parquet")
	testenv.Must(t, cmp.Or(os.MkdirAll(filepath.Dir(foreign), 0o700), os.WriteFile(foreign, nil, 0o600), os.WriteFile(stray, nil, 0o600)))
	r.live(rand.New(rand.NewPCG(3, 0)), 20)
	r.save()
	r.mustBeSound()
	first, last := r.w.manifest.Span()
	if kept := last.Sub(first); kept < cfg.Keep || kept > 2*cfg.Keep {
		t.Errorf("it keeps %s", kept)
	}
	w := state.Window{Since: last.Add(-cfg.Keep), Until: last.Add(-time.Hour)}
	want, _ := answer(t.Context(), readerOf(r.stream), w, history.Query{})
	if got, err := r.ask(nil, w, history.Query{}); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v\n%s", err, diff.Diff(want, got))
	}
	if _, err := r.ask(nil, state.Window{Since: first.Add(-time.Minute)}, history.Query{}); !errors.Is(err, state.ErrTooEarly) {
		t.Errorf("before that: %v", err)
	}
	names, err := r.store.List(t.Context(), r.w.path(""))
	if _, errStray := os.Stat(stray); err != nil || errStray == nil || len(names) != len(r.w.manifest.names())+2 || !slices.Contains(names, r.w.path("day=2026-03-01/"+filepath.Base(foreign))) {
		t.Errorf("the files are %v, %v", names, err)
	}
	if info, err := os.Stat(r.pathOf(r.w.manifest.Files[0].Name)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("a file is %v, %v", info, err)
	}
}

func TestAReaderOutlastsAMerge(t *testing.T) {
	r := newRig(t, inFolder(t))
	r.play("beat", "feed configmaps", "begin initial", "end", "checkpoint watching")
	for i := range mergeCount - 1 {
		r.play(fmt.Sprint("added a/n", i))
		r.save()
	}
	var names []string
	testenv.Must(t, readerOf(r.open()).Read(t.Context(), log.Start{}, r.w.manifest.Position.Offset, func(e *wire.Event) error {
		if names = append(names, e.Ref.Name); e.Ref.Name == "n2" {
			for range 2 {
				r.play("beat")
				r.save()
				r.script.Now = r.script.Now.Add(2 * time.Hour)
			}
		}
		return nil
	}))
	if got := strings.Join(names, ""); got != "n0n1n2n3n4n5n6n7n8n9n10" || len(r.w.manifest.Retired) > 0 || !r.w.manifest.Files[0].Merged {
		t.Errorf("got %s, and the manifest %+v", got, r.w.manifest)
	}
}

func TestTwoWritersStoreEachMessageOnce(t *testing.T) {
	r := newRig(t, inS3(t))
	r.play("beat", "feed configmaps", "begin initial", "end", "checkpoint watching")
	other := r.newWriter()
	r.save()
	r.play("added a/x")
	if err := cmp.Or(r.read(other), other.Flush(t.Context())); !errors.Is(err, bucket.ErrChanged) {
		t.Fatalf("the second writer got %v", err)
	}
	r.w = r.newWriter()
	testenv.Must(t, r.w.findStrays(t.Context()))
	if r.save(); r.w.manifest.info().Messages != 5 || len(r.w.manifest.Retired) != 1 {
		t.Errorf("the manifest is %+v", r.w.manifest)
	}
	r.mustBeSound()
}

func TestAHoleIsRecordedAndMended(t *testing.T) {
	r := newRig(t, inFolder(t))
	r.play("beat", "feed configmaps", "describe v1 ConfigMap", "begin initial", "snapshot a/gone", "snapshot a/x", "end", "checkpoint watching")
	r.save()
	r.play("deleted a/gone")
	inside := r.script.Now
	r.play("beat", "modified a/x")
	r.stream.Dropped = 8
	mentions := func(stream log.Log, at time.Time, text string, want bool) {
		t.Helper()
		if got, err := r.ask(stream, state.Window{Since: at, Until: at}, history.Query{}); err != nil || strings.Contains(strings.Join(got, ""), text) != want {
			t.Errorf("at %s, %q should be there: %v, in %v, %v", at, text, want, got, err)
		}
	}
	mentions(r.stream, inside, "the archive has a hole", true)
	mentions(nil, inside, "the archive ends at", true)
	r.save()
	mentions(nil, inside, "the archive has a hole", true)
	mentions(nil, r.script.Now, "lacks objects", true)
	for range 600 { // The next day's snapshot leaves out what was deleted in the hole.
		r.script.Now = r.script.Now.Add(30 * time.Second)
		r.play("beat")
	}
	r.save()
	mentions(nil, r.script.Now, "gone", false)

	before := r.script.Now
	r.stream = &logtest.Memory{}
	r.w.stream.Log = r.stream
	r.play("restart", "describe v1 ConfigMap", "begin stream-loss", "snapshot a/x", "end", "checkpoint watching", "added a/new")
	mentions(r.stream, before, `"x"`, true)
	r.save()
	mentions(nil, r.script.Now, `"new"`, true)
	if holes := r.w.manifest.Holes; len(holes) != 2 || holes[0].Reason != overtaken || holes[1].Reason != replaced {
		t.Errorf("the holes are %v", holes)
	}
	r.mustBeSound()
}

func TestDamageNeverPassesForWhole(t *testing.T) {
	r := newRig(t, inFolder(t))
	r.play("beat", "feed configmaps", "begin initial", "end", "checkpoint watching", "added a/x")
	r.save()
	name := r.w.manifest.Files[0].Name
	whole, err := os.ReadFile(r.pathOf(name))
	testenv.Must(t, err)
	forms := [][]byte{nil, whole[:len(whole)-1], whole[:10]}
	for at := 0; at < len(whole); at += 97 {
		forms = append(forms, slices.Concat(whole[:at], []byte{whole[at] ^ 1}, whole[at+1:]))
	}
	for i, form := range forms {
		if testenv.Must(t, os.WriteFile(r.pathOf(name), form, 0o600)); form == nil {
			testenv.Must(t, os.Remove(r.pathOf(name)))
		}
		damage, _, _ := r.open().Verify(t.Context(), slog.New(slog.DiscardHandler))
		if _, err := r.ask(nil, state.Window{Since: r.script.Now}, history.Query{}); !strings.Contains(fmt.Sprint(err), "incomplete") || !strings.Contains(err.Error(), name) || len(damage) != 1 {
			t.Errorf("form %d: got %v, and verify %v", i, err, damage)
		}
	}
}

func TestVerifyFindsAFeedThatDoesNotAddUp(t *testing.T) {
	r := newRig(t, inFolder(t))
	r.play("beat", "feed configmaps", "begin initial", "end")
	r.script.Play(t, "added a/lost")
	r.play("checkpoint watching")
	r.save()
	if _, problems, err := r.open().Verify(t.Context(), slog.New(slog.DiscardHandler)); len(problems) != 1 || err != nil {
		t.Errorf("got %v, %v", problems, err)
	}
}

// careless is a store that ignores conditions, which SeaweedFS cannot be made to.
type careless struct{ bucket.Bucket }

func (c careless) Put(ctx context.Context, name string, data []byte, _ string) (string, error) {
	_, version, _ := c.Get(ctx, name)
	return c.Bucket.Put(ctx, name, data, version)
}

func TestRefusals(t *testing.T) {
	r := newRig(t, inFolder(t))
	r.play("beat")
	r.save()
	refused := func(store bucket.Bucket, want string) {
		t.Helper()
		if _, _, err := (place{store, r.cfg.URL, "test"}).inspect(t.Context(), "ours", "k8s"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	refused(careless{r.store}, "does not honour")
	for want, edit := range map[string]func(*Manifest){
		"another archive.url": func(m *Manifest) { m.ClusterID = "theirs" },
		"has format 2":        func(m *Manifest) { m.Format++ },
		"is damaged":          func(m *Manifest) { m.Files = nil },
		"damaged":             func(m *Manifest) { m.Retired = []Retired{{Name: "../precious"}} },
	} {
		m := *r.w.manifest
		edit(&m)
		testenv.Must(t, os.WriteFile(r.pathOf(manifestName), wire.Encode(m), 0o600))
		refused(r.store, want)
	}
	testenv.Must(t, os.Remove(r.pathOf(manifestName)))
	refused(r.store, "has files but no")
}

var update = flag.Bool("record", false, "record testdata/format-1 anew, which must not be done once that is released")

func TestFormat1Opens(t *testing.T) {
	dir, err := filepath.Abs("testdata/format-1")
	testenv.Must(t, err)
	r := &rig{T: t, cfg: config.Archive{URL: "file://" + dir}}
	w := state.Window{Since: start.Add(270 * time.Minute), Until: start.Add(290 * time.Minute)}
	if *update {
		testenv.Must(t, os.RemoveAll(dir))
		r = newRig(t, r.cfg)
		r.live(rand.New(rand.NewPCG(1, 1)), 6)
		r.save()
		want, _ := answer(t.Context(), readerOf(r.stream), w, history.Query{})
		testenv.Must(t, cmp.Or(os.WriteFile(dir+".txt", []byte(strings.Join(want, "\n")), 0o600), os.Remove(dir+"/.kubewake-lock")))
	}
	r.mustBeSound()
	got, err := r.ask(nil, w, history.Query{})
	if want, _ := os.ReadFile(dir + ".txt"); err != nil || strings.Join(got, "\n") != string(want) || len(got) < 10 {
		t.Errorf("%v\n%s", err, diff.Diff(string(want), strings.Join(got, "\n")))
	}
}
