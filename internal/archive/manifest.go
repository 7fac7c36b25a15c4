// Package archive keeps a cluster's long past in a bucket, as Parquet files that a manifest names. docs/archive.md has the format.
//
// An [Archive] is a [log.Log], and [Reach] joins one to the stream. A [Writer] follows the stream and adds files. It changes
// the archive only by replacing the manifest, on the condition that nobody else has, so each message is there once whoever writes.
package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/words"
)

// Format is the version of the archive's format that this build reads and writes.
const Format = 1

// Manifest says what an archive has. Its offsets are the archive's own, and go on rising through a recreated stream.
type Manifest struct {
	Format int `json:"format"`
	// ID is in the name of each file that the archive has written. Generation goes up with each manifest, so that no two are alike.
	ID         string `json:"id"`
	Generation uint64 `json:"generation"`
	Prefix     string `json:"prefix"`
	Cluster    string `json:"cluster"`
	ClusterID  string `json:"clusterId,omitempty"`
	// Position is the last message that was read from the stream.
	Position Position `json:"position"`
	// Dropped says that earlier messages existed. Base is the Last of the snapshot that stands for those, or zero.
	Dropped bool   `json:"dropped,omitempty"`
	Base    uint64 `json:"base,omitempty"`
	// Files have each message after Base once. A snapshot has the messages that make up the state at the end of one of them.
	Files     []File `json:"files"`
	Snapshots []File `json:"snapshots"`
	Holes     []Hole `json:"holes"`
	// Retired files are no longer a part of the archive. They are removed once no reader should still need them.
	Retired []Retired `json:"retired"`
}

// Position is a message in both logs.
type Position struct {
	Offset uint64    `json:"seq"`
	Stream uint64    `json:"streamSeq"`
	Stored time.Time `json:"stored"`
}

// File is one Parquet file.
type File struct {
	// Name is relative to the manifest.
	Name string `json:"name"`
	extent
	Rows   int    `json:"rows"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Tail is what follows the row groups. It has their hashes, so a part of the file can be checked without the rest.
	Tail   segment `json:"tail"`
	Merged bool    `json:"merged,omitempty"`
}

// extent is the offsets and times of some messages, with both ends.
type extent struct {
	First uint64    `json:"first"`
	Last  uint64    `json:"last"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
}

func (e *extent) add(offset uint64, at time.Time) {
	if e.First == 0 {
		e.First, e.From = offset, at.UTC()
	}
	e.Last, e.To = offset, at.UTC()
}

// Hole is a stretch of the stream that the archive never got.
type Hole struct {
	After  uint64    `json:"after"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Reason string    `json:"reason"`
}

// Text says what is missing, and why.
func (h Hole) Text() string {
	return fmt.Sprintf("the archive has a hole from %s to %s: %s", words.Clock(h.From), words.Clock(h.To), h.Reason)
}

// Retired is a file that waits to be removed.
type Retired struct {
	Name   string    `json:"name"`
	SHA256 string    `json:"sha256,omitempty"`
	Since  time.Time `json:"since"`
}

// errRefused marks what no further try can mend.
var errRefused = errors.New("the archive is refused")

// place is where one cluster's archive is kept.
type place struct {
	bucket.Bucket
	url, cluster string
}

const folderPrefix, manifestName = "cluster=", "manifest.json"

func (p place) path(name string) string { return path.Join(folderPrefix+p.cluster, name) }

// load returns the manifest and its version. The error is [fs.ErrNotExist] if there is none.
func (p place) load(ctx context.Context) (*Manifest, string, error) {
	data, version, err := p.Get(ctx, p.path(manifestName))
	if err != nil {
		return nil, "", err
	}
	var m Manifest
	switch format := gjson.GetBytes(data, "format").Int(); {
	case format > Format:
		return nil, "", fmt.Errorf("%w: %s has format %d, and this program reads up to format %d; upgrade it", errRefused, p.url, format, Format)
	case json.Unmarshal(data, &m) != nil || !m.valid():
		return nil, "", fmt.Errorf("%w: %s in %s is damaged; put back an earlier version of it", errRefused, p.path(manifestName), p.url)
	case m.Cluster != p.cluster:
		return nil, "", fmt.Errorf("%w: %s in %s is of the cluster %q", errRefused, p.path(manifestName), p.url, m.Cluster)
	}
	return &m, version, nil
}

// valid holds the manifest against itself: no file may be left out, and no name may lead elsewhere.
func (m *Manifest) valid() bool {
	last := m.Base
	for _, f := range m.Files {
		if f.First != last+1 || f.Last < f.First {
			return false
		}
		last = f.Last
	}
	for _, f := range slices.Concat(m.Files, m.Snapshots) {
		if !m.owns(f.Name) || f.Tail.At < 0 || f.Tail.Size <= 0 || f.Tail.At+f.Tail.Size != f.Size || f.Size > maxAnyFile {
			return false
		}
	}
	_, hasBase := m.snapshotAt(m.Base)
	return m.Format > 0 && m.ID != "" && last == m.Position.Offset && hasBase == (m.Base != 0) &&
		!slices.ContainsFunc(m.Retired, func(r Retired) bool { return !m.owns(r.Name) })
}

var fileName = regexp.MustCompile(`^(?:day=\d{4}-\d\d-\d\d|snapshots)/\d{12,}-([a-z0-9]+)-[a-z0-9]{8}\.parquet$`)

// owns reports whether a name is one that the archive gives its files.
func (m *Manifest) owns(name string) bool {
	parts := fileName.FindStringSubmatch(name)
	return parts != nil && parts[1] == m.ID
}

func (m *Manifest) snapshotAt(offset uint64) (File, bool) {
	if i := slices.IndexFunc(m.Snapshots, func(f File) bool { return f.Last == offset }); i >= 0 {
		return m.Snapshots[i], true
	}
	return File{}, false
}

// from returns the manifest without what came before the last snapshot that is early enough.
func (m Manifest) from(early func(snapshot File) bool) *Manifest {
	for i, snapshot := range slices.Backward(m.Snapshots) {
		if early(snapshot) {
			m.Base, m.Dropped, m.Snapshots = snapshot.Last, true, m.Snapshots[i:]
			break
		}
	}
	m.Files = slices.DeleteFunc(slices.Clone(m.Files), func(f File) bool { return f.Last <= m.Base })
	m.Holes = slices.DeleteFunc(slices.Clone(m.Holes), func(h Hole) bool { return h.After < m.Base })
	return &m
}

// upTo returns the manifest without the files that begin after an offset.
func (m Manifest) upTo(offset uint64) *Manifest {
	m.Files = slices.DeleteFunc(slices.Clone(m.Files), func(f File) bool { return f.First > offset })
	m.Position = Position{Offset: min(offset, m.Position.Offset)}
	return &m
}

// Span returns the first and the last time that the archive knows. Both are zero if it is empty.
func (m *Manifest) Span() (from, to time.Time) {
	if base, ok := m.snapshotAt(m.Base); ok {
		from, to = base.To, base.To
	}
	if len(m.Files) > 0 {
		from, to = cmp.Or(from, m.Files[0].From), m.Files[len(m.Files)-1].To
	}
	return from, to
}

// checkIdentity refuses to mix two clusters that have one name.
func (m *Manifest) checkIdentity(id string) error {
	if m.ClusterID != "" && id != "" && id != m.ClusterID {
		return fmt.Errorf("%w: it is of the cluster with id %q, and the stream of %q; give this cluster another archive.url", errRefused, m.ClusterID, id)
	}
	return nil
}
