package subscribers_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const tenantUsers = `no_auth_user: bridge
authorization { users = [
	{user: bridge, password: secret}
	{user: shop, password: secret, permissions: {
		publish: [
			"$JS.API.CONSUMER.CREATE.KUBEWAKE_prod.*.k8s.prod.*.%s.*",
			"$JS.API.CONSUMER.INFO.KUBEWAKE_prod.*",
			"$JS.API.CONSUMER.MSG.NEXT.KUBEWAKE_prod.*",
		]
		subscribe: "_INBOX_shop.>"
	}}
]}`

// installTenant copies the example out of the checkout, and returns a function that starts it.
func installTenant(t *testing.T) func(url, namespace string) *testenv.Process {
	node, dir := testenv.Client(t, "node"), testenv.NodePackage(t, filepath.Join(testenv.Root(t), "examples/tenant"))
	return func(url, namespace string) *testenv.Process {
		cmd := exec.Command(node, filepath.Join(dir, "main.js"), "prod", namespace)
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
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: fmt.Sprintf(tenantUsers, ns)})
	s := startSite(t, kube, broker.URL(), "prod", sources(ns+", "+other, "configmaps"))
	stub := s.stream.Wait(t, 0, testenv.Named("large"))
	s.stream.Wait(t, stub.Seq, testenv.InState(event.StateWatching), func(m testenv.Message) bool { return m.Tokens.Namespace == ns })
	// repeat stores a message again, without the headers of the bridge's commit.
	repeat := func(m testenv.Message, header nats.Header) {
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: m.Tokens.String(), Header: header, Data: m.Body})
		testenv.Must(t, err)
	}
	// As after a crash of the bridge, a part's last message comes after its event.
	repeat(s.stream.Wait(t, 0, testenv.Is(event.TypePart)), nil)

	tenant, seen := run(s.url, ns), 0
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

	s.loseStream(t, func() {
		kube.DeleteConfigMap(t, ns, "ghost")
		tenant.Eventually(t, "the loss to be noticed", func() error { return differs(true, strings.Count(tenant.Stderr(), "rebuilding") > 1) })
	})
	expect("b", "swept ghost")

	denied := run(s.url, other)
	if denied.Wait(t) != 1 || !strings.Contains(denied.Stderr(), "k8s.prod.*."+other+".*") || denied.Stdout() != "" {
		t.Errorf("another namespace gave:\n%s", denied.Log())
	}
}
