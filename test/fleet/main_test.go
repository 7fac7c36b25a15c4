// Package fleet runs the fleet's commands against real bridges, a real hub and real leaf nodes.
package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// kube stands for every cluster: each bridge selects the ConfigMaps that are labelled for it.
var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// rig is a hub's server, and a namespace.
type rig struct {
	*testing.T
	ns     string
	server *testenv.NATS
	js     jetstream.JetStream
	// link carries every leaf node's connection to the hub.
	link *testenv.TCPProxy
}

func newRig(t *testing.T) *rig { return newRigWith(t, "") }

// newRigWith takes more of the server's config.
func newRigWith(t *testing.T, config string) *rig {
	t.Parallel()
	listen := testenv.FreeAddr(t)
	r := &rig{T: t, ns: kube.Namespace(t), link: testenv.StartTCPProxy(t, listen)}
	r.server = testenv.StartNATSWith(t, testenv.NATSOptions{
		Config: fmt.Sprintf("jetstream {domain: hub}\nleafnodes {listen: %q, advertise: %q}\n%s", listen, r.link.Addr, config),
	})
	r.js = testenv.JetStream(t, r.server.Connect(t))
	return r
}

// leaf starts a leaf node, and waits until its JetStream answers at the hub.
func (r *rig) leaf(domain string) *testenv.NATS {
	r.Helper()
	leaf := testenv.StartNATSWith(r, testenv.NATSOptions{
		Name: domain, Config: fmt.Sprintf("jetstream {domain: %s}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", domain, r.link.Addr),
	})
	js, err := jetstream.NewWithDomain(r.js.Conn(), domain)
	testenv.Must(r, err)
	testenv.Eventually(r, "the leaf link", func() error {
		_, err := js.AccountInfo(r.Context())
		return err
	})
	return leaf
}

// site is a cluster's bridge and its own stream.
type site struct {
	*rig
	cluster string
	bridge  *testenv.Bridge
	stream  *testenv.Stream
}

// site starts a bridge, and waits until it watches. nats is more of the config's key of that name.
func (r *rig) site(cluster string, server *testenv.NATS, nats string) *site {
	r.Helper()
	name := "KUBEWAKE_" + cluster
	if own := regexp.MustCompile(`name: (\w+)`).FindStringSubmatch(nats); own != nil {
		name = own[1]
	}
	s := &site{rig: r, cluster: cluster, stream: testenv.ReadStream(r, server.Connect(r), name)}
	s.bridge = testenv.StartBridge(r, testenv.BridgeOptions{
		Kubeconfig: kube.Kubeconfig(r), Args: []string{"run", "--cluster", cluster, "--nats-url", server.URL()},
		Config: fmt.Sprintf("nats: {%s}\nsources: [{resource: configmaps, namespaces: [%s], labelSelector: 'site in (%s, every)'}]", nats, r.ns, cluster),
	})
	s.stream.Wait(r, 0, testenv.InState(event.StateWatching))
	return s
}

// put writes a ConfigMap of this cluster, and waits until its own stream has that version.
func (s *site) put(name, value string) testenv.Message {
	s.Helper()
	version := kube.PutConfigMap(s, s.ns, name, map[string]string{"v": value}, "site="+s.cluster).ResourceVersion
	return s.stream.Wait(s, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
}

// start starts a command that has no config file, at the hub's server.
func (r *rig) start(args ...string) *testenv.Process {
	r.Helper()
	return testenv.StartBridge(r, testenv.BridgeOptions{Args: append(args, "--nats-url", r.server.URL())}).Process
}

// run runs a command line, and checks its exit status.
func (r *rig) run(status int, line string) *testenv.Process {
	r.Helper()
	return exits(r.T, r.start(strings.Fields(line)...), status)
}

// deliver runs routes on the hub. The caller may stop it.
func (r *rig) deliver(routes string) *testenv.Bridge {
	r.Helper()
	b := testenv.StartBridge(r, testenv.BridgeOptions{Args: []string{"deliver"}, NATS: r.server.URL(), Config: "nats: {stream: {name: FLEET}}\nroutes: " + routes})
	b.WaitReady(r)
	return b
}

func (r *rig) hubConfig() jetstream.StreamConfig {
	r.Helper()
	hub, err := r.js.Stream(r.Context(), "FLEET")
	testenv.Must(r, err)
	return hub.CachedInfo().Config
}

// mirror follows the hub until the test ends.
func (r *rig) mirror(onChange func(consumer.Change[struct{}])) *consumer.Mirror[struct{}] {
	m, done := consumer.NewMirror(r.js, consumer.Selection{Stream: "FLEET"}, onChange), make(chan error, 1)
	go func() { done <- m.Run(r.Context()) }()
	r.Cleanup(func() {
		if err := <-done; err != nil {
			r.Error(err)
		}
	})
	return m
}

// holds waits until a Mirror is complete, with just these objects as "cluster/name".
func (r *rig) holds(m *consumer.Mirror[struct{}], want ...string) {
	r.Helper()
	testenv.Eventually(r, "the mirror", func() error {
		var got []string
		for _, item := range m.List() {
			got = append(got, item.Key.Cluster+"/"+item.Key.Name)
		}
		return errors.Join(differs(want, got), m.Status().Err)
	})
}

func exits(t *testing.T, p *testenv.Process, status int) *testenv.Process {
	t.Helper()
	if got := p.Wait(t); got != status {
		t.Fatalf("exit status %d, want %d:\n%s", got, status, p.Log())
	}
	return p
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return errors.New("-want +got:\n" + diff)
	}
	return nil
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

// field checks a gjson path in a command's JSON. A path that starts with ".." reads one value a line.
func field(t *testing.T, p *testenv.Process, path, want string) {
	t.Helper()
	if got := gjson.Get(p.Stdout(), path+"|@ugly").Raw; got != want {
		t.Errorf("%s is %.500s, want %.500s in:\n%.3000s", path, got, want, p.Stdout())
	}
}
