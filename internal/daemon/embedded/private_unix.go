//go:build unix

package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// makePrivate keeps other users out of a directory, and so out of all that it holds.
func makePrivate(dir string) error {
	// The parent's owner could replace it. That may be root, as for a volume's top.
	for _, path := range []string{filepath.Dir(dir), dir} {
		var stat syscall.Stat_t
		if err := syscall.Stat(path, &stat); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if int(stat.Uid) != os.Geteuid() && (path == dir || stat.Uid != 0) {
			return fmt.Errorf("%s belongs to another user", path)
		}
	}
	return os.Chmod(dir, 0o700) //nolint:gosec // It is a directory.
}
