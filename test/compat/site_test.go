package compat

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// The NATS users. Each one's password is its name.
const (
	asBridge = "bridge"
	asReader = "reader"
	asTenant = "shop"
	asRoutes = "routes"
	asFleet  = "fleet"
	// asExample is the reader with nats.go's default inbox, which is all that the example subscriber can use.
	asExample = "example"
	// asAdmin may do anything. It is for the test's own reading, and for asking for a resync.
	asAdmin = "admin"
)

const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: app}]}}`

// site is a namespace, and a NATS server with the released users, for the cluster "local".
type site struct {
	namespace string
	broker    *testenv.NATS
	stream    *testenv.Stream
	// config is the file that the bridge and the commands get. It starts with one source, the namespace's ConfigMaps.
	config string
	// routes is added to it for the routes' user.
	routes string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{namespace: kube.Namespace(t)}
	s.config = "cluster: local\nsources:\n- {resource: configmaps, namespaces: [" + s.namespace + "]}\n"

	users := matches(`(?ms)^(\{\n  user: .*?^\})`, released.readAll(t, "docs/security.md", "docs/routes.md", "docs/multi-cluster.md"))
	if len(users) != 5 {
		t.Fatalf("the released docs have %d users, want 5", len(users))
	}
	users[4] = strings.Replace(users[4], "_INBOX", "_INBOX_"+asFleet, 1)
	users = append(users, strings.NewReplacer("user: "+asReader, "user: "+asExample, "_INBOX_"+asReader, "_INBOX").Replace(users[1]))
	list := strings.NewReplacer("prod", "local", ".shop.", "."+s.namespace+".").Replace(strings.Join(users, ", "))
	list = regexp.MustCompile(`user: (\w+), password: \S+`).ReplaceAllString(list, "user: $1, password: $1")
	s.broker = testenv.StartNATSWith(t, testenv.NATSOptions{
		Config: fmt.Sprintf("max_payload: 64KB\nauthorization {timeout: 30, users: [{user: %s, password: %[1]s}, %s]}", asAdmin, list),
	})
	s.stream = testenv.ReadStream(t, s.broker.Connect(t, nats.UserInfo(asAdmin, asAdmin)), "KUBEWAKE_local")
	return s
}

// addSource adds a source in the site's namespace. keys are the rest of its entry.
func (s *site) addSource(keys string) {
	s.config += "- {namespaces: [" + s.namespace + "], " + keys + "}\n"
}

// largeSize is too much for one message of the site's server, so such an object goes in parts.
const largeSize = 200_000

// put writes a ConfigMap that holds a text of this length.
func (s *site) put(t *testing.T, name string, size int, labels ...string) {
	t.Helper()
	kube.PutConfigMap(t, s.namespace, name, map[string]string{"text": strings.Repeat("x", size)}, labels...)
}

// start starts one of a version's commands as a NATS user.
func (s *site) start(t *testing.T, v version, user string, args ...string) *testenv.Bridge {
	t.Helper()
	config := s.config
	if user == asRoutes {
		config += s.routes
	}
	return testenv.StartBridge(t, testenv.BridgeOptions{
		Binary: v.bridge, Args: args, Config: config, Kubeconfig: kube.Kubeconfig(t), NATS: s.broker.URL(),
		Env: []string{"KUBEWAKE_NATS_USER=" + user, "KUBEWAKE_NATS_PASSWORD=" + user, "KUBEWAKE_NATS_INBOXPREFIX=_INBOX_" + user},
	})
}

// run runs a command that must succeed, and returns its standard output.
func (s *site) run(t *testing.T, v version, user string, args ...string) string {
	t.Helper()
	command := s.start(t, v, user, args...)
	if status := command.Wait(t); status != 0 {
		t.Fatalf("%s: %v exited with %d", v.name, args, status)
	}
	return command.Stdout()
}

// startFirstBridge starts the bridge that makes the stream, and waits until so many feeds have listed and are watching.
func (s *site) startFirstBridge(t *testing.T, v version, feeds int) *testenv.Bridge {
	t.Helper()
	bridge := s.start(t, v, asBridge, "run")
	bridge.WaitReady(t)
	s.stream.Until(t, "the feeds to watch", func(all testenv.Messages) bool {
		watching := facts{}
		for _, m := range all.Where(testenv.InState(event.StateWatching)) {
			watching[m.Source] = true
		}
		return len(watching) >= feeds
	})
	return bridge
}

// subscribe starts a version's build of ./internal/subscriber.
func (s *site) subscribe(t *testing.T, v version, user string, flags ...string) *testenv.Process {
	t.Helper()
	if user == asTenant {
		flags = append(flags, "-tenant="+s.namespace)
	}
	return testenv.StartProcess(t, exec.Command(v.subscriber, append(flags, "-url="+s.broker.URL(), "-user="+user)...))
}

func stop(t *testing.T, p *testenv.Process) {
	t.Helper()
	if status := p.Stop(t); status != 0 {
		t.Fatalf("exit status %d after SIGTERM", status)
	}
}
