package serve

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTheAPIServerRefusesCutObjectsFromServe(t *testing.T) {
	path := testenv.Client(t, "kubectl")
	r := newRig(t)
	secret := func(name string) string {
		return kube.Apply(t, r.ns, "{apiVersion: v1, kind: Secret, metadata: {name: "+name+"}, stringData: {password: hunter2}}")[0].GetResourceVersion()
	}
	secret("login")
	const sources = "sources: [{resource: secrets, namespaces: [NS]}, {resource: configmaps, namespaces: [NS]"
	r.start(sources+", drop: [data]}]", 2)
	r.put("flags", "1")
	s, cluster, secrets := r.serve(), newAPI(t, kube.Config()), r.expand("/api/v1/namespaces/NS/secrets")
	then, listed := now(), s.get(secrets)
	for _, object := range []string{
		listed.body.Get("items.0").Raw,
		s.get(secrets + "/login").body.Raw,
		s.get("/at/" + then + secrets + "/login").body.Raw,
		s.get(secrets+"?includeObject=Object", asTable).body.Get("rows.0.object").Raw,
		s.watch(secrets + "?watch=1").next().Get("object").Raw,
	} {
		cluster.do(http.MethodPut, secrets+"/login", object, "Content-Type: application/json").is(t, http.StatusUnprocessableEntity, "kubewake cut this object (by redaction)")
	}
	typed, err := s.client.CoreV1().Secrets(r.ns).Get(t.Context(), "login", metav1.GetOptions{})
	testenv.Must(t, err)
	if _, err := kube.Client.CoreV1().Secrets(r.ns).Update(t.Context(), typed, metav1.UpdateOptions{}); err == nil {
		t.Error("a typed client wrote the cut Secret back")
	}

	kubectl := func(kubeconfig, input string, args ...string) *testenv.Process {
		cmd := exec.Command(path, append([]string{"-n", r.ns}, args...)...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig}, strings.NewReader(input)
		return testenv.StartProcess(t, cmd)
	}
	contains(t, exits(t, kubectl(s.kubeconfig, "", "get", "secrets"), 0).Stdout(), "login")
	shown := exits(t, kubectl(s.kubeconfig, "", "get", "secrets", "-o", "yaml"), 0).Stdout()
	contains(t, exits(t, kubectl(r.kubeconfig, shown, "apply", "-f", "-"), 1).Stderr(), "kubewake cut this object")
	cluster.get(secrets+"/login").is(t, http.StatusOK, "aHVudGVyMg==")

	t.Log("a watch that resumes on a new server has it too")
	r.published(secret("later"))
	contains(t, r.serve().watch(secrets+"?watch=1&resourceVersion="+listed.version()).next().Raw, `"later"`, "kubewake cut this object")

	t.Log("each object goes by the config that it was published under")
	s.get(r.path("/flags")).is(t, http.StatusOK, "(by drop)")
	r.bridge.WriteConfig(t, r.expand("cluster: test\n"+sources+"}]"))
	s.await(r.path("/flags"), "[data.v,metadata.annotations]", `["1"]`)
	s.get("/at/"+then+r.path("/flags")).is(t, http.StatusOK, "(by drop)")
}
