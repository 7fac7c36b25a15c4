package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/testenv"
)

// everyObject turns on all that the chart can make.
const everyObject = `
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
networkPolicy: {enabled: true}
serve: {enabled: true, tlsSecret: tls, tokenSecret: {name: token, key: token}}`

func TestCommonLabelsReachEveryObjectAndNoSelector(t *testing.T) {
	t.Parallel()
	for _, nats := range []string{external, "embedded: {enabled: true}"} {
		plain := render(t, nats, everyObject)
		for i, object := range render(t, nats, everyObject, `commonLabels: {cost-centre: "0123", app.kubernetes.io/name: other}`) {
			for _, path := range []string{"metadata.labels", "spec.template.metadata.labels"} {
				want, labelled := plain[i].Get(path).Value().(map[string]any)
				if !labelled && path != "metadata.labels" {
					continue
				}
				want["cost-centre"] = "0123"
				if diff := cmp.Diff(want, object.Get(path).Value()); diff != "" {
					t.Errorf("%s of %s %s (-want +got):\n%s", path, object.Get("kind"), object.Get("metadata.name"), diff)
				}
			}
			// A Deployment's selector cannot change, so a new label there would stop an upgrade.
			if selectors := "[spec.selector,spec.podSelector]"; object.Get(selectors).Raw != plain[i].Get(selectors).Raw {
				t.Errorf("%s selects %s", object.Get("kind"), object.Get(selectors))
			}
		}
	}
}

func TestServiceAccountAnnotations(t *testing.T) {
	t.Parallel()
	account := render(t, external, "serviceAccount: {annotations: {example.com/role: 'arn:a:b'}}").only(t, "ServiceAccount")
	if got := account.Get("metadata.annotations").Raw; got != `{"example.com/role":"arn:a:b"}` {
		t.Errorf("the annotations are %s", got)
	}
}

func TestExtraRulesAddOnlyThemselves(t *testing.T) {
	t.Parallel()
	const inShop = "config: {sources: [{resource: pods, namespaces: [shop]}]}"
	const rule = "rbac: {extraRules: [{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot], verbs: [use]}]}"
	for _, c := range []struct{ values, where []string }{
		{[]string{external}, []string{""}},
		{[]string{external, inShop}, []string{""}},
		{[]string{external, inShop, "rbac: {namespaced: true}"}, []string{"kubewake", "shop"}},
		{[]string{"embedded: {enabled: true}", inShop, "rbac: {namespaced: true}"}, []string{"kubewake", "shop"}},
	} {
		want := grants(t, render(t, c.values...))
		for _, namespace := range c.where {
			want = append(want, fmt.Sprintf("in %q, [{ServiceAccount  kubewake kubewake}] may use securitycontextconstraints.security.openshift.io [nonroot]", namespace))
		}
		slices.Sort(want)
		if diff := cmp.Diff(want, grants(t, render(t, append(c.values, rule)...))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.values, diff)
		}
	}
}

func TestDNSIsOpenOnBothPortsAndProtocols(t *testing.T) {
	t.Parallel()
	policies := render(t, external, everyObject).ofKind("NetworkPolicy")
	if len(policies) != 2 {
		t.Fatalf("%d policies, want the bridge's and serve's", len(policies))
	}
	for _, policy := range policies {
		const dns = `[{"port":53,"protocol":"UDP"},{"port":5353,"protocol":"UDP"},{"port":53},{"port":5353},`
		if ports := policy.Get("spec.egress.0.ports").Raw; !strings.HasPrefix(ports, dns) {
			t.Errorf("%s allows %s", policy.Get("metadata.name"), ports)
		}
	}
}

// `helm upgrade --reuse-values` takes the defaults from the installed chart, which lacks the newer values.
func TestValuesOfAnOlderChartRenderTheSame(t *testing.T) {
	t.Parallel()
	const absent = `{serve: null, commonLabels: null, extraVolumes: null, extraVolumeMounts: null,
		rbac: {allowReadAll: null, extraRules: null}, serviceAccount: {annotations: null}}`
	const base = "networkPolicy: {enabled: true}"
	if diff := cmp.Diff(output(t, template(t, external, base)), output(t, template(t, external, base, absent))); diff != "" {
		t.Error(diff)
	}
}

// The Secret stands in for a CSI driver's volume.
func TestAPlatformsVolumeHoldsTheLoginsAndEverythingIsWatched(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "authorization {user: bridge, password: from-a-volume}"})
	release, watched, receiver := restrictedNamespace(t), kube.Namespace(t), testenv.StartReceiver(t)
	kube.Apply(t, release, "{apiVersion: v1, kind: Secret, metadata: {name: vault}, stringData: {password: from-a-volume, hook: '"+receiver.URL+"'}}")
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), `
extraVolumes: [{name: vault, secret: {secretName: vault}}]
extraVolumeMounts: [{name: vault, mountPath: /vault, readOnly: true}]
commonLabels: {team: platform}
serviceAccount: {annotations: {example.com/role: kubewake}}
rbac: {allowReadAll: true, namespaced: true, extraRules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}
config:
  nats: {user: bridge, passwordFile: /vault/password}
  sources: [{resource: "*", namespaces: [`+watched+`]}]
  routes: [{name: all, webhook: {urlFile: /vault/hook}}]`)
	p := startPod(t, release)
	stream := testenv.ReadStream(t, broker.Connect(t, nats.UserInfo("bridge", "from-a-volume")), "KUBEWAKE_prod")
	stream.Wait(t, 0, testenv.From("roles_rbac_authorization_k8s_io"), testenv.Named("kubewake:"+release))
	publishes(t, stream, watched, "first")
	delivers(t, p.Process, receiver, watched)
}
