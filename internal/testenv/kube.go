package testenv

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Kube is a kube-apiserver with RBAC and its own etcd. Unless it is part of a [Node], no controller
// runs, so pods stay pending and nothing is garbage-collected.
type Kube struct {
	server
	Etcd *Etcd
	// Addr is the API server's host and port.
	Addr string
	// CA is the PEM that verifies the API server, and any [APIProxy] in front of it.
	CA []byte
	// AdminToken may do everything.
	AdminToken string
	// Client and Dynamic use AdminToken and have no rate limit.
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	key []byte
	// accountKey is the path of the key that signs ServiceAccount tokens.
	accountKey string
	flags      []string
	users      *users
}

// StartKube starts etcd and an API server with the extra flags, such as --watch-cache=false.
func StartKube(t TB, flags ...string) *Kube {
	t.Helper()
	return startKube(t, nil, append([]string{
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--disable-admission-plugins=ServiceAccount", // no controller makes the default accounts
	}, flags...))
}

// startKube starts an API server whose certificate names these addresses beside loopback.
func startKube(t TB, addresses []net.IP, flags []string) *Kube {
	t.Helper()
	k := &Kube{Etcd: startEtcd(t), Addr: FreeAddr(t), AdminToken: rand.Text(), users: &users{}}
	var err error
	k.CA, k.key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", addresses, []string{"localhost"})
	Must(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	Must(t, err)
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		Must(t, os.WriteFile(path, content, 0o600))
		return path
	}
	k.accountKey = file("sa.key", signingKey)
	k.flags = append([]string{
		"--etcd-servers=" + k.Etcd.Endpoint, "--secure-port=" + portOf(k.Addr),
		"--cert-dir=" + dir, "--tls-cert-file=" + file("tls.crt", k.CA), "--tls-private-key-file=" + file("tls.key", k.key),
		"--authorization-mode=RBAC",
		"--token-auth-file=" + file("tokens.csv", []byte(k.AdminToken+",admin,admin,system:masters\n"+k.systemToken()+",system:node-components,system,system:masters\n")),
		"--authentication-token-webhook-config-file=" + k.users.serve(t),
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0",
		"--service-account-issuer=https://" + k.Addr,
		"--service-account-key-file=" + k.accountKey, "--service-account-signing-key-file=" + k.accountKey,
		"--service-cluster-ip-range=10.0.0.0/16",
		"--etcd-compaction-interval=0", "--etcd-db-metric-poll-interval=0",
		"--enable-priority-and-fairness=false", "--profiling=false",
	}, flags...)
	k.begin(t)
	return k
}

// systemToken may do everything too, under a name that is not a person's.
func (k *Kube) systemToken() string { return k.AdminToken + "-system" }

// StartReplica starts a second API server of the same cluster, with further flags.
func (k *Kube) StartReplica(t TB, flags ...string) *Kube {
	t.Helper()
	replica := &Kube{Etcd: k.Etcd, Addr: FreeAddr(t), CA: k.CA, AdminToken: k.AdminToken, key: k.key, users: k.users}
	replica.flags = slices.Concat(k.flags, flags, []string{"--secure-port=" + portOf(replica.Addr)})
	replica.begin(t)
	return replica
}

func (k *Kube) begin(t TB) {
	t.Helper()
	var err error
	k.Client, err = kubernetes.NewForConfig(k.Config())
	Must(t, err)
	k.Dynamic, err = dynamic.NewForConfig(k.Config())
	Must(t, err)
	k.ownedBy(t)
	k.Start(t)
}

// Config returns a new admin config with no rate limit.
func (k *Kube) Config() *rest.Config { return k.ConfigFor(k.Addr, k.AdminToken) }

// ConfigFor returns a config for a token at an address: k.Addr or a proxy's.
func (k *Kube) ConfigFor(addr, token string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + addr,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: k.CA},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// Start starts the API server again after Kill, with flags added for this run only, and waits until it is ready.
func (k *Kube) Start(t TB, flags ...string) {
	t.Helper()
	p := k.launch(t, Tool(t, "kube-apiserver"), slices.Concat(k.flags, flags)...)
	// Twice the patience: on a busy machine this is the slowest thing that a test waits for.
	Within(t, 2*Patience, "kube-apiserver to be ready", func() error {
		if !p.Running() {
			t.Fatalf("kube-apiserver ended with %s:\n%s", p.State(), lastLines(p.Log(), 20))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if err := k.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		for _, name := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
			if _, err := k.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Restart kills the API server and starts it again on the same port. That empties its
// watch cache, so a watch from before the latest write gets 410 Gone.
func (k *Kube) Restart(t TB) {
	t.Helper()
	k.Kill()
	k.Start(t)
}

// ClusterID returns the UID of kube-system.
func (k *Kube) ClusterID(t TB) string {
	t.Helper()
	system, err := k.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	Must(t, err)
	return string(system.UID)
}
