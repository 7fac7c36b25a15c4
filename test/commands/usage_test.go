package commands

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestExitStatus(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"--help", 0, "kubewake [command]"},
		{"version", 0, "stream format 1"},
		{"version -o json", 0, `"streamFormat": 1`},
		{"completion bash", 0, "__start_kubewake"},
		{"help get", 0, "--at TIME"},
		{"statsu", 2, "Did you mean this?\n status"},
		{"help nothing", 2, `unknown command "nothing"`},
		{"completion csh", 2, `unknown command "csh"`},
		{"tail --nothing", 2, "unknown flag: --nothing"},
		{"tail -o xml", 2, "use one of text, json"},
		{"tail --since 10", 2, "use an age such as 10m"},
		{"tail --no-follow", 2, "add --since"},
		{"tail pods a b", 2, `unexpected argument "b"`},
		{"get", 2, "name a source"},
		{"get pods a/b -n c", 2, "NAMESPACE/NAME"},
		{"get pods --at 2999-01-01", 2, "in the future"},
		{"resync ", 2, "an argument is empty"},
		{"status --config absent.yaml", 2, "absent.yaml"},
		{"status", 1, "start `kubewake run`"},
	} {
		p, status := testenv.RunBridge(t, testenv.BridgeOptions{Args: strings.Split(c.args, " ")})
		if has(t, p.Log(), c.says); status != c.status {
			t.Errorf("%s: exit status %d, want %d", c.args, status, c.status)
		}
	}
}

func TestRepeatedSignals(t *testing.T) {
	t.Parallel()
	for sig, status := range map[syscall.Signal]int{syscall.SIGINT: 1, syscall.SIGTERM: 0} {
		t.Run(sig.String(), func(t *testing.T) {
			r := newRig(t)
			r.start(configMaps, 1)
			// The bridge now waits some seconds for its last commit, unless it is interrupted again.
			r.broker.Process().Freeze()
			testenv.Eventually(t, "the bridge exits", func() error {
				if r.bridge.Signal(sig); r.bridge.Running() {
					return errors.New("it runs")
				}
				return nil
			})
			if clean := strings.Contains(exits(t, r.bridge.Process, status).Log(), "msg=stopped"); clean != (status == 0) {
				t.Errorf("stopped cleanly: %v", clean)
			}
		})
	}
}

func TestSourceNames(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: deploy, namespaces: [NS]}, {name: settings, resource: cm, namespaces: [NS]}, {resource: gadgets.later.io}]", 2)
	for _, typed := range []string{"deployments.apps", "deployments_apps", "deploy"} {
		field(t, r.run(0, "get", typed, "-o", "json"), "source", `"deployments.apps"`)
	}
	for _, command := range []string{"get", "tail", "resync", "verify"} {
		has(t, r.run(1, command, "pods").Stderr(), `no source "pods"; it has deployments.apps, settings`)
	}
	has(t, r.run(1, "get", "gadgets").Stderr(), `source "gadgets" has no feed yet`)
	has(t, r.run(0, "__complete", "tail", "").Stdout(), "deployments.apps\nsettings\n:4")
	lacks(t, r.run(0, "__complete", "get", "se").Stdout(), "deployments")
}

func TestWrongStream(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	for _, command := range [][]string{{"tail"}, {"status"}, {"get", "cm"}, {"verify"}, {"resync"}} {
		has(t, r.runWith(testenv.BridgeOptions{Config: "cluster: prod"}, 1, command...).Stderr(), "no stream KUBEWAKE_prod", "the server has KUBEWAKE_test")
	}
	other := testenv.BridgeOptions{Config: "cluster: prod\nnats: {stream: {name: KUBEWAKE_test}}"}
	has(t, r.runWith(other, 1, "tail").Stderr(), `has no cluster "prod"`, `it has cluster "test" with prefix "k8s"`)
	other.Config = "cluster: test\nnats: {subjectPrefix: kube}"
	has(t, r.runWith(other, 1, "status").Stderr(), `with prefix "kube"`)

	tail := r.follow()
	r.bridge.Stop(t)
	r.publish("k8s.test._bridge._._", "{}", event.HeaderType+": "+string(event.TypeHeartbeat), "Kubewake-Format: 2")
	has(t, exits(t, tail, 1).Stderr(), "has format 2")
	has(t, r.run(1, "status").Stderr(), "has format 2", "upgrade")
}

func TestDeniedSubjects(t *testing.T) {
	r := newRigWith(t, testenv.NATSOptions{Config: `
no_auth_user: admin
authorization { users: [
  {user: admin, password: p}
  {user: reader, password: p, permissions: {publish: "$JS.API.>"}}
  {user: nothing, password: p, permissions: {publish: {deny: ">"}}}
  {user: deaf, password: p, permissions: {subscribe: {deny: ">"}}}
  {user: no-consumer, password: p, permissions: {publish: {deny: "$JS.API.CONSUMER.>"}}}
  {user: no-pull, password: p, permissions: {publish: {deny: "$JS.API.CONSUMER.MSG.NEXT.>"}}}
]}`})
	r.start(configMaps, 1)
	var waits []func()
	for _, c := range []struct {
		user, command string
		status        int
		says          string
	}{
		{"reader", "status", 0, "running"},
		{"reader", "resync", 1, `may not publish to "KUBEWAKE.k8s.test.resync"`},
		{"nothing", "status", 1, `may not publish to "$JS.API.STREAM.INFO.KUBEWAKE_test"`},
		{"deaf", "status", 1, `may not subscribe to "` + nats.InboxPrefix},
		{"no-consumer", "tail", 1, `may not publish to "$JS.API.CONSUMER.CREATE.KUBEWAKE_test.`},
		{"no-pull", "tail", 1, `may not publish to "$JS.API.CONSUMER.MSG.NEXT.KUBEWAKE_test.`},
		{"no-pull", "status", 1, `may not publish to "$JS.API.CONSUMER.MSG.NEXT.KUBEWAKE_test.`},
	} {
		config := "cluster: test\nnats: {password: p, user: " + c.user + "}"
		p := testenv.StartBridge(t, testenv.BridgeOptions{Config: config, NATS: r.broker.URL(), Args: []string{c.command}})
		waits = append(waits, func() { has(t, exits(t, p.Process, c.status).Log(), c.says) })
	}
	for _, wait := range waits {
		wait()
	}
}
