// Package reload tells when the configuration should be read again.
package reload

import (
	"context"
	"crypto/sha256"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/kubewake/kubewake/internal/config"
)

// interval is the time between two polls of the file. Reading it by its path
// works where change notifications do not: through swapped symlinks, after its
// directory was replaced, and on network file systems.
const interval = 500 * time.Millisecond

// started is before the first read of the configuration.
var started = time.Now()

// Watch calls changed on SIGHUP, and when the file at path has changed, gone or
// come back, and then stayed so for half a second. It blocks until ctx ends.
// With no path it only keeps SIGHUP from ending the process.
func Watch(ctx context.Context, path string, changed func()) {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	if path == "" {
		<-ctx.Done()
		return
	}
	follow(ctx, path, started, hangup, changed)
}

// follow is Watch for a file that was last read at some time after loaded.
func follow(ctx context.Context, path string, loaded time.Time, hangup <-chan os.Signal, changed func()) {
	last := read(path)
	reported := last.content
	if last.modified.After(loaded) && !last.modified.After(time.Now()) {
		// The file may have changed between that read and this one.
		reported = content{}
	}
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangup:
			last = read(path)
			reported = last.content
			changed()
		case <-timer.C:
			now := read(path)
			// The first half of a file can be a valid config with fewer sources, so wait until it stops changing.
			settled := now.content == last.content && now.modified.Equal(last.modified)
			if last = now; settled && now.content != reported {
				reported = now.content
				changed()
			}
		}
		timer.Reset(interval)
	}
}

type content struct {
	readable bool
	sum      [sha256.Size]byte
}

type fileState struct {
	content  content
	modified time.Time
}

func read(path string) fileState {
	info, err := os.Stat(path)
	// Opening a pipe would block, or take what is meant for the first read.
	if err != nil || !info.Mode().IsRegular() {
		return fileState{}
	}
	data, err := config.ReadFile(path)
	if err != nil {
		return fileState{}
	}
	return fileState{content{readable: true, sum: sha256.Sum256(data)}, info.ModTime()}
}
