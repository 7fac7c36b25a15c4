package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/internal/testenv"
)

// attribution has two bridges follow the same writes, which only one of them has reviews of.
func (b *bench) attribution(t testenv.TB) {
	const reviewed, plain = metav1.NamespaceDefault, metav1.NamespacePublic
	set := newConfigMaps(b.scaled(2000), 4000, allIn(reviewed))
	b.load(t, set)
	type runner struct {
		*contender
		stream  *stream
		proxy   *testenv.TCPProxy
		seconds series
	}
	start := func(section string) *runner {
		r := &runner{stream: b.newStream(t, b.nats), proxy: testenv.StartTCPProxy(t, b.kube.Addr)}
		bridge := testenv.StartBridge(t, testenv.BridgeOptions{
			Kubeconfig: b.kube.KubeconfigFor(t, r.proxy.Addr, b.kube.AdminToken), NATS: r.stream.url, Env: b.env, Config: section + bridgeConfig(r.stream, configMapsIn(reviewed)),
		})
		r.contender = &contender{Process: bridge.Process, bridge: bridge}
		r.stream.awaitWatching(t, r.contender, "configmaps", 0)
		return r
	}
	section, _, _ := testenv.Attribution(t)
	on, off := start(section), start("")
	b.kube.ApplyWebhook(t, on.bridge, reviewed)
	write := func(namespace, name string) error {
		stamp := fmt.Appendf(nil, `{"data":{"at":%q}}`, time.Now())
		_, err := b.kube.Client.CoreV1().ConfigMaps(namespace).Patch(t.Context(), name, types.MergePatchType, stamp, metav1.PatchOptions{})
		return err
	}

	var added series
	judge := func() { b.bound("what the webhook adds to a write of 4 kB, at the median", " ms", added, atMost(3)) }
	b.rounds(t, judge, func(int) {
		took := map[string]series{}
		for _, namespace := range []string{reviewed, plain} {
			b.kube.PutConfigMap(t, namespace, "probe", map[string]string{"value": strings.Repeat("x", 4000)})
		}
		for i := range 200 {
			namespace, began := []string{reviewed, plain}[i%2], time.Now()
			testenv.Must(t, write(namespace, "probe"))
			took[namespace] = append(took[namespace], time.Since(began).Seconds()*1000)
			time.Sleep(5 * time.Millisecond) // so that the next write does not pay for this one's events
		}
		added = append(added, took[reviewed].median()-took[plain].median())
	})

	// A frozen bridge would take no review, so each is cut off from the API server instead.
	runners := []*runner{on, off}
	judge = func() {
		b.compare(fmt.Sprintf("catching up on %s changes with attribution", whole(set.count())), "/s", on.seconds.rates(set.count()), "without", off.seconds.rates(set.count()), atLeast(0.8))
	}
	b.rounds(t, judge, func(int) {
		for _, r := range runners {
			r.proxy.Refuse()
		}
		var writers errgroup.Group
		writers.SetLimit(8)
		for _, v := range set.state() {
			writers.Go(func() error { return write(reviewed, v.name) })
		}
		testenv.Must(t, cmp.Or(writers.Wait(), write(reviewed, "probe")))
		for _, r := range runners {
			before := r.stream.state(t).LastSeq
			b.settle(t)
			r.proxy.Heal()
			done := r.stream.await(t, r.contender, "configmaps."+reviewed+".probe", before, func(m testenv.Message) bool { return (m.Object.User != nil) == (r == on) })
			first, err := r.stream.GetMsg(t.Context(), before+1, jetstream.WithGetMsgSubject(r.stream.subject("configmaps."+reviewed+"."+set.state()[0].name)))
			testenv.Must(t, err)
			r.seconds = append(r.seconds, done.Sub(first.Time).Seconds())
		}
		slices.Reverse(runners)
	})
}
