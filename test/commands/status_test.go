package commands

import (
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestStatus(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, labelSelector: test=NS}, {resource: pods, namespaces: [NS]}, {resource: gadgets.later.io}]", 2)
	r.put("a", "1", "test="+r.ns)
	r.put("b", "1", "test="+r.ns)
	has(t, r.run(0, "status", "--check").Stdout(),
		"Bridge: running", "Waiting: gadgets.later.io: ", "configmaps * watching 2 ", "pods "+r.ns+" watching 0 ", "ago (first sync)")

	r.bridge.WriteConfig(t, r.config("sources: [{resource: configmaps, labelSelector: test=NS}]"))
	r.stream.Wait(t, 0, testenv.InState(event.StateClosed))
	r.put("c", "1", "test="+r.ns)
	r.bridge.Kill()
	r.publish("k8s.test.configmaps.x.foreign", "hello")
	p := r.run(0, "status", "-o", "json")
	field(t, p, "[healthy,writer.state]", `[false,"down"]`)
	field(t, p, "feeds.#.[source,state,objects,lastResync.reason]", `[["configmaps","watching",3,"initial"]]`)
	has(t, r.run(1, "status", "--check", "--all").Stdout(), "Bridge: down: it crashed", "pods "+r.ns+" closed 0 ")

	after := r.stream.Last(t)
	r.bridge = r.bridge.Again(t)
	r.stream.Wait(t, after, testenv.InState(event.StateWatching))
	r.bridge.Stop(t)
	has(t, r.run(0, "status").Stdout(), "Bridge: down: it stopped cleanly")
}

func TestFailingFeed(t *testing.T) {
	r := newRig(t)
	r.kubeconfig = kube.KubeconfigFor(t, kube.Addr, kube.UserToken("nobody"))
	r.start(configMaps, 0)
	r.stream.Wait(t, 0, testenv.InState(event.StateFailing))
	has(t, r.run(1, "status", "--check").Stdout(), "Bridge: running", "configmaps "+r.ns+" failing 0 - ", "forbidden")
	has(t, r.run(0, "tail", "--since", "1h", "--no-follow").Stdout(), "failing configmaps "+r.ns+"/* ")
	has(t, r.run(0, "get", "cm").Stderr(), "may be out of date", "is failing")
	has(t, r.run(1, "verify").Stdout(), "configmaps was not verified: cannot list configmaps in "+r.ns, "forbidden")
	has(t, r.run(1, "resync", "--timeout", "2s").Stderr(), "which is failing", "no end marker from configmaps in "+r.ns, "gave up after 2s")

	waiting := r.bridge.Command(t, "resync")
	waiting.WaitLog(t, "which is failing")
	r.bridge.Stop(t)
	has(t, exits(t, waiting, 1).Stderr(), "the bridge stopped")
}
