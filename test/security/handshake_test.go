package security

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTLSHandshakeFirst(t *testing.T) {
	t.Parallel()
	dir, ns := t.TempDir(), kube.Namespace(t)
	tls := issueTLS(t, dir, false)
	first := testenv.StartNATSWith(t, testenv.NATSOptions{Config: strings.Replace(tls.server, "tls {", "tls {handshake_first: true, ", 1), Silent: true})
	options := func(broker *testenv.NATS, keys string, args ...string) testenv.BridgeOptions {
		return testenv.BridgeOptions{Dir: dir, Kubeconfig: kube.Kubeconfig(t), NATS: broker.URL(), Config: configMapsIn(ns) + "nats: {tls: " + keys + "}", Args: args}
	}

	without, _ := testenv.RunBridge(t, options(first, "{caFile: ca}", "status"))
	mustHave(t, without.Log(), "set nats.tls.handshakeFirst")
	usual := testenv.StartNATSWith(t, testenv.NATSOptions{Config: tls.server})
	needless, _ := testenv.RunBridge(t, options(usual, "{caFile: ca, handshakeFirst: true}", "status"))
	mustHave(t, needless.Log(), "remove nats.tls.handshakeFirst")

	b := testenv.StartBridge(t, options(first, "{caFile: ca, handshakeFirst: true}"))
	flows(t, testenv.ReadStream(t, first.Connect(t, append(tls.client, nats.TLSHandshakeFirst())...), streamName), ns, "a")
	run(t, b, 0, "validate", "--live")
	mustHave(t, run(t, b, 0, "status"), "running")
}
