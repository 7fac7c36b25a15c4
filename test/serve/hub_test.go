package serve

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestOnAHubEachClusterJudgesItsOwn(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("here", "1")
	far := testenv.StartKube(t)
	farNS := far.Namespace(t)
	testenv.StartBridge(t, testenv.BridgeOptions{Config: "cluster: far\n" + strings.ReplaceAll(configMaps, "NS", farNS), Kubeconfig: far.Kubeconfig(t), NATS: r.broker.URL()})
	testenv.ReadStream(t, r.broker.Connect(t), "KUBEWAKE_far").Wait(t, 0, testenv.InState(event.StateWatching))
	far.PutConfigMap(t, farNS, "there", nil)
	for _, cluster := range []string{"test", "far"} {
		exits(t, r.command("fleet", "add", cluster).Process, 0)
	}
	testenv.Eventually(t, "the hub has both", func() error {
		if p := r.command("get", "cm", "--all-clusters"); p.Wait(t) != 0 || !strings.Contains(p.Stdout(), " here ") || !strings.Contains(p.Stdout(), " there ") {
			return errors.New(p.Stdout() + p.Log())
		}
		return nil
	})

	flags := []string{"--all-clusters", "--auth", "cluster", "--kubeconfig"}
	contains(t, exits(t, r.command(append(append([]string{"serve", "--listen", testenv.FreeAddr(t)}, flags...), r.kubeconfig)...).Process, 1).Log(), `a context named "far"`)

	both, err := clientcmd.LoadFromFile(r.kubeconfig)
	testenv.Must(t, err)
	other, err := clientcmd.LoadFromFile(far.Kubeconfig(t))
	testenv.Must(t, err)
	both.Clusters["far"], both.AuthInfos["far"], both.Contexts["far"] = other.Clusters["test"], other.AuthInfos["test"], &clientcmdapi.Context{Cluster: "far", AuthInfo: "far"}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, clientcmd.WriteToFile(*both, path))
	s := r.serve(append(flags, path)...)
	s.config.Host, _, _ = strings.Cut(s.config.Host, "/clusters/")

	// A ServiceAccount's token is good only where its account is.
	far.Apply(t, farNS, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team}, subjects: [{kind: ServiceAccount, name: team}], roleRef: {kind: ClusterRole, name: cluster-admin}}`)
	farToken, farPath := far.ServiceAccountToken(t, farNS, "team"), "/api/v1/namespaces/"+farNS+"/configmaps"
	newAPI(t, far.ConfigFor(far.Addr, farToken)).await(farPath, "kind", `"ConfigMapList"`)
	ofFar, ofTest := s.as(farToken), s.as(r.reader())
	ofFar.get("/clusters/far"+farPath+"/there").is(t, http.StatusOK)
	ofTest.get("/clusters/test"+r.path("/here")).is(t, http.StatusOK)
	ofFar.get("/clusters/test"+r.path("/here")).is(t, http.StatusUnauthorized)
	if code, text := ofTest.text("/clusters/far" + farPath); code != http.StatusUnauthorized && code != http.StatusForbidden {
		t.Errorf("another cluster's user gets %d: %s", code, text)
	}
	for page, shows := range map[string]bool{"/ui/?cluster=far": true, "/ui/?cluster=test": false} {
		if code, text := ofFar.text(page); strings.Contains(text, farNS+"/there") != shows || strings.Contains(text, r.ns+"/here") || (code == http.StatusOK) != shows {
			t.Errorf("%s: %d %s", page, code, text)
		}
	}
}
