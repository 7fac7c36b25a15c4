package integration

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestLeavingALabelSelectorIsNoDelete(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.source = "labelSelector: tier=web"
	relabel := func(name string) { r.kube.PutConfigMap(t, r.ns, name, nil, "tier=db") }
	relabel("never")
	r.sync("a", "b", "c", "d")

	relabel("a")
	r.delete("b")
	released := r.expect("released a selector", "deleted b")[0]
	equal(t, "the label of the released form", gjson.GetBytes(released.Object.Object, "metadata.labels.tier").Str, "web")
	r.put("a")
	r.expect("added a")

	r.api.unseen(func() {
		relabel("c")
		r.delete("d")
		relabel("d") // another object under the name
		r.api.expire()
	})
	r.wait(testenv.Is(event.TypeResyncEnd))
	removals := r.fence().Where(testenv.Is(event.TypeDeleted, event.TypeReleased)).Strings()
	equal(t, "removals", slices.Sorted(slices.Values(removals)), []string{"deleted d inferred", "released c selector inferred"})
}

func TestLeavingAFieldSelectorIsNoDelete(t *testing.T) {
	t.Parallel()
	r := newRig(t, compactable(t))
	r.config = fmt.Sprintf("  - {resource: pods, namespaces: [%s], fieldSelector: status.phase=Pending}", r.ns)
	pods := r.kube.Client.CoreV1().Pods(r.ns)
	for _, name := range []string{"a", "b", "c"} {
		r.kube.Apply(t, r.ns, pod(name))
	}
	run := func(name string) {
		_, err := pods.Patch(t.Context(), name, types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status")
		testenv.Must(t, err)
	}
	r.start()
	r.wait(testenv.From("pods"), testenv.Is(event.TypeResyncEnd))
	run("a")
	testenv.Must(t, pods.Delete(t.Context(), "b", metav1.DeleteOptions{}))
	r.wait(testenv.Named("b"), testenv.Is(event.TypeDeleted))
	r.stop()
	run("c")
	r.kube.Etcd.Compact(t)
	r.start()
	r.wait(testenv.Named("c"), testenv.Is(event.TypeDeleted, event.TypeReleased))
	equal(t, "removals", r.stream.Messages(t).Where(testenv.Is(event.TypeDeleted, event.TypeReleased)).Strings(),
		[]string{"released a selector", "deleted b", "released c selector inferred"})
}

func pod(name string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec: {containers: [{name: app, image: app}]}\n"
}

func TestEnvelopeAndWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = fmt.Sprintf("  - {resource: secrets, namespaces: [%s]}", r.ns)
	secret := r.kube.Apply(t, r.ns, `
apiVersion: v1
kind: Secret
metadata:
  name: db.login
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, note: hunter2}
stringData: {password: hunter2}`)[0]
	r.start()
	m := r.wait(testenv.Named("db.login"))

	equal(t, "NATS subject", m.Tokens.String(), fmt.Sprintf("k8s.%s.secrets.%[1]s.db_login", r.ns))
	equal(t, "attributes", []string{m.SpecVersion, m.Source, m.Subject, m.DataContentType, m.ID, string(m.Type)},
		[]string{"1.0", "/" + r.ns + "/secrets/" + r.ns, r.ns + "/db.login", "application/json", string(m.Sequence), "io.kubewake.object.snapshot"})
	equal(t, "ref", m.Object.Ref, event.Ref{
		APIVersion: "v1", Kind: "Secret", Namespace: r.ns, Name: "db.login", UID: string(secret.GetUID()), ResourceVersion: secret.GetResourceVersion(),
	})
	for path, want := range map[string]string{
		"apiVersion": `"v1"`, "kind": `"Secret"`, // which the items of a list lack
		"data": `{"password":""}`, "metadata.annotations": `{"note":""}`, "metadata.managedFields": "",
	} {
		equal(t, path, gjson.GetBytes(m.Object.Object, path).Raw, want)
	}

	claim := r.stream.Messages(t)[0]
	equal(t, "the claim", []string{claim.Tokens.String(), claim.Heartbeat.ClusterID, claim.Header.Get("Kubewake-Format")},
		[]string{"k8s." + r.ns + "._bridge._._", r.kube.ClusterID(t), "1"})
	equal(t, "the stream's format", r.info().Config.Metadata["kubewake.format"], "1")
}

func TestAnyNameIsEscaped(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = "  - {resource: clusterroles, labelSelector: owner=" + r.ns + "}"
	long := strings.Repeat("*", 5000)
	sum := sha256.Sum256([]byte(long))
	names := map[string]struct{ token, subject string }{
		"system:a_b.c":               {"system%3Aa%5Fb_c", "system:a_b.c"},
		". * >":                      {"%2E%20%2A%20%3E", ". * >"},
		"x\r\nKubewake-Count: 9\x1b": {"x%0D%0AKubewake-Count%3A%209%1B", "x%0D%0AKubewake-Count: 9%1B"},
		"_resync":                    {"%5Fresync", "_resync"},
		long:                         {strings.Repeat("%2A", 160) + "~" + hex.EncodeToString(sum[:8]), long},
	}
	roles := r.kube.Client.RbacV1().ClusterRoles()
	for name := range names {
		_, err := roles.Create(t.Context(), &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"owner": r.ns}},
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	r.start()
	for name, want := range names {
		m := r.wait(testenv.Named(name))
		equal(t, "tokens and subject", []string{m.Tokens.Namespace, m.Tokens.Name, m.Subject}, []string{"_", want.token, want.subject})
	}

	// The index is rebuilt from subjects and headers, so the names must survive those too.
	r.wait(testenv.From("clusterroles_rbac_authorization_k8s_io"), testenv.Is(event.TypeResyncEnd))
	r.stop()
	r.seen = r.stream.Last(t)
	testenv.Must(t, roles.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "owner=" + r.ns}))
	r.start()
	for name := range names {
		if m := r.wait(testenv.Named(name)); m.Type != event.TypeDeleted || m.Object.Inferred {
			t.Errorf("got %.80q, want a delete from the watch", m)
		}
	}
	checkHistory(t, r.stream.Messages(t))
}

func TestLargeObjectsArriveWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	blobs := r.kube.CreateCRD(t, r.ns+".example.com", "Blob", true)
	r.config = fmt.Sprintf("  - {resource: secrets, namespaces: [%s], secretData: true}\n  - {resource: %s, namespaces: [%[1]s]}", r.ns, blobs.GroupResource())
	secret, blob := randomBase64(1<<20), randomBase64(1_400_000*3/4)
	r.kube.Apply(t, r.ns, fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"listed"},"data":{"key":%q}}`, secret))
	r.start()
	r.wait(testenv.From(event.Escape(blobs.GroupResource().String())), testenv.Is(event.TypeResyncEnd))
	r.kube.Apply(t, r.ns, fmt.Sprintf(`{"apiVersion":"%s","kind":"Blob","metadata":{"name":"watched"},"spec":%q}`, blobs.GroupVersion(), blob))

	if got := gjson.GetBytes(r.joined(r.wait(testenv.Named("listed"))).Object, "data.key").Str; got != secret {
		t.Errorf("the Secret's value has %d bytes and differs from the %d written", len(got), len(secret))
	}
	if got := gjson.GetBytes(r.joined(r.wait(testenv.Named("watched"))).Object, "spec").Str; got != blob {
		t.Errorf("the custom resource's spec has %d bytes and differs from the %d written", len(got), len(blob))
	}
}

func randomBase64(size int) string {
	raw := make([]byte, size)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

// joined returns the data of an event that must have come in parts.
func (r *rig) joined(m testenv.Message) (data event.ObjectData) {
	r.t.Helper()
	parts := m.Object.Parts
	if parts == nil || m.Object.Object != nil {
		r.t.Fatalf("%s did not come in parts", m)
	}
	var whole bytes.Buffer
	for _, subject := range parts.Subjects {
		part := r.stream.Wait(r.t, 0, testenv.Is(event.TypePart), func(p testenv.Message) bool { return p.Tokens.String() == subject })
		if part.Seq > m.Seq || !strings.HasPrefix(part.Tokens.Name, "_part-"+parts.SHA256[:16]+"-") {
			r.t.Errorf("part %s is message %d, and its event is %d", subject, part.Seq, m.Seq)
		}
		whole.Write(part.DataBase64)
	}
	equal(r.t, "size and hash", fmt.Sprintf("%d %x", whole.Len(), sha256.Sum256(whole.Bytes())), fmt.Sprint(parts.Size, " ", parts.SHA256))
	testenv.Must(r.t, json.Unmarshal(whole.Bytes(), &data))
	equal(r.t, "ref", data.Ref, m.Object.Ref)
	return data
}
