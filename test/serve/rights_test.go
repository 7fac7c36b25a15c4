package serve

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/testenv"
)

// asking starts `serve --auth cluster`, with an account that has only what `rbac --serve` prints, at an address of the API server.
func (r *rig) asking(addr string, flags ...string) *served {
	r.Helper()
	r.kube.Apply(r, "", exits(r.T, r.command("rbac", "--serve", "--service-account", r.ns+":serve").Process, 0).Stdout())
	kubeconfig := r.kube.KubeconfigFor(r, addr, r.kube.ServiceAccountToken(r, r.ns, "serve"))
	own := r.kube.ConfigFor(r.kube.Addr, r.kube.ServiceAccountToken(r, r.ns, "serve"))
	newAPI(r.T, own).await("/api/v1/namespaces/kube-system", "kind", `"Namespace"`)
	return r.serve(append([]string{"--auth", "cluster", "--kubeconfig", kubeconfig}, flags...)...)
}

func (a *api) as(token string) *api {
	config := rest.CopyConfig(a.config)
	config.BearerToken = token
	return newAPI(a.t, config)
}

// text returns an answer's code, and all of its headers and body.
func (a *api) text(path string, headers ...string) (int, string) {
	response := a.open(http.MethodGet, path, "", headers...)
	defer response.Body.Close()
	if strings.Contains(path, "watch=1") && response.StatusCode == http.StatusOK {
		return response.StatusCode, ""
	}
	body, err := io.ReadAll(response.Body)
	testenv.Must(a.t, err)
	return response.StatusCode, fmt.Sprint(response.Header, string(body))
}

// grant gives a user some rules in a namespace, or with none in all.
func (r *rig) grant(user, namespace, name string, rules ...rbacv1.PolicyRule) {
	rbac, meta := r.kube.Client.RbacV1(), metav1.ObjectMeta{Name: r.ns + "-" + name}
	subjects, role := []rbacv1.Subject{{Kind: "User", Name: user}}, rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}
	if strings.HasPrefix(user, "group-") {
		subjects[0].Kind = "Group"
	}
	_, err := rbac.ClusterRoles().Create(r.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	testenv.Must(r, err)
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(r.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(r.Context(), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	}
	testenv.Must(r, err)
}

var readConfigMaps = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}}

// reader returns the token of a user who may read the rig's ConfigMaps, once the API server knows that.
func (r *rig) reader() string {
	token := r.kube.UserToken("reader-" + r.ns)
	r.grant("reader-"+r.ns, r.ns, "reader", readConfigMaps)
	newAPI(r.T, r.kube.ConfigFor(r.kube.Addr, token)).await(r.path(""), "kind", `"ConfigMapList"`)
	return token
}

func TestRandomRightsAreTheAPIServers(t *testing.T) {
	r := newRig(t)
	namespaces, resources, names := []string{r.ns, kube.Namespace(t)}, []string{"configmaps", "secrets"}, []string{"one", "two"}
	r.start(fmt.Sprintf("sources: [{resource: configmaps, namespaces: [NS, %[1]s]}, {resource: secrets, namespaces: [NS, %[1]s]}]", namespaces[1]), 4)
	for _, namespace := range namespaces {
		for _, name := range names {
			made := kube.Apply(t, namespace, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}}", name))
			r.published(made[0].GetResourceVersion())
			r.published(made[1].GetResourceVersion())
		}
	}
	random := rand.New(rand.NewPCG(25, 0))
	some := func(of ...string) []string {
		random.Shuffle(len(of), func(i, j int) { of[i], of[j] = of[j], of[i] })
		return of[:1+random.IntN(2)]
	}
	var tokens []string
	for i := range 12 {
		user := fmt.Sprint(r.ns, "-", i)
		tokens = append(tokens, kube.UserToken(user, "group-"+user))
		for j := range random.IntN(4) {
			rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: some("configmaps", "secrets", "pods", "*"), Verbs: some("get", "list", "watch", "*", "update")}
			if random.IntN(3) == 0 {
				rule.ResourceNames = some("one", "two")[:1]
			}
			r.grant(some(user, "group-"+user)[0], some(r.ns, r.ns, namespaces[1], namespaces[1], "")[0], fmt.Sprint(i, "-", j), rule)
		}
	}
	tokens = append(tokens, r.reader())
	s, codes := r.asking(kube.Addr), map[int]int{}
	for _, token := range tokens {
		real, ours := newAPI(t, kube.ConfigFor(kube.Addr, token)), s.as(token)
		_, whole := ours.text("/ui/")
		for _, namespace := range namespaces {
			sees := false
			for _, resource := range resources {
				base, may := "/api/v1/namespaces/"+namespace+"/"+resource, map[string]bool{}
				for _, path := range []string{base, base + "/one", base + "?watch=1", base + "?fieldSelector=metadata.name=one", base + "?watch=1&fieldSelector=metadata.name=two", "/api/v1/" + resource} {
					want, _ := real.text(path)
					for _, prefix := range []string{"", "/at/now"} {
						if got, text := ours.text(prefix + path); got != want {
							t.Errorf("%s%s: %d, and the API server says %d: %s", prefix, path, got, want, text)
						}
					}
					may[strings.TrimPrefix(path, base)], codes[want] = want == http.StatusOK, codes[want]+1
				}
				review := fmt.Sprintf(`{"spec":{"resourceAttributes":{"verb":"list","resource":%q,"namespace":%q}}}`, resource, namespace)
				if got := ours.do(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review).body.Get("status.allowed").Bool(); got != may[""] {
					t.Errorf("can-i list %s: %t", base, got)
				}
				entry, filtered := fmt.Sprintf("%s</small> %s/one", resource, namespace), "/ui/?namespace="+namespace+"&kind="+resource
				if strings.Contains(whole, entry) != may[""] {
					t.Errorf("the right to list %s is %t, and the page is %s", base, may[""], whole)
				}
				for path, want := range map[string]bool{filtered: may[""], filtered + "&name=one": may["/one"] || may["?fieldSelector=metadata.name=one"]} {
					if code, text := ours.text(path); strings.Contains(text, entry) != want || (code == http.StatusForbidden) == want {
						t.Errorf("%s: %d, where the right is %t: %s", path, code, want, text)
					}
				}
				sees = sees || may[""]
			}
			// A user's own name starts with the first namespace's.
			if !sees && strings.Contains(strings.ReplaceAll(strings.ReplaceAll(whole, r.ns+"-", ""), "reader-"+r.ns, ""), namespace) {
				t.Errorf("the page names %s: %s", namespace, whole)
			}
		}
	}
	if min(codes[http.StatusOK], codes[http.StatusForbidden]) < 40 {
		t.Errorf("the API server's answers are too much alike: %v", codes)
	}
}

func TestOnlyAGoodTokenGetsIn(t *testing.T) {
	r := newRig(t)
	other := kube.Namespace(t)
	r.start(fmt.Sprintf("sources: [{resource: configmaps, namespaces: [NS, %[1]s], fieldSelector: 'metadata.name!=%[1]s'}]", other), 2)
	r.put("a", "1")
	link, token := testenv.StartTCPProxy(t, kube.Addr), r.reader()
	s := r.asking(link.Addr)
	for _, path := range []string{r.path(""), "/ui/", "/ui/?cluster=none"} {
		for _, wrong := range []string{"", "wrong"} {
			if code, text := s.as(wrong).text(path); code != http.StatusUnauthorized || strings.Contains(text, r.ns) {
				t.Errorf("%s with %q: %d %s", path, wrong, code, text)
			}
		}
	}
	reader := s.as(token)
	if a := reader.get(r.path("")).is(t, http.StatusOK); !strings.Contains(a.warnings, "left out") || strings.Contains(a.warnings, other) {
		t.Errorf("the warnings are %q", a.warnings)
	}
	reader.get(r.path(""), "Impersonate-User: admin").is(t, http.StatusForbidden)
	reader.do(http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}").is(t, http.StatusCreated, "reader-"+r.ns)
	if covered, not := reader.get("/api/v1/namespaces/"+other+"/configmaps"), reader.get("/api/v1/namespaces/none/configmaps"); strings.ReplaceAll(covered.is(t, http.StatusForbidden).body.Raw, other, "none") != not.body.Raw {
		t.Errorf("the refusals tell which namespace is recorded:\n%s%s", covered.body.Raw, not.body.Raw)
	}

	t.Log("a watch ends with its right")
	w := reader.watch(r.path("?watch=1"))
	w.expect("ADDED a")
	testenv.Must(t, kube.Client.RbacV1().RoleBindings(r.ns).Delete(t.Context(), r.ns+"-reader", metav1.DeleteOptions{}))
	w.expect("END")
	reader.get(r.path("?watch=1")).is(t, http.StatusForbidden)

	t.Log("while the cluster is down, only a shared token from a file gets in")
	withShared := r.asking(link.Addr, "--token-file", testenv.WriteFile(t, "token", "shared"))
	link.Refuse()
	s.as(kube.AdminToken).get(r.path("")).is(t, http.StatusServiceUnavailable)
	withShared.as(kube.AdminToken).get(r.path("")).is(t, http.StatusServiceUnavailable)
	withShared.as("shared").get(r.path("/a")).is(t, http.StatusOK)
	if log := s.process.Log(); strings.Contains(log, token) || strings.Contains(log, kube.AdminToken) || !strings.Contains(log, "cannot ask the cluster") {
		t.Errorf("the log is %s", log)
	}
}

func TestAnAudienceKeepsOutTheAPIServersTokens(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	s, usual := r.asking(kube.Addr, "--audience", "kubewake"), kube.ServiceAccountToken(t, r.ns, "team")
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"kubewake"}}}
	own, err := kube.Client.CoreV1().ServiceAccounts(r.ns).CreateToken(t.Context(), "team", request, metav1.CreateOptions{})
	testenv.Must(t, err)
	s.as(own.Status.Token).get("/api").is(t, http.StatusOK)
	s.as(usual).get("/api").is(t, http.StatusUnauthorized)
	s.as(kube.AdminToken).get("/api").is(t, http.StatusUnauthorized)
}

func TestAnotherClusterIsNotAsked(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	flags := []string{"serve", "--auth", "cluster", "--listen", testenv.FreeAddr(t), "--kubeconfig"}
	contains(t, exits(t, r.command(append(slices.Clone(flags), testenv.StartKube(t).Kubeconfig(t))...).Process, 1).Log(), "leads to another")
	contains(t, exits(t, r.command(append(flags, kube.KubeconfigFor(t, kube.Addr, kube.UserToken("nobody")))...).Process, 1).Log(), "rbac --serve")
}
