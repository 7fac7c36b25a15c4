package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestNATSContexts(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "jetstream {domain: hub}\nauthorization {user: ops, password: hunter2}"})
	home, nowhere := t.TempDir(), "nats://"+testenv.FreeAddr(t)
	contexts := filepath.Join(home, "nats", "context")
	testenv.Must(t, os.MkdirAll(contexts, 0o700))
	for name, text := range map[string]string{
		"prod":    fmt.Sprintf(`{"url": %q, "user": "ops", "password": "hunter2", "jetstream_domain": "hub"}`, server.URL()),
		"moved":   fmt.Sprintf(`{"url": %q, "user": "ops", "password": "hunter2"}`, nowhere),
		"astray":  fmt.Sprintf(`{"url": %q, "user": "ops", "password": "hunter2", "jetstream_domain": "other"}`, server.URL()),
		"proxied": fmt.Sprintf(`{"url": %q, "socks_proxy": %q}`, server.URL(), testenv.FreeAddr(t)),
		"broken":  `{"url": "nats://ops:hunter2@127.0.0.1:port"}`,
	} {
		testenv.Must(t, os.WriteFile(filepath.Join(contexts, name+".json"), []byte(text), 0o600))
	}
	// The file's server and login must both give way.
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{
		Kubeconfig: kube.Kubeconfig(t), Env: []string{"XDG_CONFIG_HOME=" + home}, Args: strings.Fields("run --nats-context prod --cluster prod"),
		Config: fmt.Sprintf("cluster: other\nnats: {url: %q, token: of-the-file}\nsources: [{resource: cm, namespaces: [%s]}]", nowhere, kube.Namespace(t)),
	})
	conn := testenv.Connect(t, strings.Replace(server.URL(), "://", "://ops:hunter2@", 1))
	testenv.ReadStream(t, conn, "KUBEWAKE_prod").Wait(t, 0, testenv.InState(event.StateWatching))
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"status --cluster prod --nats-context prod", 0, "Cluster: prod"},
		{"status --cluster prod --nats-context moved --nats-url " + server.URL(), 0, "Cluster: prod"},
		{"fleet add prod --nats-context prod", 0, "added prod"},
		{"validate --print --nats-context prod", 0, "domain: hub"},
		{"status --cluster prod --nats-context astray", 1, "its domain"},
		{"status --nats-context absent", 2, `unknown context "absent"`},
		{"status --nats-context proxied", 2, "cannot use socks_proxy"},
		{"status --nats-context broken", 2, "its url is not like"},
		{"status --cluster Prod", 2, "write prod"},
		{"status --cluster prod --all-clusters", 2, "contradict"},
		{"fleet add", 2, "name one cluster"},
		{"fleet remove * --yes", 2, "subject token"},
		{"fleet add west --domain a.b", 2, "NATS refuses"},
		{"fleet status --hub=", 2, "the name is empty"},
		{"fleet stats", 2, `unknown command "stats"`},
	} {
		log := exits(t, bridge.Command(t, strings.Fields(c.line)...), c.status).Log()
		has(t, log, c.says)
		lacks(t, log, "hunter2")
	}
}
