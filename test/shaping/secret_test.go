package shaping

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/runtime/schema"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const copied = "plum-tree-7"

var secretsResource = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}

// putCopies makes a Secret whose value is also where OpenShift, kapp and kubectl put it.
func (r *rig) putCopies(name string) {
	r.t.Helper()
	kube.Apply(r.t, r.ns, `
apiVersion: v1
kind: Secret
metadata:
  name: `+name+`
  annotations:
    kubernetes.io/service-account.name: builder
    example.com/owner: shop
    openshift.io/token-secret.value: `+copied+`
    kapp.k14s.io/original: '{"stringData":{"password":"`+copied+`"}}'
    kubernetes.io/change-cause: kubectl create secret generic login --from-literal=password=`+copied+`
stringData: {password: `+copied+`}`)
}

func annotations(form, owner string) map[string]string {
	at := form + ".metadata.annotations."
	return map[string]string{
		at + `kubernetes\.io/service-account\.name`: `"builder"`, at + `kapp\.k14s\.io/original`: `""`, at + `example\.com/owner`: `"` + owner + `"`,
	}
}

func TestSecretAnnotationsStayOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.putCopies("login")
	const secret = `resource: secrets, namespaces: $NS, previous: true, `
	owners := map[string]string{"secrets": "", "meta": "", "chosen": "", "listed": "shop"}
	r.start(len(owners),
		secret+`managedFields: true, lastApplied: true`,
		secret+`name: meta, metadataOnly: true`,
		secret+`name: chosen, filter: 'object.metadata.annotations["example.com/owner"] == "shop"'`,
		secret+`name: listed, secretAnnotations: example.com/owner`)
	r.patch(secretsResource, r.ns, "login", `{"metadata":{"labels":{"a":"b"}}}`)
	testenv.Must(t, kube.Client.CoreV1().Secrets(r.ns).Delete(t.Context(), "login", metav1.DeleteOptions{}))
	for source, owner := range owners {
		got := r.expect(0, source, "begin initial full, snapshot login, end initial full gap, modified login, deleted login")
		wantJSON(t, got[1], annotations("object", owner))
		wantJSON(t, got[3], annotations("previous", owner))
	}
	wantNoValue(t, r.stream.Messages(t), r.bridge.Log(), copied)
}

func TestUpgradeReplacesEachSecret(t *testing.T) {
	t.Parallel()
	released, ok := testenv.FirstRelease(t)
	if !ok {
		t.Skip("there is no history to build the released program from")
	}
	broker := testenv.StartNATS(t)
	r := newRigOn(t, broker)
	r.putCopies("stays")
	r.putCopies("goes")
	r.put("a", "1")
	sources := []string{`resource: secrets, namespaces: $NS, previous: true`, `resource: configmaps, namespaces: $NS, drop: .data.x`}
	r.options.Binary = released.Binary
	r.start(2, sources...)
	wantJSON(t, r.stream.Wait(t, 0, testenv.Named("stays")), map[string]string{`object.metadata.annotations.openshift\.io/token-secret\.value`: `"` + copied + `"`})
	r.bridge.Stop(t)
	testenv.Must(t, kube.Client.CoreV1().Secrets(r.ns).Delete(t.Context(), "goes", metav1.DeleteOptions{}))

	mark := r.stream.Last(t)
	r.options.Binary = ""
	r.start(2, sources...)
	r.expect(mark, "secrets", "begin config full, snapshot stays, released goes config inferred, end config full gap")
	r.put("a", "2")
	r.expect(mark, "configmaps", "modified a")
	wantNoValue(t, r.stream.Messages(t).After(mark), r.bridge.Log(), copied)

	// The rest is the procedure in docs/security.md.
	run := func(args ...string) {
		t.Helper()
		if command := r.bridge.Command(t, args...); command.Wait(t) != 0 {
			t.Fatalf("kubewake %v failed:\n%s%s", args, command.Stdout(), command.Log())
		}
	}
	last := r.stream.Last(t)
	run("resync", "secrets", "--full")
	js, err := jetstream.New(broker.Connect(t))
	testenv.Must(t, err)
	stream, err := js.Stream(t.Context(), "KUBEWAKE_test")
	testenv.Must(t, err)
	testenv.Must(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("k8s.test.secrets.>"), jetstream.WithPurgeSequence(last+1)))
	left := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_test").Messages(t)
	wantNoValue(t, left, "", copied)
	if got := left.Where(testenv.From("secrets"), testenv.Is(event.TypeSnapshot)).Strings(); !slices.Equal(got, []string{"snapshot stays"}) {
		t.Errorf("after the purge the stream has %v", got)
	}
	run("verify")
}
