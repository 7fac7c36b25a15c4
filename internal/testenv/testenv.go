// Package testenv runs real servers for tests, the demo and the benchmark: etcd,
// kube-apiserver, nats-server, fault proxies and the bridge itself, each on a free
// loopback port.
//
// What a Start function starts ends with the [TB] that it was given. Methods take
// their own TB, so tests can share a server that [Main] started:
//
//	var kube *testenv.Kube
//
//	func TestMain(m *testing.M) {
//		testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
//	}
//
//	func TestAdded(t *testing.T) {
//		broker, ns := testenv.StartNATS(t), kube.Namespace(t)
//		testenv.StartBridge(t, testenv.BridgeOptions{
//			Kubeconfig: kube.Kubeconfig(t),
//			NATS:       broker.URL(),
//			Config:     "cluster: test\nsources: [{resource: configmaps, namespaces: [" + ns + "]}]",
//		})
//		stream := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_test")
//		stream.Wait(t, 0, testenv.Is(event.TypeResyncEnd))
//		kube.PutConfigMap(t, ns, "a", nil)
//		stream.Wait(t, 0, testenv.Is(event.TypeAdded), testenv.Named("a"))
//	}
package testenv

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// TB is the part of [testing.TB] that this package needs. [Run] supplies one outside tests.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Patience limits every wait. It is long because only a failing test uses it up.
const Patience = 2 * time.Minute

// Eventually polls until check returns nil, and fails with its last error after [Patience].
func Eventually(t TB, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within is [Eventually] with its own limit.
func Within(t TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 150*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || t.Context().Err() != nil {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Must fails if err is not nil.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// WriteFile writes a file in a new temporary directory and returns its path.
func WriteFile(t TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Main is the body of a TestMain: it calls setup, runs the tests, cleans up and exits.
func Main(m interface{ Run() int }, setup func(TB)) {
	tests := 0
	os.Exit(max(Run(func(t TB) {
		setup(t)
		tests = m.Run()
	}), tests))
}

// Run calls body outside a test, runs its cleanups and returns an exit status.
// SIGINT and SIGTERM end the TB's context and clean up without waiting for body.
func Run(body func(TB)) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	p := &program{context: func() context.Context { return ctx }}
	status := 0
	select {
	case <-spawn(func() { body(p) }):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		p.interrupted.Store(true)
		status = 130
	}
	stop()
	for cleanup := p.pop(); cleanup != nil; cleanup = p.pop() {
		<-spawn(cleanup)
	}
	if p.Failed() {
		return 1
	}
	return status
}

// spawn gives f a goroutine of its own, which Fatalf may end.
func spawn(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

type program struct {
	context             func() context.Context
	failed, interrupted atomic.Bool
	mu                  sync.Mutex
	cleanups            []func()
}

func (*program) Helper()                    {}
func (p *program) Failed() bool             { return p.failed.Load() && !p.interrupted.Load() }
func (p *program) Context() context.Context { return p.context() }

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Fatalf(format string, args ...any) {
	if !p.interrupted.Load() {
		p.Logf(format, args...)
	}
	p.failed.Store(true)
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) pop() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) == 0 {
		return nil
	}
	last := p.cleanups[len(p.cleanups)-1]
	p.cleanups = p.cleanups[:len(p.cleanups)-1]
	return last
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "kubewake-")
	Must(p, err)
	p.Cleanup(func() { Must(p, os.RemoveAll(dir)) })
	return dir
}
