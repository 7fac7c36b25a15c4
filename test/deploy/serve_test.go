package deploy

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kubewake/kubewake/internal/testenv"
)

// serving are the values that go with serveSecrets.
const serving = "serve: {enabled: true, tlsSecret: serve-tls, tokenSecret: {name: serve-token, key: token}}"

// serveSecrets makes the Secrets that serve needs, and returns a client's config, but for the host.
func serveSecrets(t *testing.T, namespace string) rest.Config {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	testenv.Must(t, err)
	token := rand.Text()
	for _, secret := range []corev1.Secret{
		{ObjectMeta: metav1.ObjectMeta{Name: "serve-tls"}, Type: corev1.SecretTypeTLS, Data: map[string][]byte{"tls.crt": certificate, "tls.key": key}},
		{ObjectMeta: metav1.ObjectMeta{Name: "serve-token"}, Data: map[string][]byte{"token": []byte(token + "\n")}},
	} {
		_, err := kube.Client.CoreV1().Secrets(namespace).Create(t.Context(), &secret, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	return rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, WarningHandler: rest.NoWarnings{}}
}

// serves waits until the server in config has a ConfigMap, and expects it to refuse another token.
func serves(t *testing.T, p *testenv.Process, config rest.Config, namespace, name string) {
	t.Helper()
	get := func() error {
		client, err := kubernetes.NewForConfig(&config)
		testenv.Must(t, err)
		_, err = client.CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
		return err
	}
	p.Eventually(t, "serve to have "+name, get)
	config.BearerToken = "another"
	if err := get(); !apierrors.IsUnauthorized(err) {
		t.Errorf("with another token: %v, want a refusal", err)
	}
}

func TestServeRunsAsTheDocumentedReader(t *testing.T) {
	t.Parallel()
	reader := regexp.MustCompile(`(?s)\{\n  user: reader.*?\n\}`).FindString(read(t, "docs/security.md"))
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{
		Config: "authorization {users: [{user: bridge, password: writes}, " + strings.Replace(reader, "$READER_PASSWORD", "reads", 1) + "]}",
	})
	release, watched := restrictedNamespace(t), kube.Namespace(t)
	kube.Apply(t, release, "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {bridge: writes, reader: reads}}")
	client := serveSecrets(t, release)
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), serving, `
networkPolicy: {enabled: true}
config: {nats: {user: bridge}}
natsSecrets: {password: {name: login, key: bridge}}
serve: {nats: {user: reader, inboxPrefix: _INBOX_reader}, natsSecrets: {password: {name: login, key: reader}}}`)

	startPod(t, release)
	publishes(t, testenv.ReadStream(t, broker.Connect(t, nats.UserInfo("bridge", "writes")), "KUBEWAKE_prod"), watched, "served")
	server := newPod(t, deploymentNamed(t, release, "kubewake-serve"), t.TempDir())
	if server.token(t) != "" {
		t.Error("serve's pod has the bridge's rights in the cluster")
	}
	server.start(t)
	client.Host = server.HTTP
	serves(t, server.Process, client, watched, "served")
	stopsCleanly(t)(server)
}

func TestServeAsksTheClusterWithAnAccountOfItsOwn(t *testing.T) {
	t.Parallel()
	broker, release, watched := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t)
	client := serveSecrets(t, release)
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), "serve: {enabled: true, tlsSecret: serve-tls, auth: cluster}\nnetworkPolicy: {enabled: true}",
		`rbac: {extraRules: [{apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}]}`)
	startPod(t, release)
	publishes(t, testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod"), watched, "served")
	server := newPod(t, deploymentNamed(t, release, "kubewake-serve"), t.TempDir())
	own := kubernetes.NewForConfigOrDie(kube.ConfigFor(kube.Addr, server.token(t)))
	if _, err := own.CoreV1().ConfigMaps(watched).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("serve's pod has the bridge's rights: %v", err)
	}
	server.start(t)
	client.Host, client.BearerToken = server.HTTP, kube.AdminToken
	serves(t, server.Process, client, watched, "served")
}

func TestServeIsOffByDefault(t *testing.T) {
	t.Parallel()
	if args := render(t, external).only(t, "Deployment").Get("spec.template.spec.containers.0.args.0").Str; args != "run" {
		t.Errorf("the one Deployment runs %s", args)
	}
}

func TestServesPodsAndTheBridgesAreSelectedApart(t *testing.T) {
	t.Parallel()
	// At this length both names are cut.
	long := "nameOverride: " + strings.Repeat("n", 63)
	for _, values := range [][]string{{external}, {external, long}, {"embedded: {enabled: true}"}} {
		objects := render(t, append(values, everyObject)...)
		for _, object := range objects.ofKind("Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy") {
			selector := object.Get("[spec.podSelector.matchLabels,spec.selector.matchLabels,spec.selector]|0").Map()
			name := object.Get("metadata.name").Str
			for _, d := range objects.ofKind("Deployment") {
				labels, selected := d.Get("spec.template.metadata.labels").Map(), true
				for key, value := range selector {
					selected = selected && labels[key].Str == value.Str
				}
				command := d.Get("spec.template.spec.containers.0.args.0").Str
				if want := strings.HasSuffix(name, "-serve") == (command == "serve"); selected != want || len(name) > 63 {
					t.Errorf("%s %s selects the pods of %s: %t", object.Get("kind"), name, command, selected)
				}
			}
		}
	}
}

func TestServeReachesTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	objects := render(t, "embedded: {enabled: true}", serving, "networkPolicy: {enabled: true, from: [{ipBlock: {cidr: 192.0.2.0/24}}]}")
	named := func(kind, name string) manifests {
		for _, object := range objects.ofKind(kind) {
			if object.Get("metadata.name").Str == name {
				return manifests{object}
			}
		}
		t.Fatalf("there is no %s %s", kind, name)
		return nil
	}
	service := named("Service", "kubewake-nats")[0]
	want := fmt.Sprintf(`{"cluster":"local","nats":{"passwordFile":"/etc/kubewake-nats/password","url":"nats://kubewake-nats.kubewake.svc:%s","user":"kubewake"}}`, service.Get("spec.ports.0.port"))
	if got := parseYAML(t, named("ConfigMap", "kubewake-serve").configFile(t)).Raw; got != want {
		t.Errorf("serve's config is %s, want %s", got, want)
	}
	pod := named("Deployment", "kubewake-serve")[0].Get("spec.template")
	if secret := pod.Get(`spec.volumes.#(name=="nats").projected.sources.0.secret.name`).Str; secret != objects.only(t, "Secret").Get("metadata.name").Str {
		t.Errorf("the password comes from Secret %q", secret)
	}
	if in := named("NetworkPolicy", "kubewake")[0].Get("spec.ingress.1"); in.Get("ports.#.port").Raw != "[4222]" || in.Get("from.0.podSelector.matchLabels").Raw != pod.Get("metadata.labels").Raw {
		t.Errorf("the bridge's policy does not let serve in: %s", in)
	}
	if out := named("NetworkPolicy", "kubewake-serve")[0].Get("spec.egress.0.ports.#.port").Raw; out != "[53,5353,53,5353,4222]" {
		t.Errorf("serve may reach the ports %s", out)
	}
}
