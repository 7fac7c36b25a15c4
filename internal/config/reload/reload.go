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

// interval is the time between two looks at the file. Reading it by its path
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
	last := look(path)
	told := last.content
	if last.modified.After(loaded) && !last.modified.After(time.Now()) {
		// The file may have changed between that read and this look.
		told = content{}
	}
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangup:
			last = look(path)
			told = last.content
			changed()
		case <-timer.C:
			now := look(path)
			// The first half of a file can be a valid config with fewer sources, so wait until the writer rests.
			settled := now.content == last.content && now.modified.Equal(last.modified)
			if last = now; settled && now.content != told {
				told = now.content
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

type sight struct {
	content  content
	modified time.Time
}

func look(path string) sight {
	info, err := os.Stat(path)
	// Opening a pipe would block, or take what is meant for the first read.
	if err != nil || !info.Mode().IsRegular() {
		return sight{}
	}
	data, err := config.ReadFile(path)
	if err != nil {
		return sight{}
	}
	return sight{content{readable: true, sum: sha256.Sum256(data)}, info.ModTime()}
}
