package main

import (
	"fmt"
	"regexp"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wait"
)

// leastIdle is as long as the longest watch, so that each feed reopens one.
const leastIdle = 10 * time.Minute

// idlers are two bridges with nothing to do, on servers of their own. They are counted while the other works run, which saves the wait.
type idlers struct {
	// many has a thousand feeds. wide has "*" and a few namespaces, behind the proxy.
	many, wide *testenv.Bridge
	proxy      *testenv.APIProxy
	feeds      int

	// since is when counting began, and requests and cpu are the counts then.
	since    time.Time
	requests int
	cpu      time.Duration
}

func (b *bench) startIdling(t testenv.TB) {
	t.Logf("starting the idle feeds")
	kube, nats := testenv.StartKube(t), newBroker(t, testenv.StartNATS(t).URL(), 1)
	namespaces := make([]string, b.scaled(1000))
	for i := range namespaces {
		namespaces[i] = fmt.Sprintf("tenant-%04d", i)
	}
	set := newConfigMaps(10*len(namespaces), 100, func(i int) string { return namespaces[i%len(namespaces)] })
	set.putAll(t, kube.Etcd.Client, set.every(1), set.perTxn)
	start := func(kubeconfig, sources string, namespaces []string) *testenv.Bridge {
		s := b.newStream(t, nats)
		bridge := testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: kubeconfig, NATS: s.url, Env: b.env, Config: bridgeConfig(s, sources+configMapsIn(namespaces...))})
		for _, namespace := range namespaces {
			s.await(t, &contender{Process: bridge.Process}, "configmaps."+namespace+"."+event.TokenCheckpoint, 0, testenv.InState(event.StateWatching))
		}
		return bridge
	}
	i := &idlers{proxy: kube.StartProxy(t, nil), feeds: len(namespaces)}
	i.many = start(kube.Kubeconfig(t), "", namespaces)
	i.wide = start(i.proxy.Kubeconfig(t), `"*", `, namespaces[:min(40, len(namespaces))])
	i.since, i.requests, i.cpu = time.Now(), len(i.proxy.Requests()), cpuSoFar(t, i.many.PID())
	b.idlers = i
}

func (b *bench) idle(t testenv.TB) {
	i := b.idlers
	wait.Sleep(t.Context(), b.lasting(leastIdle)-time.Since(i.since))
	idle := time.Since(i.since)
	watching := func(bridge *testenv.Bridge) int {
		_, metrics := testenv.Get(bridge.HTTP + "/metrics")
		sum := 0.0
		for _, line := range regexp.MustCompile(`kubewake_feeds\{.*state="watching".*`).FindAllString(metrics, -1) {
			sum += number(t, line, `\} (\d+)`)
		}
		return int(sum)
	}
	if got := watching(i.many); got != i.feeds {
		t.Fatalf("%d of %d feeds are watching", got, i.feeds)
	}
	b.bound(fmt.Sprintf("requests a minute from %d idle feeds, over %.0f minutes", watching(i.wide), idle.Minutes()), "", series{float64(len(i.proxy.Requests())-i.requests) / idle.Minutes()}, atMost(50))
	b.bound("share of a core for "+whole(i.feeds)+" idle feeds, meanwhile", "%", series{100 * float64(cpuSoFar(t, i.many.PID())-i.cpu) / float64(idle)}, atMost(1))
	b.bound("their peak memory, with 10 objects each", " MiB", series{peakMiB(t, i.many.PID())}, under(150))
}
