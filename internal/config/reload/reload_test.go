package reload

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// watcher records what the file held at each call, on synctest's clock.
type watcher struct {
	t      *testing.T
	hangup chan os.Signal
	read   chan string
}

func watch(t *testing.T, path string, loaded time.Time) *watcher {
	w := &watcher{t: t, hangup: make(chan os.Signal), read: make(chan string, 100)}
	go follow(t.Context(), path, loaded, w.hangup, func() {
		data, err := os.ReadFile(path)
		if err != nil {
			data = []byte("gone")
		}
		w.read <- string(data)
	})
	synctest.Wait()
	return w
}

func (w *watcher) expect(want ...string) {
	w.t.Helper()
	time.Sleep(10 * interval)
	synctest.Wait()
	var got []string
	for len(w.read) > 0 {
		got = append(got, <-w.read)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("reloads read %q, want %q", got, want)
	}
}

// inBubble runs a test with a watcher on a file that holds "first".
func inBubble(t *testing.T, test func(t *testing.T, path string, w *watcher)) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "etc", "config.yaml")
		write(t, path, "first")
		test(t, path, watch(t, path, time.Now()))
	})
}

func TestOnlyChangedContentReloads(t *testing.T) {
	inBubble(t, func(t *testing.T, path string, w *watcher) {
		w.expect()
		write(t, path, "first")
		w.expect()
		write(t, path, "other")
		w.expect("other")
		write(t, path+".new", "renamed")
		must(t, os.Rename(path+".new", path))
		w.expect("renamed")
	})
}

func TestRemovalAndReturn(t *testing.T) {
	inBubble(t, func(t *testing.T, path string, w *watcher) {
		must(t, os.RemoveAll(filepath.Dir(path)))
		w.expect("gone")
		write(t, path, "first")
		w.expect("first")
		write(t, path, "second")
		w.expect("second")
	})
}

func TestHalfWrittenFileIsNotRead(t *testing.T) {
	inBubble(t, func(t *testing.T, path string, w *watcher) {
		const whole = "sources: [pods, nodes]"
		for n := range len(whole) + 1 {
			write(t, path, whole[:n])
			time.Sleep(interval * 9 / 10)
			synctest.Wait()
		}
		w.expect(whole)
	})
}

func TestHangupReloadsOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, path string, w *watcher) {
		w.hangup <- syscall.SIGHUP
		w.expect("first")
		write(t, path, "second")
		w.hangup <- syscall.SIGHUP
		w.expect("second")
	})
}

func TestConfigMapSymlinkSwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		in := func(name string) string { return filepath.Join(dir, name) }
		// The kubelet's steps.
		update := func(version, old string) {
			write(t, in(".."+version+"/config.yaml"), version)
			must(t, os.Symlink(".."+version, in("..data_tmp")))
			must(t, os.Rename(in("..data_tmp"), in("..data")))
			must(t, os.RemoveAll(in(".."+old)))
		}
		update("v1", "v0")
		must(t, os.Symlink("..data/config.yaml", in("config.yaml")))
		w := watch(t, in("config.yaml"), time.Now())
		update("v2", "v1")
		w.expect("v2")
		update("v3", "v2")
		w.expect("v3")
	})
}

func TestChangeBeforeTheWatchBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "config.yaml")
		write(t, path, "late")
		loaded := time.Now()
		time.Sleep(time.Minute)
		must(t, os.Chtimes(path, time.Time{}, loaded.Add(time.Second)))
		watch(t, path, loaded).expect("late")
		watch(t, path, time.Now()).expect()
	})
}

func TestWatchTakesSIGHUP(t *testing.T) {
	// Keeps the test alive until Watch has its own handler.
	early := make(chan os.Signal, 1)
	signal.Notify(early, syscall.SIGHUP)
	defer signal.Stop(early)
	self, err := os.FindProcess(os.Getpid())
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	called := false
	var wg sync.WaitGroup
	wg.Go(func() { Watch(ctx, filepath.Join(t.TempDir(), "absent"), func() { called = true; cancel() }) })
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		must(t, self.Signal(syscall.SIGHUP))
		<-early
	}
	wg.Wait()
	if !called {
		t.Error("SIGHUP caused no reload")
	}
}
