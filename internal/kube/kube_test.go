package kube

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestRESTConfig(t *testing.T) {
	kubeconfig := func(port int) string {
		return testenv.WriteFile(t, "kubeconfig", fmt.Sprintf(`
clusters: [{name: a, cluster: {server: "https://127.0.0.1:%d"}}, {name: b, cluster: {server: "https://127.0.0.1:9"}}]
contexts: [{name: a, context: {cluster: a}}, {name: b, context: {cluster: b}}]
current-context: a`, port))
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", kubeconfig(1))
	for want, cfg := range map[string]config.Kubernetes{"1": {}, "2": {Kubeconfig: kubeconfig(2)}, "9": {Context: "b"}} {
		rc, err := RESTConfig(cfg)
		testenv.Must(t, err)
		if rc.Host != "https://127.0.0.1:"+want || rc.Timeout != 0 || rc.QPS <= 5 {
			t.Errorf("%+v: host %s, time-out %v, %v requests a second", cfg, rc.Host, rc.Timeout, rc.QPS)
		}
	}
	for _, cfg := range []config.Kubernetes{{Context: "absent"}, {Kubeconfig: t.TempDir() + "/absent"}} {
		if _, err := RESTConfig(cfg); !strings.Contains(fmt.Sprint(err), "absent") {
			t.Errorf("%+v: %v", cfg, err)
		}
	}
	t.Setenv("KUBECONFIG", testenv.WriteFile(t, "empty", ""))
	if _, err := RESTConfig(config.Kubernetes{}); !errors.Is(err, ErrNoCluster) {
		t.Errorf("with no cluster: %v", err)
	}
}

func TestIdentity(t *testing.T) {
	k := testenv.StartKube(t)
	for token, want := range map[string]string{k.AdminToken: k.ClusterID(t), k.UserToken("nobody"): ""} {
		if got, err := Identity(t.Context(), k.ConfigFor(k.Addr, token)); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	// Taking this for "no identity" would let another cluster in.
	if _, err := Identity(t.Context(), k.ConfigFor(k.Addr, "unknown")); err == nil {
		t.Error("a refused token gave no error")
	}
}
