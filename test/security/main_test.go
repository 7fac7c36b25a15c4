// Package security tests the bridge's binary with real credentials, permissions and rights.
package security

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const streamName = "KUBEWAKE_prod"

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// configMapsIn is a config with a feed of ConfigMaps in each namespace.
func configMapsIn(namespaces ...string) string {
	return "cluster: prod\nsources: [{resource: configmaps, namespaces: [" + strings.Join(namespaces, ", ") + "]}]\n"
}

// flows creates a ConfigMap, and waits until the stream has it.
func flows(t *testing.T, stream *testenv.Stream, namespace, name string) {
	t.Helper()
	kube.PutConfigMap(t, namespace, name, nil)
	stream.Wait(t, 0, testenv.Named(name), testenv.Is(event.TypeAdded, event.TypeSnapshot))
}

// complaints returns the warnings and errors in a text log.
func complaints(p *testenv.Process) []string {
	return regexp.MustCompile(`level=(WARN|ERROR).*`).FindAllString(p.Log(), -1)
}

// waitRepeated waits until a process has logged text n times.
func waitRepeated(t *testing.T, p *testenv.Process, text string, n int) {
	t.Helper()
	p.Eventually(t, fmt.Sprintf("%d times %q", n, text), func() error {
		if got := strings.Count(p.Log(), text); got < n {
			return fmt.Errorf("only %d", got)
		}
		return nil
	})
}

// run runs a command with a bridge's config, and returns its output.
func run(t *testing.T, b *testenv.Bridge, wantStatus int, args ...string) string {
	t.Helper()
	command := b.Command(t, args...)
	if status := command.Wait(t); status != wantStatus {
		t.Fatalf("%v exited with %d, want %d:\n%s", args, status, wantStatus, command.Log())
	}
	return command.Log()
}

func mustHave(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func mustLack(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("%q is in:\n%s", word, text)
		}
	}
}

// waitStatus waits until a route answers with a status.
func waitStatus(t *testing.T, b *testenv.Bridge, route string, want int) {
	t.Helper()
	b.Eventually(t, route+" to answer "+strconv.Itoa(want), func() error {
		if status, body := testenv.Get(b.HTTP + route); status != want {
			return fmt.Errorf("%d %s", status, body)
		}
		return nil
	})
}

// waitMetrics waits until /metrics has all the lines.
func waitMetrics(t *testing.T, b *testenv.Bridge, lines ...string) {
	t.Helper()
	b.Eventually(t, "metrics", func() error {
		_, page := testenv.Get(b.HTTP + "/metrics")
		for _, line := range lines {
			if !strings.Contains(page, "\n"+line+"\n") {
				return fmt.Errorf("no %s among %q", line, regexp.MustCompile(`(?m)^kubewake_.*`).FindAllString(page, -1))
			}
		}
		return nil
	})
}
