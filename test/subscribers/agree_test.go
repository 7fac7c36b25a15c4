package subscribers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// readers is every way to read the state, on one stream that a real bridge writes. The scenarios are in scenarios_test.go.
type readers struct {
	*site
	t      *testing.T
	ns     string
	stream string
	// running holds the copies that follow the stream, by name.
	running map[string]func() (state, error)
}

func startReaders(t *testing.T, url, natsConfig string) *readers {
	r := &readers{t: t, ns: kube.Namespace(t), stream: "KUBEWAKE_prod", running: map[string]func() (state, error){}}
	for _, name := range []string{"a", "b", "c"} {
		kube.PutConfigMap(t, r.ns, name, nil)
	}
	r.site = startSite(t, kube, url, "prod", natsConfig+"\n"+sources(r.ns, "configmaps"))
	return r
}

// put writes a ConfigMap, and waits until the stream has it.
func (r *readers) put(name string, data map[string]string) testenv.Message {
	r.t.Helper()
	version := kube.PutConfigMap(r.t, r.ns, name, data).ResourceVersion
	return r.site.stream.Wait(r.t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
}

func (r *readers) jetStream() jetstream.Stream {
	stream, err := r.js.Stream(r.t.Context(), "KUBEWAKE_prod")
	testenv.Must(r.t, err)
	return stream
}

func (r *readers) selection() consumer.Selection {
	return consumer.Selection{Cluster: "prod", Stream: r.stream, Sources: []string{"configmaps"}, Log: slog.New(slog.DiscardHandler)}
}

// follow starts a Mirror and a Reconciler. The Reconciler's store has an object that no cluster has.
func (r *readers) follow(name string, onChange func(consumer.Change[struct{}])) {
	m := consumer.NewMirror(r.js, r.selection(), onChange)
	background(r.t, m.Run)
	r.running[name+" Mirror"] = func() (state, error) {
		err, got := m.Status().Err, state{}
		for _, item := range m.List() {
			got["prod/"+item.Key.Name] = item.Ref.UID + "/" + item.Ref.ResourceVersion
		}
		return got, err
	}
	store := &stateStore{namespace: r.ns, rows: state{"prod/left-over": "u/1"}}
	reconciler := consumer.NewReconciler(r.js, r.selection(), store)
	background(r.t, reconciler.Run)
	r.running[name+" Reconciler"] = func() (state, error) {
		err := reconciler.Status().Err
		store.mu.Lock()
		defer store.mu.Unlock()
		return maps.Clone(store.rows), err
	}
}

type stateStore struct {
	namespace string
	mu        sync.Mutex
	rows      state
}

func (s *stateStore) Versions(context.Context) (map[consumer.Key]string, error) {
	return map[consumer.Key]string{{Cluster: "prod", Source: "configmaps", Namespace: s.namespace, Name: "left-over"}: "old"}, nil
}

func (s *stateStore) Apply(_ context.Context, updates []consumer.Update) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range updates {
		s.rows["prod/"+u.Key.Name] = u.Ref.UID + "/" + u.Ref.ResourceVersion
		if u.Action.Removes() {
			delete(s.rows, "prod/"+u.Key.Name)
		}
	}
	return nil
}

func (r *readers) command(args ...string) *testenv.Process {
	config := fmt.Sprintf("cluster: prod\nnats: {stream: {name: %s}}\n%s", r.stream, sources(r.ns, "configmaps"))
	return testenv.StartBridge(r.t, testenv.BridgeOptions{Config: config, NATS: r.url, Kubeconfig: kube.Kubeconfig(r.t), Args: args}).Process
}

// commands returns the command lines that read the state of now.
func commands() [][]string {
	return [][]string{{"get", "cm", "-o", "json"}, {"get", "cm", "-o", "json", "--at", time.Now().Format(time.RFC3339Nano)}, {"verify"}}
}

// judge waits for a command, which must succeed, and if it is a get must print exactly the cluster's objects.
func (r *readers) judge(args []string, p *testenv.Process) {
	r.t.Helper()
	if status := p.Wait(r.t); status != 0 {
		r.t.Fatalf("%s: exit status %d:\n%s", args, status, p.Stderr())
	}
	if args[0] != "get" {
		return
	}
	got := state{}
	for _, object := range gjson.Get(p.Stdout(), "objects.#.object.metadata").Array() {
		got["prod/"+object.Get("name").Str] = object.Get("uid").Str + "/" + object.Get("resourceVersion").Str
	}
	if err := differs(r.configMaps(r.t, r.ns, state{}), got); err != nil {
		r.t.Errorf("%s: %v", args, err)
	}
}

// copiesAgree waits until each copy that is running is complete and equal to the cluster.
func (r *readers) copiesAgree() {
	r.t.Helper()
	want := r.configMaps(r.t, r.ns, state{})
	for name, read := range r.running {
		testenv.Eventually(r.t, name, func() error {
			got, err := read()
			return errors.Join(err, differs(want, got))
		})
	}
}

// agree holds the copies that are running, new ones, and the commands against the cluster.
func (r *readers) agree() {
	r.t.Helper()
	r.follow("late", nil)
	r.copiesAgree()
	for _, args := range commands() {
		r.judge(args, r.command(args...))
	}
}

// allDoubt checks that no new reader takes the stream for whole.
func (r *readers) allDoubt() {
	r.t.Helper()
	clear(r.running)
	r.follow("late", nil)
	for name, read := range r.running {
		testenv.Eventually(r.t, name, func() error {
			if _, err := read(); err == nil || !strings.Contains(err.Error(), "the stream lacks objects") {
				return fmt.Errorf("its status is %w", err)
			}
			return nil
		})
	}
	for _, args := range commands() {
		if p := r.command(args...); p.Wait(r.t) != 1 || !strings.Contains(p.Stderr(), "removed") {
			r.t.Errorf("%s did not fail with the cause:\n%s", args, p.Stderr())
		}
	}
}

// awaitResync waits for an end marker after a place.
func (r *readers) awaitResync(after uint64, reason event.Reason) {
	r.t.Helper()
	r.site.stream.Wait(r.t, after, testenv.Is(event.TypeResyncEnd), func(m testenv.Message) bool { return m.Marker.Reason == reason })
}
