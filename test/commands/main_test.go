// Package commands runs the real binary's commands against real servers.
package commands

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const streamName = "KUBEWAKE_test"

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// rig is a namespace, a NATS server and a bridge between them.
type rig struct {
	*testing.T
	ns     string
	broker *testenv.NATS
	stream *testenv.Stream
	bridge *testenv.Bridge
	// kubeconfig and url are the bridge's, if not the usual ones.
	kubeconfig, url string
}

func newRig(t *testing.T) *rig { return newRigWith(t, testenv.NATSOptions{}) }

func newRigWith(t *testing.T, options testenv.NATSOptions) *rig {
	t.Parallel()
	r := &rig{T: t, ns: kube.Namespace(t), broker: testenv.StartNATSWith(t, options), kubeconfig: kube.Kubeconfig(t)}
	r.url, r.stream = r.broker.URL(), testenv.ReadStream(t, r.broker.Connect(t), streamName)
	return r
}

const configMaps = "sources: [{resource: configmaps, namespaces: [NS]}]"

func (r *rig) config(text string) string {
	return "cluster: test\n" + strings.ReplaceAll(text, "NS", r.ns)
}

// start runs the bridge until a number of feeds are watching. NS in the config stands for the namespace.
func (r *rig) start(config string, feeds int) {
	r.Helper()
	r.bridge = testenv.StartBridge(r, testenv.BridgeOptions{Config: r.config(config), Kubeconfig: r.kubeconfig, NATS: r.url})
	r.stream.Until(r, "the feeds watch", func(ms testenv.Messages) bool {
		return len(ms.Where(testenv.InState(event.StateWatching))) >= feeds
	})
}

// put writes a ConfigMap and waits until the stream has that version.
func (r *rig) put(name, value string, labels ...string) testenv.Message {
	r.Helper()
	version := kube.PutConfigMap(r, r.ns, name, map[string]string{"v": value}, labels...).ResourceVersion
	return r.stream.Wait(r, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
}

func (r *rig) remove(name string) testenv.Message {
	r.Helper()
	after := r.stream.Last(r)
	kube.DeleteConfigMap(r, r.ns, name)
	return r.stream.Wait(r, after, testenv.Is(event.TypeDeleted), testenv.Named(name))
}

func (r *rig) jetStream() jetstream.Stream {
	r.Helper()
	stream, err := testenv.JetStream(r, r.broker.Connect(r)).Stream(r.Context(), streamName)
	testenv.Must(r, err)
	return stream
}

// publish adds a message that the bridge did not write. Headers are "key: value".
func (r *rig) publish(subject, body string, headers ...string) {
	r.Helper()
	msg := nats.NewMsg(subject)
	msg.Data = []byte(body)
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		msg.Header.Set(key, value)
	}
	_, err := testenv.JetStream(r, r.broker.Connect(r)).PublishMsg(r.Context(), msg)
	testenv.Must(r, err)
}

// run runs a command with the bridge's config, and checks its exit status.
func (r *rig) run(status int, args ...string) *testenv.Process {
	r.Helper()
	return exits(r.T, r.bridge.Command(r, args...), status)
}

// runWith runs a command with a config of its own.
func (r *rig) runWith(options testenv.BridgeOptions, status int, args ...string) *testenv.Process {
	r.Helper()
	options.Args, options.NATS, options.Kubeconfig = args, cmp.Or(options.NATS, r.broker.URL()), cmp.Or(options.Kubeconfig, r.kubeconfig)
	return exits(r.T, testenv.StartBridge(r, options).Process, status)
}

func exits(t *testing.T, p *testenv.Process, status int) *testenv.Process {
	t.Helper()
	if got := p.Wait(t); got != status {
		t.Fatalf("exit status %d, want %d:\n%s", got, status, p.Log())
	}
	return p
}

// squeeze makes one space of each run of them, so that tests need not know column widths.
func squeeze(text string) string { return regexp.MustCompile(` +`).ReplaceAllString(text, " ") }

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(squeeze(text), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	if i := slices.IndexFunc(parts, func(part string) bool { return strings.Contains(squeeze(text), part) }); i >= 0 {
		t.Errorf("%q in:\n%s", parts[i], text)
	}
}

// field reads a gjson path from a command's JSON.
func field(t *testing.T, p *testenv.Process, path, want string) {
	t.Helper()
	if !json.Valid([]byte(p.Stdout())) {
		t.Fatalf("not JSON:\n%s", p.Stdout())
	}
	if got := gjson.Get(p.Stdout(), path+"|@ugly").Raw; got != want {
		t.Errorf("%s is %.300s, want %.300s in:\n%.3000s", path, got, want, p.Stdout())
	}
}
