package security

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestEachLoginWorksAndIsRotated(t *testing.T) {
	t.Parallel()
	for name, m := range methods() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, ns := t.TempDir(), kube.Namespace(t)
			first := m.issue(t, dir)
			broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: first.server})
			b := testenv.StartBridge(t, testenv.BridgeOptions{
				Dir: dir, Kubeconfig: kube.Kubeconfig(t), NATS: broker.URL(),
				Config: configMapsIn(ns) + "log: {level: debug}\nnats: " + m.keys,
			})
			conn := broker.Connect(t, first.client...)
			flows(t, testenv.ReadStream(t, conn, streamName), ns, "before")
			conn.Close()

			broker.Stop(t)
			second := m.issue(t, dir)
			testenv.Must(t, os.WriteFile(broker.ConfigPath, []byte(second.server), 0o600))
			broker.Start(t)
			flows(t, testenv.ReadStream(t, broker.Connect(t, second.client...), streamName), ns, "after")
			mustLack(t, b.Log(), first.secret, second.secret)
		})
	}
}

func TestRefusedLoginGivesOneMessageAndLeaksNothing(t *testing.T) {
	t.Parallel()
	const wrong = "wr0ng-s3cret"
	passwords := func(*testing.T, string) string { return "authorization {user: bridge, password: right}" }
	for name, c := range map[string]struct {
		server         func(t *testing.T, dir string) string
		userinfo, keys string
		// serverLogs is the server's line for each try, and says is the bridge's.
		serverLogs, says string
	}{
		"wrong password":        {passwords, "", "{user: bridge, password: " + wrong + "}", "authentication error", "refused the login; check nats.user and nats.password"},
		"wrong password in URL": {passwords, "bridge:" + wrong + "@", "{}", "authentication error", "refused the login; check the credentials in nats.url"},
		"wrong token in URL":    {passwords, wrong + "@", "{}", "authentication error", "refused the login"},
		"no credentials":        {passwords, "", "{}", "authentication error", "refused the login; set nats.credsFile"},
		"untrusted certificate": {func(t *testing.T, dir string) string {
			issueTLS(t, dir, false)
			return issueTLS(t, t.TempDir(), false).server
		}, "", "{token: " + wrong + ", tls: {caFile: ca}}", "TLS handshake error", "certificate is not trusted"},
		"no client certificate": {func(t *testing.T, dir string) string { return issueTLS(t, dir, true).server },
			"", "{tls: {caFile: ca}}", "TLS handshake error", "nats.tls.certFile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: c.server(t, dir)})
			b := testenv.StartBridge(t, testenv.BridgeOptions{
				Dir: dir, Kubeconfig: kube.Kubeconfig(t), NATS: "nats://" + c.userinfo + broker.Addr,
				Config: configMapsIn("default") + "log: {level: debug}\nnats: " + c.keys,
			})
			waitRepeated(t, broker.Process(), c.serverLogs, 8)
			if lines := complaints(b.Process); len(lines) != 1 || !strings.Contains(lines[0], c.says) {
				t.Errorf("want one message with %q, got:\n%s", c.says, strings.Join(lines, "\n"))
			}
			waitStatus(t, b, "/healthz", http.StatusOK)
			waitStatus(t, b, "/readyz", http.StatusServiceUnavailable)
			live, status := run(t, b, 1, "validate", "--live"), run(t, b, 1, "status")
			mustHave(t, live, c.says)
			mustHave(t, status, c.says)
			mustLack(t, b.Log()+live+status, wrong)
			if status := b.Stop(t); status != 0 {
				t.Errorf("SIGTERM gave status %d", status)
			}
		})
	}
}

func TestAnyOfSeveralURLsWillDo(t *testing.T) {
	t.Parallel()
	broker, ns := testenv.StartNATS(t), kube.Namespace(t)
	one, other := testenv.StartTCPProxy(t, broker.Addr), testenv.StartTCPProxy(t, broker.Addr)
	other.Refuse()
	testenv.StartBridge(t, testenv.BridgeOptions{
		Kubeconfig: kube.Kubeconfig(t), NATS: "nats://" + one.Addr + ",nats://" + other.Addr, Config: configMapsIn(ns),
	})
	stream := testenv.ReadStream(t, broker.Connect(t), streamName)
	flows(t, stream, ns, "through-one")
	one.Refuse()
	other.Heal()
	flows(t, stream, ns, "through-the-other")
}

func TestDomainAcrossALeafLink(t *testing.T) {
	t.Parallel()
	link, ns := testenv.FreeAddr(t), kube.Namespace(t)
	hub := testenv.StartNATSWith(t, testenv.NATSOptions{Config: `jetstream {domain: hub}, leafnodes {listen: "` + link + `"}`})
	leaf := startWithUsers(t, `jetstream {domain: edge}, leafnodes {remotes: [{url: "nats://`+link+`"}]}`,
		strings.ReplaceAll(documentedUsers(t)[0], "$JS.API", "$JS.hub.API"))
	b := testenv.StartBridge(t, optionsAs(t, leaf, "bridge", configMapsIn(ns)+"nats: {domain: hub}"))
	flows(t, testenv.ReadStream(t, hub.Connect(t), streamName), ns, "in-the-hub")
	mustHave(t, run(t, b, 0, "validate", "--live"), "stream "+streamName+" exists")
	get, _ := testenv.RunBridge(t, optionsAs(t, leaf, "admin", configMapsIn(ns)+"nats: {domain: hub}", "get", "configmaps"))
	mustHave(t, get.Stdout(), "in-the-hub")
}

func TestEmbeddedServerDemandsItsPassword(t *testing.T) {
	t.Parallel()
	ns := kube.Namespace(t)
	b := testenv.StartBridge(t, testenv.BridgeOptions{
		Kubeconfig: kube.Kubeconfig(t), Config: configMapsIn(ns) + "log: {level: debug}\nnats: {user: me, password: s3cret-word}",
	})
	b.WaitReady(t)
	flows(t, testenv.ReadStream(t, testenv.Connect(t, b.NATS, nats.UserInfo("me", "s3cret-word")), streamName), ns, "a")
	if conn, err := nats.Connect(b.NATS); err == nil {
		conn.Close()
		t.Error("a client with no password got in")
	}
	mustLack(t, b.Log(), "s3cret-word")
}
