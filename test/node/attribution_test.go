//go:build node

package node

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wait"
)

// person makes random writes in the audited namespace. Many are refused, lose a conflict or change nothing.
func person(ctx context.Context, name string, random *rand.Rand) {
	client := kubernetes.NewForConfigOrDie(node.ConfigFor(node.Addr, node.UserToken(name, "system:masters")))
	maps, deployments, pods := client.CoreV1().ConfigMaps(testenv.Audited), client.AppsV1().Deployments(testenv.Audited), client.CoreV1().Pods(testenv.Audited)
	for n := 0; wait.Sleep(ctx, time.Duration(random.IntN(100))*time.Millisecond); n++ {
		ctx, object := context.WithoutCancel(ctx), fmt.Sprint("cm-", random.IntN(6))
		patch := func(text string, dryRun ...string) {
			_, _ = maps.Patch(ctx, object, types.MergePatchType, []byte(text), metav1.PatchOptions{DryRun: dryRun})
		}
		switch roll, value := random.IntN(100), fmt.Sprint(name, n); {
		case roll < 15:
			_, _ = maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: object}}, metav1.CreateOptions{})
		case roll < 40:
			patch(`{"data":{"v":"` + value + `"}}`)
		case roll < 60:
			if read, err := maps.Get(ctx, object, metav1.GetOptions{}); err == nil {
				read.Data = map[string]string{"w": value}
				_, _ = maps.Update(ctx, read, metav1.UpdateOptions{})
			}
		case roll < 66:
			patch(`{"data":{"v":"same"}}`, "All")
		case roll < 72:
			patch(`{"data":{"denied":"yes"}}`)
		case roll < 76:
			patch(`{}`)
		case roll < 79:
			patch(`{"metadata":{"finalizers":["example.com/hold"]}}`)
		case roll < 88:
			patch(`{"metadata":{"finalizers":null}}`)
		case roll < 94:
			_ = maps.Delete(ctx, object, metav1.DeleteOptions{})
		case roll < 97:
			_, _ = deployments.Patch(ctx, "web", types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"by":%q}}}`, value), metav1.PatchOptions{})
		case roll < 98:
			_, _ = deployments.Patch(ctx, "web", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, 1+random.IntN(3)), metav1.PatchOptions{}, "scale")
		default:
			if list, err := pods.List(ctx, metav1.ListOptions{}); err == nil && len(list.Items) > 0 && len(list.Items) < 5 {
				if pod := list.Items[random.IntN(len(list.Items))].Name; roll == 98 {
					_ = pods.Delete(ctx, pod, metav1.DeleteOptions{})
				} else {
					_ = pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Audited, Name: pod}})
				}
			}
		}
	}
}

// audited returns, by a UID with its version or "deleted", or by a pod's name, the users who may have made that by the audit log.
// A request that began after the first had ended changed nothing.
func audited(t *testing.T) map[string][]string {
	text, err := os.ReadFile(node.AuditLog)
	testenv.Must(t, err)
	users, ended := map[string][]string{}, map[string]time.Time{}
	for line := range bytes.Lines(text) {
		entry := gjson.ParseBytes(line)
		if entry.Get("responseStatus.code").Int() >= 300 || strings.Contains(entry.Get("requestURI").Str, "dryRun") {
			continue
		}
		note := func(key string) {
			if first, ok := ended[key]; !ok || entry.Get("requestReceivedTimestamp").Time().Before(first) {
				users[key], ended[key] = append(users[key], entry.Get("user.username").Str), cmp.Or(first, entry.Get("stageTimestamp").Time())
			}
		}
		object, name, subresource := entry.Get("responseObject"), entry.Get("objectRef.name").Str, entry.Get("objectRef.subresource").Str
		uid := cmp.Or(object.Get("metadata.uid").Str, object.Get("details.uid").Str)
		switch deletes := entry.Get("verb").Str == "delete"; {
		case subresource == "binding" || subresource == "eviction":
			note(name + " " + subresource)
		case deletes:
			note(uid + " deleted")
			fallthrough
		default:
			note(uid + " " + object.Get("metadata.resourceVersion").Str)
		}
	}
	return users
}

// authors returns who may have made a change. A version that no answer has is from a binding, an eviction, or a pod's delete in two steps.
func authors(audit map[string][]string, m testenv.Message) []string {
	ref, get := m.Object.Ref, func(path string) gjson.Result { return gjson.GetBytes(m.Object.Object, path) }
	evicted := get(`status.conditions.#(reason=="EvictionByEvictionAPI")`).Exists()
	exact, evictors := audit[ref.UID+" "+ref.ResourceVersion], audit[ref.Name+" eviction"]
	switch {
	case m.Type == event.TypeDeleted && evicted:
		return append(evictors, audit[ref.UID+" deleted"]...)
	case m.Type == event.TypeDeleted:
		return audit[ref.UID+" deleted"]
	case ref.Kind != "Pod":
		return exact
	case evicted:
		return slices.Concat(exact, evictors, audit[ref.UID+" deleted"], []string{"system:node-components"})
	case get("metadata.deletionTimestamp").Exists() && exact == nil:
		return append(audit[ref.UID+" deleted"], "system:node-components")
	}
	return append(exact, audit[ref.Name+" binding"]...)
}

func TestUsersAgreeWithTheAuditLog(t *testing.T) {
	const ns = testenv.Audited
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Host: testenv.HostIP})
	node.CreateNamespace(t, ns, nil)
	// This webhook fails closed and has no server, so it denies what it is asked about, beside kubewake's review.
	node.Apply(t, "", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: denies}, webhooks: [{name: denies.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://`+testenv.FreeAddr(t)+`"}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+ns+`}},
  rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], matchConditions: [{name: marked, expression: "has(object.data) && 'denied' in object.data"}]}]}`)
	in := installChart(t, fmt.Sprintf(`
attribution: {enabled: true}
config:
  cluster: test
  nats: {url: %q}
  sources: [{resource: namespaces, fieldSelector: metadata.name=%[2]s}, {resource: cm, namespaces: [%[2]s], changes: true}, {resource: pods, namespaces: [%[2]s]},
    {resource: deploy, namespaces: [%[2]s], changes: true}, {resource: rs, namespaces: [%[2]s]}]
`, broker.URL(), ns))
	stream := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_test")
	// settle returns once a change has a user again, and then so many more of people's have been made.
	settle := func(more int) (from uint64) {
		from = stream.Wait(t, stream.Last(t), testenv.Is(event.TypeModified), func(m testenv.Message) bool { return m.Object.User != nil }).Seq
		stream.Until(t, "more changes", func(all testenv.Messages) bool { return len(all.After(from).Where(testenv.From("configmaps"))) > more })
		return from
	}
	(&shop{T: t, ns: ns}).deploy("web", 2)
	ctx, stop := context.WithCancel(t.Context())
	var people sync.WaitGroup
	defer people.Wait()
	defer stop()
	for i, name := range []string{"alice", "bob"} {
		people.Go(func() { person(ctx, name, rand.New(rand.NewPCG(1, uint64(i)))) })
	}

	// calm has the stretches of the stream that lie outside the failovers.
	var calm [][2]uint64
	kill := func(writer bool) func() {
		return func() {
			holder, pods := node.Kubectl(t, "-n", in.ns, "get", "leases", "-o", "jsonpath={.items[0].spec.holderIdentity}"), in.pods()
			in.kill(pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return strings.HasPrefix(holder, p.Name) == writer })])
		}
	}
	for _, failover := range []func(){kill(true), kill(false), func() { in.helm("upgrade", "--reuse-values", "--set=podAnnotations.upgraded=yes") }, stop} {
		calm = append(calm, [2]uint64{settle(150), stream.Last(t)})
		failover()
	}
	people.Wait()
	in.exec("verify", "--wait", "30s")

	audit, all := audited(t), stream.Messages(t)
	var changes, named, ofPeople, ofPeopleNamed int
	asked := map[string]uint64{} // when each object's deletion was
	for _, m := range all.Where(testenv.Is(event.TypeAdded, event.TypeModified, event.TypeDeleted)) {
		want, at := authors(audit, m), m.Seq
		if asked[m.Object.Ref.UID] == 0 && gjson.GetBytes(m.Object.Object, "metadata.deletionTimestamp").Exists() {
			asked[m.Object.Ref.UID] = m.Seq
		} else if m.Type == event.TypeDeleted {
			at = cmp.Or(asked[m.Object.Ref.UID], at)
		}
		if changes++; m.Object.User != nil {
			if named++; !slices.Contains(want, m.Object.User.Name) {
				t.Errorf("%s names %s, and the audit log %v", m, m.Object.User.Name, want)
			}
		}
		if len(want) > 0 && !strings.HasPrefix(want[0], "system:") && slices.ContainsFunc(calm, func(c [2]uint64) bool { return at > c[0] && m.Seq <= c[1] }) {
			if ofPeople++; m.Object.User != nil {
				ofPeopleNamed++
			} else {
				t.Logf("%s names nobody, and the audit log %v", m, want)
			}
		}
	}
	t.Logf("%d of %d changes have a user, and outside the failovers %d of people's %d", named, changes, ofPeopleNamed, ofPeople)
	if ofPeople < 500 || ofPeopleNamed*100 < ofPeople*99 {
		t.Error("that is too few")
	}

	for i := range 6 {
		_, _ = node.Client.CoreV1().ConfigMaps(ns).Patch(t.Context(), fmt.Sprint("cm-", i), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
	t.Log("\n" + in.exec("blame", "deploy", ns+"/web") + in.exec("status"))
	before := time.Now().Format(time.RFC3339Nano)
	testenv.Output(t, node.Command(t, "kubectl", "delete", "namespace", ns, "--token", node.UserToken("carol", "system:masters")))
	stream.Wait(t, 0, testenv.Named(ns), testenv.Is(event.TypeDeleted))
	told := in.exec("history", "-n", ns, "--since", before)
	if t.Log("\n" + told); strings.Count(told, "carol") != 1 || strings.Contains(told, "namespace-controller") {
		t.Error("the history does not name the person once, and no controller")
	}
}
