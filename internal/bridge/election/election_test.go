package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/testenv"
)

const stream = "KUBEWAKE_test"

var cluster *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { cluster = testenv.StartKube(t) })
}

// turn is one call of lead, which returns what is sent to finish.
type turn struct {
	ended  <-chan struct{}
	held   func(context.Context) error
	finish chan error
}

type replica struct {
	turns   chan turn
	result  chan error
	stop    context.CancelFunc
	logPath string
}

func startReplica(t *testing.T, rc *rest.Config, namespace, name string) *replica {
	t.Helper()
	file, err := os.Create(t.TempDir() + "/log")
	testenv.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	r := &replica{turns: make(chan turn, 16), result: make(chan error, 1), stop: stop, logPath: file.Name()}
	opts := Options{REST: rc, Namespace: namespace, Stream: stream, Instance: name, Log: slog.New(slog.NewTextHandler(file, nil))}
	go func() {
		defer close(r.result)
		defer file.Close()
		r.result <- Run(ctx, opts, func(ctx context.Context, held func(context.Context) error) error {
			finish := make(chan error, 1)
			r.turns <- turn{ctx.Done(), held, finish}
			select {
			case err := <-finish:
				return err
			case <-t.Context().Done():
				return nil
			}
		})
	}()
	t.Cleanup(func() { _ = receive(t, "the replica to end", r.result) })
	return r
}

func (r *replica) log() string {
	content, _ := os.ReadFile(r.logPath)
	return string(content)
}

func (r *replica) waitLog(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, text, func() error {
		if log := r.log(); !strings.Contains(log, text) {
			return errors.New(log)
		}
		return nil
	})
}

func receive[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(testenv.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func lease(t *testing.T, namespace string) coordinationv1.LeaseSpec {
	t.Helper()
	found, err := cluster.Client.CoordinationV1().Leases(namespace).Get(t.Context(), LeaseName(stream), metav1.GetOptions{})
	testenv.Must(t, err)
	return found.Spec
}

func TestLeaseIsRenewedUntilLeadReturnsAndThenReleased(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	a := startReplica(t, cluster.Config(), ns, "a")
	first := receive(t, "a to lead", a.turns)
	b := startReplica(t, cluster.Config(), ns, "b")
	b.waitLog(t, "holder=a")

	a.stop()
	receive(t, "a's context to end", first.ended)
	stopped := time.Now()
	testenv.Eventually(t, "renewals during the last commit", func() error {
		if spec := lease(t, ns); *spec.HolderIdentity != "a" || spec.RenewTime.Sub(stopped) < 2*retryPeriod {
			return fmt.Errorf("%+v", spec)
		}
		return nil
	})
	testenv.Must(t, first.held(t.Context()))

	first.finish <- nil
	testenv.Must(t, receive(t, "a to return", a.result))
	if holder := *lease(t, ns).HolderIdentity; holder == "a" {
		t.Error("a did not release the Lease")
	}
	released := time.Now()
	receive(t, "b to lead", b.turns)
	t.Logf("the standby took over after %v", time.Since(released))
	if err := first.held(t.Context()); !errors.Is(err, ErrNotHeld) {
		t.Errorf("held says %v", err)
	}
}

func TestWriterThatIsCutOffStandsByAndCanWinAgain(t *testing.T) {
	t.Parallel()
	ns, proxy := cluster.Namespace(t), testenv.StartTCPProxy(t, cluster.Addr)
	a := startReplica(t, cluster.ConfigFor(proxy.Addr, cluster.AdminToken), ns, "a")
	first := receive(t, "a to lead", a.turns)
	b := startReplica(t, cluster.Config(), ns, "b")
	b.waitLog(t, "holder=a")
	proxy.BlackHole()
	cut := time.Now()
	second := receive(t, "b to lead", b.turns)
	t.Logf("the standby took over after %v", time.Since(cut))
	select {
	case <-first.ended:
	default:
		t.Error("both lead")
	}
	first.finish <- first.held(t.Context())
	proxy.Heal()
	proxy.Cut()
	a.waitLog(t, "holder=b")
	if log := a.log(); strings.Count(log, "cannot reach") != 1 {
		t.Errorf("want one line about the outage:\n%s", log)
	}

	failure := errors.New("the stream is refused")
	second.finish <- failure
	if err := receive(t, "b to return", b.result); !errors.Is(err, failure) {
		t.Errorf("b returned %v", err)
	}
	receive(t, "a to lead again", a.turns)
}

func TestLeaseThatWasTakenIsNotReleased(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	a := startReplica(t, cluster.Config(), ns, "a")
	first := receive(t, "a to lead", a.turns)
	_, err := cluster.Client.CoordinationV1().Leases(ns).Patch(t.Context(), LeaseName(stream), types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 600}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	receive(t, "a's context to end", first.ended)
	first.finish <- context.Canceled
	a.waitLog(t, "lost the Lease")
	a.stop()
	testenv.Must(t, receive(t, "a to return", a.result))
	if holder := *lease(t, ns).HolderIdentity; holder != "other" {
		t.Errorf("the holder is %q", holder)
	}
}

func TestDeposedWriterStandsBackLongerEachTime(t *testing.T) {
	t.Parallel()
	a := startReplica(t, cluster.Config(), cluster.Namespace(t), "a")
	current := receive(t, "a to lead", a.turns)
	for _, least := range []time.Duration{minCooldown, 2 * minCooldown} {
		deposed := time.Now()
		current.finish <- nil
		current = receive(t, "a to lead again", a.turns)
		if took := time.Since(deposed); took < least {
			t.Errorf("it led again after %v, want at least %v", took, least)
		}
	}
}

func TestRefusalsAreNamedOnce(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct{ token, namespace string }{
		"may not get leases.coordination.k8s.io in namespace default": {cluster.UserToken("nobody"), "default"},
		"check leaderElection.namespace":                              {cluster.AdminToken, "absent"},
	} {
		var requests atomic.Int32
		rc := cluster.ConfigFor(cluster.Addr, c.token)
		rc.Wrap(countInto(&requests))
		r := startReplica(t, rc, c.namespace, "a")
		testenv.Eventually(t, "several tries", func() error {
			if n := requests.Load(); n < 6 {
				return fmt.Errorf("%d requests", n)
			}
			return nil
		})
		if log := r.log(); strings.Count(log, "\n") != 1 || !strings.Contains(log, want) {
			t.Errorf("want one line with %q:\n%s", want, log)
		}
	}
}

type counter struct {
	next     http.RoundTripper
	requests *atomic.Int32
}

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.next.RoundTrip(r)
}

func countInto(requests *atomic.Int32) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper { return counter{next, requests} }
}

func TestLeaseName(t *testing.T) {
	t.Parallel()
	// Replicas of two versions must agree on it.
	if got, want := LeaseName("KUBEWAKE_prod"), "kubewake-prod-6398668468"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	long, seen := strings.Repeat("x", 300), map[string]bool{}
	for _, stream := range []string{"a_b", "a-b", "A_B", "_a_b_", "___", "日本", long, long + "y", long[:51] + "_y"} {
		name := LeaseName(stream)
		if problems := validation.IsDNS1123Label(name); problems != nil || seen[name] {
			t.Errorf("%q gives %q: %v, repeated: %t", stream, name, problems, seen[name])
		}
		seen[name] = true
	}
}
