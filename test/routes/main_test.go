// Package routes runs the real binary's routes against a real cluster, NATS and Postgres, and receivers on loopback.
package routes

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const streamName = "KUBEWAKE_prod"

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// rig is a namespace, a NATS server, a bridge between them, and a receiver.
type rig struct {
	*testing.T
	ns       string
	broker   *testenv.NATS
	stream   *testenv.Stream
	bridge   *testenv.Bridge
	receiver *testenv.Receiver
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testenv.StartNATS(t))
}

func rigOn(t *testing.T, broker *testenv.NATS) *rig {
	return &rig{T: t, ns: kube.Namespace(t), broker: broker, stream: testenv.ReadStream(t, broker.Connect(t), streamName), receiver: testenv.StartReceiver(t)}
}

const configMaps = "sources: [{resource: configmaps, namespaces: [$NS]}]\n"

// config fills in $NS, the namespace, and $URL, the receiver.
func (r *rig) config(text string) string {
	return "cluster: prod\n" + strings.NewReplacer("$NS", r.ns, "$URL", r.receiver.URL).Replace(text)
}

// run starts the bridge, and waits until a number of feeds are watching.
func (r *rig) run(config string, feeds int) {
	r.Helper()
	r.bridge = testenv.StartBridge(r, testenv.BridgeOptions{Config: r.config(config), Kubeconfig: kube.Kubeconfig(r), NATS: r.broker.URL()})
	r.stream.Until(r, "the feeds watch", func(ms testenv.Messages) bool { return len(ms.Where(testenv.InState(event.StateWatching))) >= feeds })
}

// deliver starts a replica of `kubewake deliver`, which has no kubeconfig.
func (r *rig) deliver(config string) *testenv.Bridge {
	r.Helper()
	b := testenv.StartBridge(r, testenv.BridgeOptions{Config: r.config(config), NATS: r.broker.URL(), Args: []string{"deliver"}})
	b.WaitReady(r)
	return b
}

func (r *rig) put(name, value string, labels ...string) string {
	r.Helper()
	return kube.PutConfigMap(r, r.ns, name, map[string]string{"v": value}, labels...).ResourceVersion
}

// published waits until the stream has a version.
func (r *rig) published(version string) {
	r.Helper()
	r.stream.Wait(r, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
}

// accepted waits until the receiver has taken a number of different events at a path, and returns the first delivery of each.
func (r *rig) accepted(path string, n int) (got []testenv.Delivery) {
	r.Helper()
	testenv.Eventually(r, fmt.Sprintf("%d events at %s", n, path), func() error {
		seen := map[string]bool{}
		got = slices.DeleteFunc(r.receiver.Accepted(), func(d testenv.Delivery) bool {
			unwanted := d.Path != path || seen[d.ID()]
			seen[d.ID()] = seen[d.ID()] || !unwanted
			return unwanted
		})
		if len(got) < n {
			return fmt.Errorf("it has %d: %.500q", len(got), fields(got, "@this"))
		}
		return nil
	})
	return got
}

// tried waits until the receiver has answered a number of requests with a status.
func (r *rig) tried(status, n int) {
	r.Helper()
	testenv.Eventually(r, fmt.Sprintf("%d answers of %d", n, status), func() error {
		if got := slices.DeleteFunc(r.receiver.Tries(), func(d testenv.Delivery) bool { return d.Status != status }); len(got) < n {
			return fmt.Errorf("there were %d", len(got))
		}
		return nil
	})
}

// fields reads a gjson path from each body.
func fields(deliveries []testenv.Delivery, path string) (values []string) {
	for _, d := range deliveries {
		values = append(values, gjson.GetBytes(d.Body, path).String())
	}
	return values
}

func (r *rig) jetStream() jetstream.JetStream { return testenv.JetStream(r, r.broker.Connect(r)) }

// command runs a command with a process's config, checks its exit status, and returns all its output with single spaces.
func (r *rig) command(of *testenv.Bridge, status int, args ...string) string {
	r.Helper()
	p := of.Command(r, args...)
	if got := p.Wait(r); got != status {
		r.Fatalf("%s: exit status %d, want %d:\n%s", args, got, status, p.Log())
	}
	return regexp.MustCompile(` +`).ReplaceAllString(p.Log(), " ")
}

// shows waits until a gjson path of `routes -o json` has a value.
func (r *rig) shows(of *testenv.Bridge, path, want string) {
	r.Helper()
	testenv.Eventually(r, path+" to be "+want, func() error {
		p := of.Command(r, "routes", "-o", "json")
		if p.Wait(r) != 0 || gjson.Get(p.Stdout(), path).String() != want {
			return fmt.Errorf("routes says:\n%s", p.Log())
		}
		return nil
	})
}

// metric returns a route's series, or -1 if there is none.
func metric(of *testenv.Bridge, name, route string) float64 {
	_, page := testenv.Get(of.HTTP + "/metrics")
	found := regexp.MustCompile(`kubewake_route_` + name + `\{route="` + route + `"\} (\S+)`).FindStringSubmatch(page)
	if found == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(found[1], 64)
	return value
}

func (r *rig) counts(of *testenv.Bridge, name, route string, want float64) {
	r.Helper()
	of.Eventually(r, name, func() error {
		if got := metric(of, name, route); got != want {
			return fmt.Errorf("it is %v, not %v", got, want)
		}
		return nil
	})
}

// active waits until one of the replicas has a route's turn, and returns it and the others.
func (r *rig) active(route string, replicas ...*testenv.Bridge) (one *testenv.Bridge, others []*testenv.Bridge) {
	r.Helper()
	testenv.Eventually(r, "one active replica", func() error {
		others = slices.DeleteFunc(slices.Clone(replicas), func(b *testenv.Bridge) bool {
			active := metric(b, "active", route) == 1
			if active {
				one = b
			}
			return active
		})
		if len(others) != len(replicas)-1 {
			return fmt.Errorf("%d are", len(replicas)-len(others))
		}
		return nil
	})
	return one, others
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q in:\n%.3000s", part, text)
		}
	}
}

// blocks returns a page's code blocks of one language.
func blocks(t *testing.T, page, language string) (texts []string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", page))
	testenv.Must(t, err)
	for _, found := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		texts = append(texts, found[1])
	}
	return texts
}
