package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// Writer adds a stream's messages to an archive. After any error but a lost cursor it must be dropped, and a new one starts from the manifest.
type Writer struct {
	place
	cfg config.Archive
	// stream selects the whole cluster.
	stream log.Reader
	// Now is the clock for keep and for retired files.
	Now func() time.Time

	manifest *Manifest
	version  string
	// next is the file that is being built. read, holes and clusterID go into the manifest with it.
	next      builder
	read      Position
	holes     []Hole
	clusterID string
	// latest is the last time that was given to a message. It never goes back, though a new NATS leader's clock may.
	latest  time.Time
	decoder *log.Decoder
	// news is when the file got its first message that is more than a sign of life, or zero.
	news time.Time
}

// NewWriter reads the manifest, or makes one. It refuses a store that fails the probe, a hub, and another cluster's archive.
func NewWriter(ctx context.Context, store bucket.Bucket, cfg config.Archive, stream log.Reader) (*Writer, error) {
	w := &Writer{place: place{store, cfg.URL, stream.Cluster}, cfg: cfg, stream: stream, Now: time.Now, decoder: stream.Decoder()}
	info, err := stream.Log.Info(ctx, stream.Selection)
	if err != nil {
		return nil, err
	} else if info.Disorder > 0 {
		return nil, fmt.Errorf("%w: stream %s is a hub; give each cluster's own bridge the archive", errRefused, stream.Log.Name())
	}
	if w.clusterID, err = identityOf(ctx, stream.Log, stream.Selection); err != nil {
		return nil, err
	}
	if w.manifest, w.version, err = w.inspect(ctx, w.clusterID, stream.Prefix); err != nil {
		return nil, err
	}
	if w.manifest == nil {
		err = w.commit(ctx, Manifest{Format: Format, ID: randomName(), Prefix: stream.Prefix, Cluster: stream.Cluster, Files: []File{}, Snapshots: []File{}, Holes: []Hole{}, Retired: []Retired{}})
	}
	if err != nil {
		return nil, err
	}
	w.read = w.manifest.Position
	_, w.latest = w.manifest.Span()
	return w, nil
}

// inspect says why a cluster must not write here. The manifest is nil if there is none yet.
func (p place) inspect(ctx context.Context, clusterID, prefix string) (*Manifest, string, error) {
	m, version, err := p.load(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// Without its manifest, an archive's files would look like those of a write that failed.
		names, err := p.List(ctx, p.path(""))
		if err == nil && slices.ContainsFunc(names, func(name string) bool { return fileName.MatchString(strings.TrimPrefix(name, p.path("")+"/")) }) {
			err = fmt.Errorf("%w: %s has files but no %s; put that back, or choose another archive.url", errRefused, p.url, p.path(manifestName))
		}
		if err != nil {
			return nil, "", err
		}
	case err != nil:
		return nil, "", err
	case m.Prefix != prefix:
		return nil, "", fmt.Errorf("%w: its subjects start with %q, and the stream's with %q; choose another archive.url", errRefused, m.Prefix, prefix)
	case m.checkIdentity(clusterID) != nil:
		return nil, "", m.checkIdentity(clusterID)
	}
	return m, version, bucket.Probe(ctx, p, p.path(""))
}

// Check says why a cluster could not write its archive.
func Check(ctx context.Context, cfg *config.Config, clusterID string) error {
	store, err := bucket.Open(cfg.Archive)
	if err == nil {
		_, _, err = place{store, cfg.Archive.URL, cfg.Cluster}.inspect(ctx, clusterID, cfg.NATS.SubjectPrefix)
	}
	return err
}

func randomName() string { return strings.ToLower(rand.Text()[:8]) }

func (w *Writer) commit(ctx context.Context, m Manifest) error {
	m.Generation++
	version, err := w.Put(ctx, w.path(manifestName), wire.Encode(m), w.version)
	if err == nil {
		w.manifest, w.version = &m, version
	}
	return err
}

// upload stores a file under a name that was never used, so that it cannot be one that is about to be removed.
func (w *Writer) upload(ctx context.Context, folder string, b *builder) (File, error) {
	f, data, err := b.finish()
	if err == nil {
		f.Name = fmt.Sprintf("%s/%012d-%s-%s.parquet", folder, f.Last, w.manifest.ID, randomName())
		_, err = w.Put(ctx, w.path(f.Name), data, "")
	}
	return f, err
}

func dayOf(t time.Time) string { return "day=" + t.UTC().Format(time.DateOnly) }

// Add takes the stream's next message. hole says why some before it may be missing, if that is known.
func (w *Writer) Add(ctx context.Context, msg wire.Message, hole string) (err error) {
	var e *wire.Event
	if subject, _ := event.ParseSubject(msg.Subject); subject.Prefix == w.stream.Prefix && subject.Cluster == w.cluster {
		if e, err = w.decoder.Decode(ctx, msg); err != nil {
			return err
		}
	}
	if e != nil && e.Heartbeat != nil {
		if err := (&Manifest{ClusterID: cmp.Or(w.manifest.ClusterID, w.clusterID)}).checkIdentity(e.Heartbeat.ClusterID); err != nil {
			return err
		}
		w.clusterID = cmp.Or(e.Heartbeat.ClusterID, w.clusterID)
	}
	at := slices.MaxFunc([]time.Time{msg.Stored, w.latest}, time.Time.Compare)
	if e != nil && (dayOf(at) != dayOf(w.latest) || w.next.out.Len() >= fileBytes) {
		if err := w.Flush(ctx); err != nil {
			return err
		}
	}
	switch {
	case w.read.Stream == 0:
		w.manifest.Dropped = msg.Offset > 1
	case hole != "" || msg.Offset != w.read.Stream+1:
		w.holes = append(w.holes, Hole{After: w.read.Offset, From: w.latest.UTC(), To: at.UTC(), Reason: cmp.Or(hole, overtaken)})
		w.stream.Logger.Warn("the archive has a hole", "from", w.latest, "to", at, "reason", cmp.Or(hole, overtaken))
	}
	if w.read = (Position{w.read.Offset + 1, msg.Offset, msg.Stored.UTC()}); e == nil {
		return nil
	}
	routine := e.Heartbeat != nil && !e.Heartbeat.Stopped || e.Checkpoint != nil && e.Checkpoint.State == event.StateWatching
	if !routine || len(w.holes) > 0 {
		w.news = cmp.Or(w.news, time.Now())
	}
	msg.Record, w.latest = wire.Record{Offset: w.read.Offset, Stored: at}, at
	return w.next.add(storable(msg, e, w.cfg.SecretData), e)
}

// Flush stores what has been added.
func (w *Writer) Flush(ctx context.Context) error {
	if w.next.file.Rows == 0 {
		return nil
	}
	// A file's offsets include those of the parts and foreign messages around its rows, so that the files leave none out.
	m := *w.manifest
	w.next.file.First, w.next.file.Last = m.Position.Offset+1, w.read.Offset
	f, err := w.upload(ctx, dayOf(w.latest), &w.next)
	if err != nil {
		return err
	}
	m.Files, m.Holes, m.Position, m.ClusterID = append(slices.Clip(m.Files), f), append(slices.Clip(m.Holes), w.holes...), w.read, cmp.Or(m.ClusterID, w.clusterID)
	w.next, w.holes, w.news = builder{}, nil, time.Time{}
	return w.commit(ctx, m)
}
