//go:build unix

package embedded

import (
	"fmt"
	"os"
	"syscall"
)

// makePrivate keeps other users out of a directory, and so out of all that it holds.
func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	return os.Chmod(dir, info.Mode()&^0o077)
}
