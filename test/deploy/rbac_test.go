package deploy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/testenv"
)

// builtIn returns a line of files/resources.yaml for each watchable resource, but for the CRDs of TestMain.
func builtIn(t *testing.T) map[string]string {
	t.Helper()
	lists, err := kube.Client.Discovery().ServerPreferredResources()
	testenv.Must(t, err)
	lines := map[string]string{}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		testenv.Must(t, err)
		for _, r := range list.APIResources {
			if !slices.Contains(r.Verbs, "watch") || strings.HasSuffix(version.Group, ".com") {
				continue
			}
			name := version.WithResource(r.Name).GroupResource().String()
			others := slices.Compact(append([]string{strings.ToLower(r.Kind), r.SingularName}, r.ShortNames...))
			lines[name] = fmt.Sprintf("%s: {clusterScoped: %t, names: [\"%s\"]}\n", name, !r.Namespaced, strings.Join(others, `", "`))
		}
	}
	return lines
}

func TestChartKnowsTheBuiltInResources(t *testing.T) {
	t.Parallel()
	lines := slices.Sorted(maps.Values(builtIn(t)))
	if *update {
		generated(t, chart+"/files/resources.yaml",
			"# The API server's own resources and their other names. Written by `go test ./test/deploy -update`.\n"+strings.Join(lines, ""))
	}
	// Not equal: an older API server has fewer.
	table := parseYAML(t, read(t, chart+"/files/resources.yaml")).Map()
	for name, line := range builtIn(t) {
		if diff := cmp.Diff(parseYAML(t, line).Map()[name].Value(), table[name].Value()); diff != "" {
			t.Errorf("%s in files/resources.yaml is out of date: run this test with -update\n%s", name, diff)
		}
	}
}

// rbacCommand returns what `kubewake rbac` prints for the ServiceAccount kubewake.
func rbacCommand(t *testing.T, configFile, namespace string) string {
	t.Helper()
	command, status := testenv.RunBridge(t, testenv.BridgeOptions{
		Config: configFile, Kubeconfig: kube.Kubeconfig(t), Args: []string{"rbac", "--service-account", namespace + ":kubewake"},
	})
	if status != 0 {
		t.Fatalf("kubewake rbac exited with %d", status)
	}
	return command.Stdout()
}

// grants returns each single right that the bindings give, whatever the roles are called and however they group rules.
func grants(t *testing.T, objects manifests) []string {
	t.Helper()
	roles := map[string][]rbacv1.PolicyRule{}
	for _, object := range objects.ofKind("Role", "ClusterRole") {
		role := decode[rbacv1.Role](t, object)
		roles[role.Kind+"/"+role.Namespace+"/"+role.Name] = role.Rules
	}
	var all []string
	for _, object := range objects.ofKind("RoleBinding", "ClusterRoleBinding") {
		binding := decode[rbacv1.RoleBinding](t, object)
		for _, rule := range roles[binding.RoleRef.Kind+"/"+binding.Namespace+"/"+binding.RoleRef.Name] {
			for _, verb := range rule.Verbs {
				for _, group := range rule.APIGroups {
					for _, resource := range rule.Resources {
						all = append(all, fmt.Sprintf("in %q, %v may %s %s.%s %v", binding.Namespace, binding.Subjects, verb, resource, group, rule.ResourceNames))
					}
				}
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestChartGrantsWhatTheRBACCommandPrints(t *testing.T) {
	t.Parallel()
	everything := "config:\n  sources:\n"
	for name := range builtIn(t) {
		everything += "    - resource: " + name + "\n"
	}
	for name, values := range map[string][]string{
		"defaults":                {external},
		"embedded":                {"embedded: {enabled: true}"},
		"every built-in resource": {external, everything},
		"long stream name":        {external, "config: {nats: {stream: {name: _Events__of-a-Very-Long-Name-That-Does-Not-Fit-In-A-Lease-Name}}}"},
		"spellings": {external, `config: {sources: [po, {resource: Deployment}, {resource: sts.apps}, {resource: events},
			{resource: jobs.v1.batch}, {resource: apps/v1/daemonsets}, {resource: v1/services}, {resource: "no"}, {resource: cm.core},
			{resource: ingress.networking.k8s.io}, {resource: storageclasses.storage}, {resource: example.com/v1/gadgets}]}`},
		"namespaced": {external, `{rbac: {namespaced: true}, config: {sources: [{resource: pods, namespaces: [shop, kubewake, "123"]},
			{resource: widgets.parts.example.com, namespaces: shop}, {resource: secrets, namespaces: [billing]}]}}`},
		"mixed": {external, `config: {sources: [{resource: nodes}, {resource: pods, namespaces: [shop]}, {resource: secrets, excludeNamespaces: [kube-system]},
			{name: web, resource: secrets, namespaces: [shop], labelSelector: tier=web}]}`},
		"namespaceSelector":         {external, "config: {sources: [{resource: pods, namespaceSelector: {}}]}"},
		"everything":                {external, `{rbac: {allowReadAll: true}, config: {sources: ["*"]}}`},
		"everything in a namespace": {external, `{rbac: {allowReadAll: true, namespaced: true}, config: {sources: [{resource: "*", namespaces: [shop]}]}}`},
		"wildcards":                 {external, `config: {sources: [{resource: "*.parts.example.com"}, {resource: "*.batch", namespaces: [shop]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			objects := parseManifests(t, output(t, helm(t, kube.Kubeconfig(t), values,
				"template", "kubewake", chart, "--namespace=kubewake", "--dry-run=server", "--take-ownership")))
			want := grants(t, parseManifests(t, rbacCommand(t, objects.configFile(t), "kubewake")))
			if diff := cmp.Diff(want, grants(t, objects)); diff != "" || len(want) == 0 {
				t.Errorf("(-command +chart):\n%s", diff)
			}
			if clusterWide := objects.ofKind("ClusterRole", "ClusterRoleBinding"); name == "namespaced" && len(clusterWide) > 0 {
				t.Errorf("the namespaced mode has %v", clusterWide)
			}
		})
	}
}

func TestRightsOfOnesOwnAllowAnySource(t *testing.T) {
	t.Parallel()
	objects := render(t, external, `{rbac: {create: false}, serviceAccount: {create: false, name: mine}, config: {sources: [{resource: "*"}]}}`)
	if extra := objects.ofKind("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "ServiceAccount"); len(extra) > 0 {
		t.Errorf("rendered without need: %v", extra)
	}
	if account := objects.only(t, "Deployment").Get("spec.template.spec.serviceAccountName").Str; account != "mine" {
		t.Errorf("the pods run as %q", account)
	}
}
