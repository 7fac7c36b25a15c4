package testenv_test

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestKube(t *testing.T) {
	t.Parallel()
	kube := testenv.StartKube(t, "--watch-cache=false")
	ns := kube.Namespace(t)
	first := kube.PutConfigMap(t, ns, "a", map[string]string{"colour": "red"})

	for _, token := range []string{kube.UserToken("reader"), kube.ServiceAccountToken(t, ns, "reader")} {
		_, err := kubernetes.NewForConfigOrDie(kube.ConfigFor(kube.Addr, token)).CoreV1().Pods(ns).List(t.Context(), metav1.ListOptions{})
		if !apierrors.IsForbidden(err) {
			t.Errorf("a user with no role: got %v, want 403", err)
		}
	}

	proxy := kube.StartProxy(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte { return bytes.ReplaceAll(line, []byte("red"), []byte("green")) }), r)
	})
	config := kube.ConfigFor(proxy.Addr, kube.AdminToken)
	config.ContentType = "application/json"
	edited, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(ns).Get(t.Context(), "a", metav1.GetOptions{})
	if err != nil || edited.Data["colour"] != "green" {
		t.Errorf("through the proxy: got %v, %v, want green", edited.Data, err)
	}

	kube.Etcd.Compact(t)
	exact := metav1.ListOptions{ResourceVersion: first.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	if _, err := kube.Client.CoreV1().ConfigMaps(ns).List(t.Context(), exact); !apierrors.IsResourceExpired(err) {
		t.Errorf("a list from before the compaction: got %v, want 410", err)
	}

	kube.DeleteCRD(t, kube.CreateCRD(t, "example.com", "Widget", true))
	kube.Apply(t, ns, "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: i}]}")
	kube.DeleteNamespace(t, ns)
	if _, err := kube.Client.CoreV1().Pods(ns).Get(t.Context(), "p", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a pod of a deleted namespace: got %v, want 404", err)
	}
}

func TestStreamIsReadAcrossALeaderChange(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	conn := cluster.Connect(t)
	js := testenv.JetStream(t, conn)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "s", Subjects: []string{"k8s.c.*.*.*"}, Replicas: 3})
	testenv.Must(t, err)
	_, err = js.PublishMsg(t.Context(), &nats.Msg{
		Subject: "k8s.c.pods.shop.web",
		Header:  nats.Header{event.HeaderType: {string(event.TypeDeleted)}},
		Data:    []byte(`{"type":"io.kubewake.object.deleted","data":{"ref":{"name":"web"},"inferred":true}}`),
	})
	testenv.Must(t, err)
	cluster.Leader(t, "s").Stop(t)
	got := testenv.ReadStream(t, conn, "s").Until(t, "a message", func(ms testenv.Messages) bool { return len(ms) > 0 }).Strings()
	if want := []string{"deleted web inferred"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDroppedRepliesLetRequestsThrough(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATS(t)
	direct := broker.Connect(t)
	sub, err := direct.SubscribeSync("x")
	testenv.Must(t, err)
	testenv.Must(t, direct.Flush())
	proxy := testenv.StartTCPProxy(t, broker.Addr)
	proxied := testenv.Connect(t, "nats://"+proxy.Addr)

	proxy.DropReplies()
	testenv.Must(t, proxied.Publish("x", nil))
	_, err = sub.NextMsg(testenv.Patience)
	testenv.Must(t, err)
	if proxied.FlushTimeout(200*time.Millisecond) == nil {
		t.Error("a reply came through")
	}
	proxy.Heal()
	proxy.Cut()
	testenv.Eventually(t, "a new connection", func() error { return proxied.FlushTimeout(time.Second) })
}

func TestRunCleansUpAfterAFailure(t *testing.T) {
	var order []int
	status := testenv.Run(func(t testenv.TB) {
		t.Cleanup(func() { order = append(order, 1) })
		t.Cleanup(func() { order = append(order, 2) })
		testenv.Must(t, errors.New("this failure is expected"))
		order = append(order, 3)
	})
	if status != 1 || !slices.Equal(order, []int{2, 1}) {
		t.Errorf("status %d after %v, want 1 after [2 1]", status, order)
	}
}
