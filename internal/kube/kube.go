// Package kube says how to reach the API server, and which cluster it is.
package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

// The limit only stops a runaway loop. The API server's priority and fairness does the sharing.
const (
	requestsPerSecond = 500
	requestBurst      = 1000
)

// ErrNoCluster means that there is neither a kubeconfig nor a pod's ServiceAccount.
var ErrNoCluster = errors.New("no cluster is configured: set kubernetes.kubeconfig or KUBECONFIG, or run in a pod with a ServiceAccount token")

// RESTConfig loads the configured kubeconfig, else $KUBECONFIG, ~/.kube/config or the pod's
// ServiceAccount. It sets no time-out, which would cut watches: callers bring their own deadlines.
func RESTConfig(cfg config.Kubernetes) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cfg.Kubeconfig
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: cfg.Context}
	rc, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig (see kubernetes.kubeconfig and kubernetes.context): %w", err)
	}
	if rc.AuthConfigPersister != nil {
		rc.AuthConfigPersister = &tokenSaver{kubeconfig: rc.AuthConfigPersister}
	}
	rc.QPS, rc.Burst = requestsPerSecond, requestBurst
	rc.UserAgent = "kubewake/" + version.Version()
	rc.WarningHandlerWithContext = &warnings{}
	// client-go takes its HTTP/2 pings from the environment only. Its defaults notice a
	// dead connection after 45 s, and until then no Lease can be renewed or won.
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "5", "HTTP2_PING_TIMEOUT_SECONDS": "10"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, seconds); err != nil {
				return nil, err
			}
		}
	}
	return rc, nil
}

// Identity returns the UID of the kube-system namespace, or "" if it is absent or may not be read.
func Identity(ctx context.Context, rc *rest.Config) (string, error) {
	client, err := dynamic.NewForConfig(rc)
	if err != nil {
		return "", err
	}
	namespaces := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	namespace, err := namespaces.Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the cluster's identity: %w", err)
	}
	return string(namespace.GetUID()), nil
}

// OwnNamespace returns $POD_NAMESPACE, else the pod's namespace, else "default".
func OwnNamespace() string {
	if name := os.Getenv("POD_NAMESPACE"); name != "" {
		return name
	}
	content, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	if name := strings.TrimSpace(string(content)); name != "" {
		return name
	}
	return metav1.NamespaceDefault
}

// warnings logs each of the API server's warnings once. A deprecated resource brings one with every request.
type warnings struct{ seen sync.Map }

func (w *warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if _, repeated := w.seen.LoadOrStore(text, true); !repeated {
		slog.WarnContext(ctx, "the API server sent a warning", "warning", text)
	}
}
