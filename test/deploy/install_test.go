package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// watching returns values for a release that publishes one namespace's ConfigMaps to a server.
func watching(broker *testenv.NATS, namespace string) string {
	return fmt.Sprintf("config: {cluster: prod, nats: {url: %q}, sources: [{resource: configmaps, namespaces: [%s]}]}", broker.URL(), namespace)
}

// publishes creates a ConfigMap and waits for its event.
func publishes(t *testing.T, stream *testenv.Stream, namespace, name string) {
	t.Helper()
	stream.Wait(t, 0, testenv.From("configmaps"), testenv.Is(event.TypeResyncEnd))
	kube.PutConfigMap(t, namespace, name, nil)
	stream.Wait(t, 0, testenv.Is(event.TypeAdded), testenv.Named(name))
}

// failsOver runs the Deployment's two pods, ends the writer, and expects each change once and no resync.
func failsOver(t *testing.T, stream *testenv.Stream, release, watched string, end func(writer *pod)) (survivor *pod) {
	t.Helper()
	if replicas := *deployment(t, release).Spec.Replicas; replicas != 2 {
		t.Fatalf("%d replicas, want 2", replicas)
	}
	writer := startPod(t, release)
	publishes(t, stream, watched, "before")
	standby := startPod(t, release)
	if !writer.leads() || standby.leads() {
		t.Fatalf("the first pod leads: %t, the second: %t; want only the first", writer.leads(), standby.leads())
	}
	end(writer)
	publishes(t, stream, watched, "during")
	publishes(t, stream, watched, "after")
	if !standby.leads() {
		t.Error("the standby does not say that it leads")
	}
	var got []string
	for _, m := range stream.Messages(t).Where(testenv.From("configmaps"), testenv.Sequenced) {
		got = append(got, strings.TrimSuffix(m.String(), " gap"))
	}
	if diff := cmp.Diff([]string{"begin initial full", "end initial full", "added before", "added during", "added after"}, got); diff != "" {
		t.Errorf("the feed (-want +got):\n%s", diff)
	}
	return standby
}

func stopsCleanly(t *testing.T) func(*pod) {
	return func(p *pod) {
		t.Helper()
		if status := p.Stop(t); status != 0 {
			t.Errorf("exit status %d after SIGTERM, want 0", status)
		}
	}
}

func TestEveryOptionInstallsAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "authorization {user: bridge, password: from-a-secret}"})
	release, watched := restrictedNamespace(t), kube.Namespace(t)
	kube.Apply(t, release, "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {pass: from-a-secret}}")
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), `
config: {nats: {user: bridge, stream: {maxBytes: 1Gi}}, log: {format: json}}
natsSecrets: {password: {name: login, key: pass}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
networkPolicy: {enabled: true, from: [{namespaceSelector: {matchLabels: {team: monitoring}}}]}
imagePullSecrets: [{name: registry}]
extraArgs: [--accept-cluster=some-id]
extraEnv: [{name: KUBEWAKE_HTTP_PPROF, value: "true"}]
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
`)
	stream := testenv.ReadStream(t, broker.Connect(t, nats.UserInfo("bridge", "from-a-secret")), "KUBEWAKE_prod")
	survivor := failsOver(t, stream, release, watched, func(writer *pod) { writer.Kill() })

	if status, _ := testenv.Get(survivor.HTTP + "/debug/pprof/"); status != http.StatusOK || !slices.Contains(survivor.container.Args, "--accept-cluster=some-id") {
		t.Errorf("extraEnv or extraArgs did not arrive: pprof answers %d, and the arguments are %q", status, survivor.container.Args)
	}
	if status := survivor.exec(t, "status"); !strings.Contains(status, "configmaps") {
		t.Errorf("the status command of the chart's notes does not show the feed:\n%s", status)
	}
	survivor.exec(t, "validate", "--live")
}

func TestClusterWideInstallFromTheDefaults(t *testing.T) {
	t.Parallel()
	broker, release := testenv.StartNATS(t), restrictedNamespace(t)
	install(t, kube.Kubeconfig(t), release, fmt.Sprintf("config: {cluster: prod, nats: {url: %q}}", broker.URL()))
	p := startPod(t, release)
	stream := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod")
	stream.Wait(t, 0, testenv.From("pods"), testenv.Named(p.object.Name))
	stream.Wait(t, 0, testenv.From("deployments_apps"), testenv.InState(event.StateWatching))
	if claim := stream.Wait(t, 0, testenv.Is(event.TypeHeartbeat)); !strings.Contains(string(claim.Data), kube.ClusterID(t)) {
		t.Errorf("the claim lacks the cluster's identity, which guards against a wrong cluster: %s", claim.Data)
	}
}

func TestATenantInstallsTheNamespacedMode(t *testing.T) {
	t.Parallel()
	broker, release, watched := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t)
	for _, namespace := range []string{release, watched} {
		kube.Apply(t, namespace, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: owner},
 roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: tenant}]}`)
	}
	tenant := kube.KubeconfigFor(t, kube.Addr, kube.UserToken("tenant"))
	install(t, tenant, release, watching(broker, watched), "rbac: {namespaced: true}")
	failsOver(t, testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod"), release, watched, stopsCleanly(t))
}

func TestUpgradeReloadsSourcesAndRollsForTheRest(t *testing.T) {
	t.Parallel()
	broker, release, watched := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t)
	stream := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod")
	install(t, kube.Kubeconfig(t), release, watching(broker, watched))
	old := startPod(t, release)
	publishes(t, stream, watched, "first")
	before := deployment(t, release).Spec.Template

	more := fmt.Sprintf("config: {maxFeeds: 10, sources: [{resource: configmaps, namespaces: [%s]}, {resource: sa, namespaces: [%s]}]}", watched, release)
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), more)
	if diff := cmp.Diff(before, deployment(t, release).Spec.Template); diff != "" {
		t.Fatalf("new sources would roll the pods:\n%s", diff)
	}
	old.syncVolumes(t)
	stream.Wait(t, 0, testenv.From("serviceaccounts"), testenv.Named("kubewake"))

	install(t, kube.Kubeconfig(t), release, watching(broker, watched), more, "config: {log: {level: debug}}")
	if cmp.Equal(before, deployment(t, release).Spec.Template) {
		t.Fatal("a new log level would not roll the pods")
	}
	old.syncVolumes(t)
	// With maxUnavailable 0, the old pod goes only after the new one is ready.
	startPod(t, release)
	stopsCleanly(t)(old)
	publishes(t, stream, watched, "second")
	if resyncs := stream.Messages(t).Where(testenv.From("configmaps"), testenv.Is(event.TypeResyncBegin)); len(resyncs) != 1 {
		t.Errorf("the untouched feed resynced: %v", resyncs.Strings())
	}
}

func TestEmbeddedServerFromOneValue(t *testing.T) {
	t.Parallel()
	release, volumes := restrictedNamespace(t), t.TempDir()
	password := func() string {
		secret, err := kube.Client.CoreV1().Secrets(release).Get(t.Context(), "kubewake-nats", metav1.GetOptions{})
		testenv.Must(t, err)
		return string(secret.Data["password"])
	}
	install(t, kube.Kubeconfig(t), release, "embedded: {enabled: true}")
	if spec := deployment(t, release).Spec; *spec.Replicas != 1 || spec.Strategy.Type != "Recreate" {
		t.Errorf("%d replicas with strategy %s could share the volume", *spec.Replicas, spec.Strategy.Type)
	}
	first, given := startPodIn(t, release, volumes), password()
	if conn, err := nats.Connect(first.NATS); !errors.Is(err, nats.ErrAuthorization) {
		conn.Close()
		t.Errorf("connecting with no password: %v, want a refusal", err)
	}
	subscribe := func(p *pod) *testenv.Stream {
		return testenv.ReadStream(t, testenv.Connect(t, p.NATS, nats.UserInfo("kubewake", given)), "KUBEWAKE_local")
	}
	listed := subscribe(first).Wait(t, 0, testenv.From("pods"), testenv.Is(event.TypeResyncEnd))
	stopsCleanly(t)(first)

	install(t, kube.Kubeconfig(t), release, "embedded: {enabled: true}")
	if password() != given {
		t.Error("an upgrade changed the password")
	}
	second := startPodIn(t, release, volumes)
	// Added and not a snapshot: the position was on the volume.
	subscribe(second).Wait(t, listed.Seq, testenv.Is(event.TypeAdded), testenv.Named(second.object.Name))
	second.exec(t, "status")
	events, err := testenv.JetStream(t, testenv.Connect(t, second.NATS, nats.UserInfo("kubewake", given))).Stream(t.Context(), "KUBEWAKE_local")
	testenv.Must(t, err)
	if limit := events.CachedInfo().Config.MaxBytes; limit <= 0 || limit > 4<<30 {
		t.Errorf("on a claim of 8Gi the stream's limit is %d", limit)
	}

	install(t, kube.Kubeconfig(t), release, external)
	if _, err := kube.Client.CoreV1().PersistentVolumeClaims(release).Get(t.Context(), "kubewake", metav1.GetOptions{}); err != nil {
		t.Errorf("moving to a NATS server of one's own lost the volume: %v", err)
	}
	if replicas := *deployment(t, release).Spec.Replicas; replicas != 2 {
		t.Errorf("%d replicas after leaving the embedded server, want 2", replicas)
	}
}

// Without this, the other tests' admitted pods would prove nothing.
func TestTheNamespacesRefuseAPodThatIsNotRestricted(t *testing.T) {
	t.Parallel()
	release := restrictedNamespace(t)
	install(t, kube.Kubeconfig(t), release, external, "securityContext: {capabilities: {add: [NET_ADMIN]}}")
	if _, err := admit(t, deployment(t, release)); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "restricted") {
		t.Errorf("creating the pod: %v, want a refusal by Pod Security", err)
	}
}

func TestReleasesOfOneNameKeepTheirRightsApart(t *testing.T) {
	t.Parallel()
	watched := kube.Namespace(t)
	values := fmt.Sprintf("config: {sources: [{resource: nodes}, {resource: pods, namespaces: [%s]}]}", watched)
	releases := []string{restrictedNamespace(t), restrictedNamespace(t)}
	for _, release := range releases {
		install(t, kube.Kubeconfig(t), release, external, values)
	}
	output(t, helm(t, kube.Kubeconfig(t), nil, "uninstall", "kubewake", "--namespace", releases[0]))
	bindings, err := kube.Client.RbacV1().RoleBindings(watched).List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	var bound []string
	for _, binding := range bindings.Items {
		bound = append(bound, binding.Subjects[0].Namespace)
	}
	if !slices.Equal(bound, releases[1:]) {
		t.Errorf("the accounts in %v have rights, want only the one in %s", bound, releases[1])
	}
}
