package subscribers_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// Each scenario ends with every reader held against the cluster, and so against each other.
func TestReadersAgree(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]struct {
		server, bridge string
		play           func(*readers)
	}{
		"a late start": {play: func(r *readers) {
			kube.DeleteConfigMap(r.t, r.ns, "a")
			r.put("b", map[string]string{"v": "2"})
		}},
		"a purge": {play: func(r *readers) {
			last := r.site.stream.Last(r.t)
			testenv.Must(r.t, r.jetStream().Purge(r.t.Context()))
			kube.DeleteConfigMap(r.t, r.ns, "a")
			r.awaitResync(last, event.ReasonStreamLoss)
		}},
		"a recreated stream": {play: func(r *readers) {
			r.loseStream(r.t, func() { kube.DeleteConfigMap(r.t, r.ns, "a") })
			r.put("new", nil)
		}},
		"parts": {play: func(r *readers) {
			r.put("large", large("a"))
			if r.put("large", large("b")).Object.Parts == nil {
				r.t.Fatal("the object fits in one message")
			}
		}},
		"foreign messages": {play: func(r *readers) {
			copied := r.put("a", map[string]string{"v": "2"})
			stored, err := r.jetStream().GetMsg(r.t.Context(), copied.Seq)
			testenv.Must(r.t, err)
			r.put("a", map[string]string{"v": "3"})
			// An old body of one object, with fitting headers, on the subject of another.
			header := nats.Header{event.HeaderType: {string(event.TypeModified)}, event.HeaderCount: {"4"}}
			for name, body := range map[string][]byte{"wrong": stored.Data, "text": []byte("hello")} {
				_, err := r.js.PublishMsg(r.t.Context(), &nats.Msg{Subject: "k8s.prod.configmaps." + r.ns + "." + name, Header: header, Data: body})
				testenv.Must(r.t, err)
			}
		}},
		"retention": {play: func(r *readers) {
			// What retention does, but at a known moment: all before the newest full resync goes.
			kube.DeleteConfigMap(r.t, r.ns, "a")
			last := r.put("b", map[string]string{"v": "2"}).Seq
			r.judge([]string{"resync"}, r.command("resync", "--full"))
			testenv.Must(r.t, r.jetStream().Purge(r.t.Context(), jetstream.WithPurgeSequence(last+1)))
		}},
		"a stream that ages": {bridge: "nats: {stream: {maxBytes: 1Mi}}", play: func(r *readers) {
			for i := 0; r.jetStream().CachedInfo().State.FirstSeq < 20; i++ {
				kube.PutConfigMap(r.t, r.ns, "busy", map[string]string{"v": fmt.Sprint(i, strings.Repeat("x", 20<<10))})
			}
			r.awaitResync(0, event.ReasonRetention)
			r.put("last", nil)
		}},
		"a server that limits pulls, and denies single gets": {
			server: `jetstream: {limits: {max_request_batch: 2, max_ack_pending: 3}}
			no_auth_user: all
			authorization: {users: [{user: all, password: p}, {user: reader, password: p, permissions: {publish: {deny: ["$JS.API.DIRECT.GET.>", "$JS.API.STREAM.MSG.GET.>"]}}}]}`,
			play: func(r *readers) {
				r.bridge.Stop(r.t)
				r.bridge = r.bridge.Again(r.t)
				r.bridge.WaitReady(r.t)
				r.url = strings.Replace(r.url, "//", "//reader:p@", 1)
				r.js = testenv.JetStream(r.t, testenv.Connect(r.t, r.url))
				ctx, stop := context.WithTimeout(r.t.Context(), testenv.Patience)
				defer stop()
				var names string
				sub := consumer.Subscription{Selection: r.selection(), Durable: "d", Start: consumer.FromTime(time.Time{})}
				testenv.Must(r.t, consumer.Subscribe(ctx, r.js, sub, func(_ context.Context, e consumer.Event) error {
					names += e.Key.Name
					if e.Type == event.TypeResyncEnd {
						stop()
					}
					return nil
				}))
				testenv.Must(r.t, differs("abc", names))
				if tail := r.command("tail", "--since", "1h", "--no-follow"); tail.Wait(r.t) != 0 || strings.Count(tail.Stdout(), "snapshot") != 3 {
					r.t.Errorf("tail printed:\n%s", tail.Log())
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startReaders(t, testenv.StartNATSWith(t, testenv.NATSOptions{Config: s.server}).URL(), s.bridge)
			r.follow("early", nil)
			r.copiesAgree()
			s.play(r)
			r.agree()
		})
	}
}

func TestReadersAgreeOnAHubAfterItsOriginWasRecreated(t *testing.T) {
	t.Parallel()
	r := startReaders(t, testenv.StartNATS(t).URL(), "")
	_, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "HUB", Sources: []*jetstream.StreamSource{{Name: r.stream}}})
	testenv.Must(t, err)
	r.stream = "HUB"
	r.follow("early", nil)
	r.copiesAgree()
	r.loseStream(t, func() { kube.DeleteConfigMap(t, r.ns, "a") })
	r.agree()
}

func TestReadersAgreeThroughAChangeOfLeaderInMidRead(t *testing.T) {
	t.Parallel()
	servers := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	r := startReaders(t, servers.URL(), "nats: {stream: {replicas: 3}}")
	for i := range 120 { // which is several pulls
		kube.PutConfigMap(t, r.ns, fmt.Sprint("many-", i), map[string]string{"v": strings.Repeat("x", 30<<10)})
	}
	r.put("last", nil)
	leader := servers.Leader(t, r.stream)

	// The Mirror waits inside its first pull, and each command is frozen once it has made its first consumer.
	inside, killed := make(chan struct{}), make(chan struct{})
	wait := sync.OnceFunc(func() {
		close(inside)
		select {
		case <-killed:
		case <-t.Context().Done():
		}
	})
	r.follow("interrupted", func(consumer.Change[struct{}]) { wait() })
	<-inside
	lines := commands()
	var frozen []*testenv.Process
	for _, args := range lines {
		creates, err := r.js.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE." + r.stream + ".>")
		testenv.Must(t, errors.Join(err, r.js.Conn().Flush()))
		p := r.command(args...)
		_, err = creates.NextMsg(testenv.Patience)
		p.Freeze()
		testenv.Must(t, errors.Join(err, creates.Unsubscribe()))
		frozen = append(frozen, p)
	}
	leader.Kill()
	close(killed)
	for _, p := range frozen {
		p.Thaw()
	}
	for i, p := range frozen {
		r.judge(lines[i], p)
	}
	r.agree()
}

func TestReadersSkipDeadNames(t *testing.T) {
	t.Parallel()
	const dead = 1100
	r := startReaders(t, testenv.StartNATS(t).URL(), "")
	var group errgroup.Group
	group.SetLimit(16)
	client := kube.Client.CoreV1().ConfigMaps(r.ns)
	for i := range dead {
		group.Go(func() error {
			made, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("brief-", i)}}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			return client.Delete(t.Context(), made.Name, metav1.DeleteOptions{})
		})
	}
	testenv.Must(t, group.Wait())
	r.awaitResync(0, event.ReasonRetention)
	r.put("a", map[string]string{"v": "2"})
	r.put("a", map[string]string{"v": "3"})

	// A connection of its own counts what this Mirror is sent.
	conn := testenv.Connect(t, r.url)
	var changes []string
	m := consumer.NewMirror(testenv.JetStream(t, conn), r.selection(), func(c consumer.Change[struct{}]) {
		changes = append(changes, fmt.Sprint(c.Action, " ", c.Item.Key.Name))
	})
	background(t, m.Run)
	testenv.Must(t, m.WaitForSync(t.Context()))
	testenv.Must(t, differs([]string{"added b", "added c", "added a"}, changes))
	if got := conn.Stats().InMsgs; got > dead/2 {
		t.Errorf("the Mirror was sent %d messages for 3 objects", got)
	}
	r.agree()
	r.judge([]string{"get"}, r.command("get", "cm", "-n", r.ns, "-o", "json"))
	r.put("later", nil)
	r.copiesAgree()
}

func TestReadersAllDoubtAStreamThatLostTheNewestForm(t *testing.T) {
	t.Parallel()
	r := startReaders(t, testenv.StartNATS(t).URL(), "")
	newest := r.put("a", map[string]string{"v": "2"})
	r.bridge.Stop(t)
	// The count is still right, so only the digest can tell.
	testenv.Must(t, r.jetStream().DeleteMsg(t.Context(), newest.Seq))
	r.allDoubt()
}
