// Package bucket keeps an archive's files, in S3 or in a folder. It relies only on what S3's documentation
// promises: a file appears whole, a read sees the last write, and a write can be conditional.
package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/kubewake/kubewake/internal/config"
)

// ErrChanged means that a conditional write found another version. A missing file is [fs.ErrNotExist].
var ErrChanged = errors.New("another writer has changed the file")

// Bucket holds files under names with slashes. It is safe for concurrent use.
type Bucket interface {
	// Get returns a whole file, and its version.
	Get(ctx context.Context, name string) (data []byte, version string, _ error)
	// Range returns some bytes of a file, or fewer if it ends among them.
	Range(ctx context.Context, name string, from, length int64) ([]byte, error)
	// Put writes a file if it has a version, or with "" if there is none. It returns the new version.
	Put(ctx context.Context, name string, data []byte, version string) (string, error)
	// Delete succeeds also if there is no such file.
	Delete(ctx context.Context, name string) error
	// List returns the names of all files in a folder and below it.
	List(ctx context.Context, folder string) ([]string, error)
}

// Open asks nothing of a server.
func Open(cfg config.Archive) (Bucket, error) {
	u, err := url.Parse(cfg.URL)
	if err != nil {
		return nil, err
	}
	if u.Scheme == "file" {
		return folder(filepath.FromSlash(u.Path)), nil
	}
	return openS3(u.Host, strings.Trim(u.Path, "/"), cfg)
}

// Probe refuses a store that ignores conditions or ranges, as some that speak S3's protocol do. It writes and deletes one file in a folder.
func Probe(ctx context.Context, b Bucket, folder string) error {
	name := folder + "/probe-" + rand.Text()
	first, err := b.Put(ctx, name, []byte("first"), "")
	if err != nil {
		return err
	}
	_, errExists := b.Put(ctx, name, []byte("again"), "")
	_, errReplace := b.Put(ctx, name, []byte("second"), first)
	_, errStale := b.Put(ctx, name, []byte("stale"), first)
	part, errRange := b.Range(ctx, name, 1, 3)
	errDelete := b.Delete(ctx, name)
	for _, err := range []error{errExists, errReplace, errStale, errRange, errDelete} {
		if err != nil && !errors.Is(err, ErrChanged) {
			return err
		}
	}
	if errExists == nil || errReplace != nil || errStale == nil || string(part) != "eco" {
		return errors.New("the store does not honour If-None-Match, If-Match and Range as S3 does, so two writers could overwrite each other; upgrade it, or use another")
	}
	return nil
}
