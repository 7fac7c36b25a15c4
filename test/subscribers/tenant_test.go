package subscribers_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// startTenantSite starts a bridge of two namespaces, on a server with the documented tenant of the first and its stream.
func startTenantSite(t *testing.T, ns, other string) (_ *site, stream string) {
	users := "no_auth_user: bridge\nauthorization {users: [{user: bridge, password: secret}, " + testenv.TenantUser(t, ns) + "]}"
	s := startSite(t, kube, testenv.StartNATSWith(t, testenv.NATSOptions{Config: users}).URL(), "prod", sources(ns+", "+other, "configmaps"))
	return s, testenv.AddTenantStream(t, s.js, ns)
}

// installTenant copies the example out of the checkout, and returns a function that starts it.
func installTenant(t *testing.T) func(url, namespace, stream string) *testenv.Process {
	node, dir := testenv.Client(t, "node"), testenv.NodePackage(t, filepath.Join(testenv.Root(t), "examples/tenant"))
	return func(url, namespace, stream string) *testenv.Process {
		cmd := exec.Command(node, filepath.Join(dir, "main.js"), "prod", namespace, stream)
		cmd.Env = []string{"NATS_URL=" + url, "NATS_USER=shop", "NATS_PASSWORD=secret"}
		return testenv.StartProcess(t, cmd)
	}
}

// tenantCopy folds the changes that the example has printed.
func tenantCopy(printed string) (objects state, texts map[string]string, changes []string) {
	objects, texts = state{}, map[string]string{}
	for line := range strings.Lines(printed) {
		var change struct {
			Action string
			Ref    event.Ref
			Object *struct{ Data map[string]string }
		}
		if json.Unmarshal([]byte(line), &change) != nil {
			break // still being written
		}
		changes = append(changes, change.Action+" "+change.Ref.Name)
		if delete(objects, "prod/"+change.Ref.Name); change.Object != nil {
			objects["prod/"+change.Ref.Name] = change.Ref.UID + "/" + change.Ref.ResourceVersion
			texts[change.Ref.Name] = change.Object.Data["text"]
		}
	}
	return objects, texts, changes
}

func TestJavaScriptTenant(t *testing.T) {
	t.Parallel()
	run, ns, other := installTenant(t), kube.Namespace(t), kube.Namespace(t)
	kube.PutConfigMap(t, ns, "large", large("é"))
	kube.PutConfigMap(t, ns, "small", nil)
	kube.PutConfigMap(t, other, "private", nil)
	s, own := startTenantSite(t, ns, other)
	stub := s.stream.Wait(t, 0, testenv.Named("large"))
	s.stream.Wait(t, stub.Seq, testenv.InState(event.StateWatching), func(m testenv.Message) bool { return m.Tokens.Namespace == ns })
	// repeat stores a message again, without the headers of the bridge's commit.
	repeat := func(m testenv.Message, header nats.Header) {
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: m.Tokens.String(), Header: header, Data: m.Body})
		testenv.Must(t, err)
	}
	// As after a crash of the bridge, a part's last message comes after its event.
	repeat(s.stream.Wait(t, 0, testenv.Is(event.TypePart)), nil)

	copied := testenv.ReadStream(t, s.js.Conn(), own)
	copied.Wait(t, copied.Wait(t, 0, testenv.InState(event.StateWatching)).Seq) // the repeated part

	tenant, seen := run(s.url, ns, own), 0
	expect := func(fill string, want ...string) {
		t.Helper()
		cluster := s.configMaps(t, ns, state{})
		tenant.Eventually(t, fmt.Sprint(want), func() error {
			objects, texts, changes := tenantCopy(tenant.Stdout())
			if !maps.Equal(cluster, objects) || texts["large"] != large(fill)["text"] {
				return fmt.Errorf("the copy has %v, and %d bytes in the large object", objects, len(texts["large"]))
			}
			return differs(want, changes[seen:])
		})
		seen += len(want)
	}
	expect("é", "added large", "added small")

	kube.PutConfigMap(t, ns, "large", large("b"))
	kube.PutConfigMap(t, ns, "ghost", nil)
	kube.DeleteConfigMap(t, ns, "small")
	expect("b", "modified large", "added ghost", "deleted small")
	if log := tenant.Stderr(); log != "caught up\n" {
		t.Fatalf("a healthy feed gave:\n%s", log)
	}

	_, err := s.js.Publish(t.Context(), "k8s.prod.configmaps."+ns+".foreign", []byte("hello"))
	testenv.Must(t, err)
	tenant.WaitLog(t, "not kubewake's")
	checkpoint := s.stream.Wait(t, 0, testenv.Is(event.TypeCheckpoint), func(m testenv.Message) bool { return m.Tokens.Namespace == ns })
	repeat(checkpoint, nats.Header{event.HeaderCount: {"2"}, event.HeaderDigest: {"0123456789abcdef"}})
	tenant.WaitLog(t, "does not match its digest")
	tenant.Eventually(t, "the rebuild", func() error { return differs(2, strings.Count(tenant.Stderr(), "caught up")) })

	s.loseStream(t, func() { kube.DeleteConfigMap(t, ns, "ghost") })
	expect("b", "swept ghost")

	testenv.Must(t, s.js.DeleteStream(t.Context(), own))
	kube.DeleteConfigMap(t, ns, "large")
	kube.PutConfigMap(t, ns, "last", nil)
	testenv.AddTenantStream(t, s.js, ns)
	tenant.Eventually(t, "the new stream", func() error {
		objects, _, _ := tenantCopy(tenant.Stdout())
		return differs(s.configMaps(t, ns, state{}), objects)
	})

	denied := run(s.url, other, own)
	if denied.Wait(t) != 1 || !strings.Contains(denied.Stderr(), "k8s.prod.*."+other+".*") || denied.Stdout() != "" {
		t.Errorf("another namespace gave:\n%s", denied.Log())
	}
}

func TestGoTenantOutlivesTheBridgesStream(t *testing.T) {
	t.Parallel()
	ns, other := kube.Namespace(t), kube.Namespace(t)
	kube.PutConfigMap(t, ns, "first", nil)
	kube.PutConfigMap(t, other, "private", nil)
	s, own := startTenantSite(t, ns, other)
	js := testenv.JetStream(t, testenv.Connect(t, s.url, nats.UserInfo("shop", "secret"), nats.CustomInboxPrefix("_INBOX_shop")))
	selection := consumer.Selection{Cluster: "prod", Stream: own, Namespaces: []string{ns}, Tenant: true}
	follow := func() *consumer.Mirror[struct{}] {
		mirror := consumer.NewMirror[struct{}](js, selection, nil)
		background(t, mirror.Run)
		return mirror
	}
	running := follow()
	var handled sync.Map
	background(t, func(ctx context.Context) error {
		return consumer.Subscribe(ctx, js, consumer.Subscription{Selection: selection, Durable: "hello"}, func(_ context.Context, e consumer.Event) error {
			handled.Store(e.Key.Name, true)
			return nil
		})
	})
	// Each step leaves one object. A mirror that starts after it must not bring back the earlier ones, which the tenant's stream still has.
	expect := func(name string) {
		t.Helper()
		for _, start := range []func() *consumer.Mirror[struct{}]{func() *consumer.Mirror[struct{}] { return running }, follow} {
			mirror := start()
			testenv.Eventually(t, "only "+name, func() error {
				var names []string
				for _, item := range mirror.List() {
					names = append(names, item.Key.Name)
				}
				_, seen := handled.Load(name)
				return errors.Join(differs([]string{name}, names), differs(true, seen), mirror.Status().Err)
			})
		}
	}
	replace := func(old, name string) {
		kube.DeleteConfigMap(t, ns, old)
		kube.PutConfigMap(t, ns, name, nil)
	}
	expect("first")

	s.loseStream(t, func() { replace("first", "recreated") })
	expect("recreated")

	s.bridge.Kill()
	events, err := s.js.Stream(t.Context(), "KUBEWAKE_prod")
	testenv.Must(t, err)
	testenv.Must(t, events.Purge(t.Context()))
	replace("recreated", "purged")
	s.bridge = s.bridge.Again(t)
	expect("purged")

	testenv.Must(t, s.js.DeleteStream(t.Context(), own))
	testenv.AddTenantStream(t, s.js, ns)
	replace("purged", "copied-again")
	expect("copied-again")
}
