package testenv

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child process whose output is kept.
type Process struct {
	name                string
	cmd                 *exec.Cmd
	done                chan struct{}
	stdout, stderr, all output
}

// StartProcess starts cmd and kills it when t ends. If t failed, it shows the end of the output.
// A Stdout or Stderr that is already set is left alone.
func StartProcess(t TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := launch(t, cmd)
	t.Cleanup(func() { p.finish(t, 80) })
	return p
}

// Output runs a command that must succeed, and returns its standard output.
func Output(t TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s\n%s", cmd, err, lastLines(string(stdout), 40), &stderr)
	}
	return string(stdout)
}

func launch(t TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{name: filepath.Base(cmd.Path), cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.stdout, &p.all)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = io.MultiWriter(&p.stderr, &p.all)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	tieToParent(cmd.SysProcAttr)
	cmd.WaitDelay = 10 * time.Second
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must live on.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the status is in cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		t.Fatalf("starting %s: %v", p.name, err)
	}
	return p
}

func (p *Process) finish(t TB, lines int) {
	p.Kill()
	if t.Failed() {
		t.Logf("output of %s (pid %d):\n%s", p.name, p.PID(), lastLines(p.Log(), lines))
	}
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns standard output and standard error so far, interleaved.
func (p *Process) Log() string { return p.all.String() }

// Stdout returns standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// State waits for the exit and returns its status and resource usage.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze sends SIGSTOP, and waits for it to take effect.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	// The signal takes a moment to stop every thread. Without /proc, that cannot be seen.
	for until := time.Now().Add(Patience); p.Running() && p.hasRunningThread() && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
}

func (p *Process) hasRunningThread() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
	return slices.ContainsFunc(threads, func(path string) bool {
		status, err := os.ReadFile(path)
		return err == nil && !strings.Contains(string(status), "State:\tT")
	})
}

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop(t TB) int {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	return p.Wait(t)
}

// Wait returns the exit status, which is -1 after a fatal signal.
func (p *Process) Wait(t TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		t.Fatalf("%s has not exited after %s", p.name, Patience)
	}
	return p.State().ExitCode()
}

// WaitLog waits until the output contains text.
func (p *Process) WaitLog(t TB, text string) {
	t.Helper()
	p.Eventually(t, fmt.Sprintf("%q in the output of %s", text, p.name), func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("it ends with:\n%s", lastLines(p.Log(), 5))
		}
		return nil
	})
}

// Eventually is like the function of that name, but fails at once if the process exits.
func (p *Process) Eventually(t TB, what string, check func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		t.Helper()
		running := p.Running()
		err := check()
		if err != nil && !running {
			t.Fatalf("waiting for %s: %s ended with %s:\n%s", what, p.name, p.State(), lastLines(p.Log(), 20))
		}
		return err
	})
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// server is a program that can be started again, and that ends with the TB that owns it.
type server struct {
	mu      sync.Mutex
	current *Process
}

func (s *server) ownedBy(t TB) {
	t.Cleanup(func() {
		if p := s.Process(); p != nil {
			p.finish(t, 8)
		}
	})
}

func (s *server) launch(t TB, path string, args ...string) *Process {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.Running() {
		t.Fatalf("%s is already running", s.current.name)
	}
	cmd := exec.Command(path, args...)
	// Fewer collections make a start cheaper.
	cmd.Env = []string{"GOGC=300"}
	s.current = launch(t, cmd)
	return s.current
}

// Process returns the server's latest process.
func (s *server) Process() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Kill ends the server at once, keeping its data and its port.
func (s *server) Kill() { s.Process().Kill() }
