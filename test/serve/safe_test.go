package serve

import (
	"net/http"
	"os"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTLSAndATokenAlways(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	s, other := r.serve(), r.serve()
	info, err := os.Stat(s.kubeconfig)
	testenv.Must(t, err)
	testenv.Must(t, differs(os.FileMode(0o600), info.Mode()))
	for _, token := range []string{"", other.config.BearerToken, s.config.BearerToken[1:]} {
		config := rest.CopyConfig(s.config)
		config.BearerToken = token
		for _, path := range []string{r.path(""), "/api", "/version"} {
			newAPI(t, config).get(path).is(t, http.StatusUnauthorized)
		}
	}
	if status, body := testenv.Get(strings.Replace(s.config.Host, "https", "http", 1) + r.path("")); status != http.StatusBadRequest {
		t.Errorf("without TLS: %d %s", status, body)
	}
	testenv.Must(t, differs(0, s.process.Stop(t)))
	if strings.Contains(s.process.Log(), s.config.BearerToken) {
		t.Errorf("the log has the token:\n%s", s.process.Log())
	}

	files, mine := lasting(t), kube.Kubeconfig(t)
	for _, c := range []struct {
		says   string
		status int
		flags  []string
	}{
		{"needs --tls-cert, --tls-key and --token-file", 2, []string{"--listen", ":0"}},
		{"needs --tls-cert, --tls-key and --token-file", 2, append([]string{"--listen", "0.0.0.0:0"}, files[:4]...)},
		{"give both", 2, files[:2]},
		{"no host and port", 2, []string{"--listen", "7443"}},
		{"would lose what it has", 2, []string{"--write-kubeconfig", mine}},
		{"put -- before a command", 2, []string{"kubectl"}},
		{"--token-file", 1, []string{"--token-file", testenv.WriteFile(t, "token", "two\nlines"), "--", "true"}},
		{"choose another address", 1, []string{"--listen", strings.Split(other.config.Host, "/")[2]}},
		{"executable file not found", 1, []string{"--", "no-such-program"}},
	} {
		contains(t, exits(t, r.command(append([]string{"serve"}, c.flags...)...).Process, c.status).Stderr(), c.says)
	}
}

func TestOnlyReadsAreAllowed(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("a", "1")
	s := r.serve()
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		s.do(method, r.path("/a"), "{}").is(t, http.StatusMethodNotAllowed, `"kind":"Status"`, "read-only")
	}
	config := rest.CopyConfig(s.config)
	config.ContentType = runtime.ContentTypeProtobuf
	client := kubernetes.NewForConfigOrDie(config)
	object, err := client.CoreV1().ConfigMaps(r.ns).Get(t.Context(), "a", metav1.GetOptions{})
	testenv.Must(t, err)
	testenv.Must(t, differs("1", object.Data["v"]))
	for _, c := range []struct {
		verb, resource, namespace string
		allowed                   bool
	}{{"list", "configmaps", r.ns, true}, {"watch", "configmaps", "", true}, {"delete", "configmaps", r.ns, false}, {"list", "configmaps", "default", false}, {"list", "pods", r.ns, false}} {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: c.verb, Resource: c.resource, Namespace: c.namespace}},
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
		if review.Status.Allowed != c.allowed {
			t.Errorf("%+v: %+v", c, review.Status)
		}
	}
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	for _, name := range []string{"a", "b", "c"} {
		r.put(name, "1")
	}
	s := r.serve()
	s.get(r.path("?labelSelector="+strings.Repeat("a,", 2049)+"a")).is(t, http.StatusBadRequest, "more than 4096 bytes")
	s.get(r.path(""), "Padding: "+strings.Repeat("a", 64<<10)).is(t, http.StatusRequestHeaderFieldsTooLarge)
	s.do(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", strings.Repeat(" ", 65<<10)).is(t, http.StatusRequestEntityTooLarge)

	t.Log("pages are of one state, which another process does not have")
	first := s.get(r.path("?limit=1"))
	r.remove("b")
	s.await(r.path("/b"), "code", "404")
	more := r.path("?continue=" + first.body.Get("metadata.continue").Str)
	second := s.get(more)
	testenv.Must(t, differs([]string{first.version(), `["b","c"]`}, []string{second.version(), second.body.Get("items.#.metadata.name").Raw}))
	r.serve().get(more).is(t, http.StatusGone, "start it again")
}
