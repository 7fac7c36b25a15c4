package bucket

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// folder is a bucket on a file system. Only its owner may read what it makes.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func versionOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (f folder) Get(_ context.Context, name string) ([]byte, string, error) {
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return nil, "", err
	}
	return data, versionOf(data), nil
}

func (f folder) Range(_ context.Context, name string, from, length int64) ([]byte, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	n, err := file.ReadAt(data, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Put holds a lock, so one name for the unfinished file is enough, and a crash leaves at most that one.
func (f folder) Put(ctx context.Context, name string, data []byte, version string) (string, error) {
	dir, unfinished := filepath.Dir(f.path(name)), f.path(".kubewake-unfinished")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(f.path(".kubewake-lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, found, err := f.Get(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	} else if found != version {
		return "", ErrChanged
	}
	file, err := os.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	if err := os.Rename(unfinished, f.path(name)); err != nil {
		return "", err
	}
	// The manifest must not outlast a power cut that a file which it names does not. Not every system can sync a folder.
	for _, dir := range []string{dir, filepath.Dir(dir)} {
		if opened, err := os.Open(dir); err == nil {
			_, _ = opened.Sync(), opened.Close()
		}
	}
	return versionOf(data), nil
}

func (f folder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(f.path(name))) // It succeeds only if that is empty.
	return nil
}

func (f folder) List(_ context.Context, folder string) (names []string, _ error) {
	err := fs.WalkDir(os.DirFS(string(f)), cmp.Or(folder, "."), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return names, err
}
