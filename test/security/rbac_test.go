package security

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// printedRoles returns what `kubewake rbac` prints for the ServiceAccount bridge. An empty kubeconfig means no cluster.
func printedRoles(t *testing.T, config, namespace, kubeconfig string) string {
	t.Helper()
	command, status := testenv.RunBridge(t, testenv.BridgeOptions{
		Config: config, Kubeconfig: kubeconfig, NATS: "nats://" + testenv.FreeAddr(t),
		Args: []string{"rbac", "--service-account", namespace + ":bridge"},
	})
	if status != 0 {
		t.Fatalf("rbac exited with %d:\n%s", status, command.Log())
	}
	return command.Stdout()
}

// grant applies roles, and returns the kubeconfig of the ServiceAccount that they are for.
func grant(t *testing.T, roles, namespace string) string {
	t.Helper()
	kube.Apply(t, namespace, roles)
	return kube.KubeconfigFor(t, kube.Addr, kube.ServiceAccountToken(t, namespace, "bridge"))
}

// waitLive repeats validate --live until RBAC has caught up and it has this many failures. It returns the output.
func waitLive(t *testing.T, options testenv.BridgeOptions, failures int) (out string) {
	t.Helper()
	options.Args = []string{"validate", "--live"}
	testenv.Eventually(t, fmt.Sprintf("validate --live to find %d missing rights", failures), func() error {
		live, status := testenv.RunBridge(t, options)
		if out = live.Log(); strings.Count(out, "FAIL  RBAC") != failures || status != min(failures, 1) {
			return fmt.Errorf("status %d:\n%s", status, out)
		}
		return nil
	})
	return out
}

func elected(namespace string) string {
	return "leaderElection: {enabled: true, namespace: " + namespace + "}\n"
}

func TestEverythingWorksWithThePrintedRules(t *testing.T) {
	t.Parallel()
	ns, broker := kube.Namespace(t), testenv.StartNATS(t)
	kube.CreateCRD(t, "granted.example.com", "Widget", true)
	config := "cluster: prod\n" + elected(ns) + fmt.Sprintf(`sources:
  - {resource: cm, namespaces: [%[1]s], labelSelector: keep}
  - {resource: secrets, namespaceSelector: {kubernetes.io/metadata.name: %[1]s}, metadataOnly: true}
  - {resource: Widget}
  - {resource: "*.late.example.com"}
`, ns)
	options := testenv.BridgeOptions{NATS: broker.URL(), Config: config}
	options.Kubeconfig = grant(t, printedRoles(t, config, ns, kube.Kubeconfig(t)), ns)
	kube.CreateCRD(t, "late.example.com", "Gadget", true)
	mustLack(t, waitLive(t, options, 0), "warn")

	writer := testenv.StartBridge(t, options)
	stream := testenv.ReadStream(t, broker.Connect(t), streamName)
	if id := stream.Wait(t, 0, testenv.Is(event.TypeHeartbeat)).Heartbeat.ClusterID; id != kube.ClusterID(t) {
		t.Errorf("the heartbeat has the identity %q", id)
	}
	standby := testenv.StartBridge(t, options)
	kube.PutConfigMap(t, ns, "leaver", nil, "keep=yes")
	kube.Apply(t, ns, `{apiVersion: v1, kind: Secret, metadata: {name: secret}}
---
{apiVersion: granted.example.com/v1, kind: Widget, metadata: {name: widget}}
---
{apiVersion: late.example.com/v1, kind: Gadget, metadata: {name: gadget}}`)
	for _, name := range []string{"leaver", "secret", "widget", "gadget"} {
		stream.Wait(t, 0, testenv.Named(name))
	}

	standby.WaitReady(t)
	waitMetrics(t, standby, "kubewake_leader 0")
	writer.Stop(t)
	kube.PutConfigMap(t, ns, "leaver", nil)
	stream.Wait(t, 0, testenv.Named("leaver"), testenv.Is(event.TypeReleased))
	waitMetrics(t, standby, "kubewake_leader 1", "kubewake_claims_total 1")
	run(t, standby, 0, "resync")
	run(t, standby, 0, "verify")
	mustLack(t, strings.ToLower(writer.Log()+standby.Log()), "forbidden", "may not")
}

func TestRolesAloneWillDoAndNeedNoClusterToPrint(t *testing.T) {
	t.Parallel()
	ns, broker := kube.Namespace(t), testenv.StartNATS(t)
	config := configMapsIn(ns) + elected(ns)
	roles := printedRoles(t, config, ns, "")
	mustLack(t, roles, "ClusterRole")
	options := testenv.BridgeOptions{NATS: broker.URL(), Config: config, Kubeconfig: grant(t, roles, ns)}
	mustHave(t, waitLive(t, options, 0), "warn  RBAC: may not get namespaces kube-system")
	b := testenv.StartBridge(t, options)
	stream := testenv.ReadStream(t, broker.Connect(t), streamName)
	flows(t, stream, ns, "a")

	// The docs offer this way to get the identity.
	kube.Apply(t, metav1.NamespaceSystem, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s},
 rules: [{apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: bridge}]}`, ns))
	testenv.Eventually(t, "the warning to go", func() error {
		if out := waitLive(t, options, 0); strings.Contains(out, "warn") {
			return fmt.Errorf("%s", out)
		}
		return nil
	})
	b.Stop(t)
	b.Again(t)
	id := kube.ClusterID(t)
	stream.Wait(t, 0, func(m testenv.Message) bool { return m.Heartbeat.ClusterID == id })
}

// editRights passes each single right in roles to keep, as "verb resource", and returns the roles with those that it kept.
func editRights(t *testing.T, roles string, keep func(right string) bool) string {
	t.Helper()
	documents := strings.Split(roles, "---\n")
	for i, document := range documents {
		var role rbacv1.Role
		testenv.Must(t, yaml.Unmarshal([]byte(document), &role))
		if !strings.HasSuffix(role.Kind, "Role") {
			continue
		}
		var kept []rbacv1.PolicyRule
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if keep(verb + " " + resource) {
						kept = append(kept, rbacv1.PolicyRule{APIGroups: rule.APIGroups, ResourceNames: rule.ResourceNames, Resources: []string{resource}, Verbs: []string{verb}})
					}
				}
			}
		}
		role.Rules = kept
		edited, err := yaml.Marshal(role)
		testenv.Must(t, err)
		documents[i] = string(edited)
	}
	return strings.Join(documents, "---\n")
}

func TestEachMissingRightIsNamed(t *testing.T) {
	t.Parallel()
	configFor := func(ns string) string {
		return "cluster: prod\n" + elected(ns) + "sources: [{resource: cm, namespaces: [" + ns + "]}, " +
			"{resource: services, namespaceSelector: {kubernetes.io/metadata.name: " + ns + "}}]"
	}
	var rights []string
	editRights(t, printedRoles(t, configFor("any"), "any", ""), func(right string) bool {
		rights = append(rights, right)
		return true
	})
	slices.Sort(rights)
	const identity = "get namespaces"
	if want := []string{"create leases", "get leases", identity, "list configmaps", "list namespaces", "list services",
		"update leases", "watch configmaps", "watch namespaces", "watch services"}; !slices.Equal(rights, want) {
		t.Fatalf("the rights are %q, want %q", rights, want)
	}
	for _, missing := range slices.DeleteFunc(rights, func(right string) bool { return right == identity }) {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			ns := kube.Namespace(t)
			roles := editRights(t, printedRoles(t, configFor(ns), ns, ""), func(right string) bool { return right != missing })
			options := testenv.BridgeOptions{NATS: testenv.StartNATS(t).URL(), Config: configFor(ns), Kubeconfig: grant(t, roles, ns)}
			mustHave(t, waitLive(t, options, 1), "FAIL  RBAC: may not "+missing)

			b := testenv.StartBridge(t, options)
			verb, resource, _ := strings.Cut(missing, " ")
			names := regexp.MustCompile(verb + ` (resource \\")?` + resource)
			b.Eventually(t, "the log to name the right", func() error {
				if !slices.ContainsFunc(complaints(b.Process), names.MatchString) {
					return fmt.Errorf("it has %q", complaints(b.Process))
				}
				return nil
			})
		})
	}
}

func TestValidateLiveNamesEveryProblemAtOnce(t *testing.T) {
	t.Parallel()
	live, status := testenv.RunBridge(t, testenv.BridgeOptions{
		Kubeconfig: kube.Kubeconfig(t), NATS: "nats://" + testenv.FreeAddr(t), Args: []string{"validate", "--live"},
		Config: "cluster: prod\nsources: [{resource: podz}, {resource: things.absent.example.com}, {resource: cm, fieldSelector: spec.colour=red}]",
	})
	if status != 1 {
		t.Errorf("status %d", status)
	}
	mustHave(t, live.Log(), "FAIL  resource podz", "did you mean pods", "FAIL  resource things.absent.example.com",
		"FAIL  resource cm: fieldSelector", "FAIL  NATS: cannot connect", "4 of the live checks failed")
}
