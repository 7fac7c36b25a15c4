package deploy

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestChartAsksForTheReviewsThatTheCommandDoes(t *testing.T) {
	t.Parallel()
	const sources = `sources: [po, "no", events, leases.coordination.k8s.io, {resource: deploy, namespaces: [shop, billing]}, {resource: secrets, excludeNamespaces: [kube-system]},
  {resource: cm, namespaceSelector: "team in (a,b),!old"}, {resource: sa, namespaceSelector: {team: a}}, {resource: svc, namespaceSelector: "a!=b,c"},
  {resource: "*.batch", namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}, "*"]`
	objects := render(t, external, "{attribution: {enabled: true}, rbac: {allowReadAll: true}, config: {"+sources+"}}")
	section, _, _ := testenv.Attribution(t)
	command, _ := testenv.RunBridge(t, testenv.BridgeOptions{Config: section + sources, Kubeconfig: kube.Kubeconfig(t), Args: []string{"attribution"}})
	webhooks := func(object gjson.Result) []admissionv1.ValidatingWebhook {
		configuration := decode[admissionv1.ValidatingWebhookConfiguration](t, object)
		accepted, err := kube.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &configuration, metav1.CreateOptions{DryRun: []string{"All"}})
		testenv.Must(t, err)
		for i, w := range accepted.Webhooks {
			accepted.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{}
			slices.SortFunc(w.NamespaceSelector.MatchExpressions, func(a, b metav1.LabelSelectorRequirement) int { return strings.Compare(a.Key, b.Key) })
		}
		return accepted.Webhooks
	}
	want := webhooks(parseYAML(t, command.Stdout()))
	if diff := cmp.Diff(want, webhooks(objects.only(t, "ValidatingWebhookConfiguration"))); diff != "" || len(want) != 9 {
		t.Errorf("%d webhooks (-command +chart):\n%s", len(want), diff)
	}
	token, err := base64.StdEncoding.DecodeString(objects.only(t, "Secret").Get("data.token").Str)
	if path := objects.only(t, "ValidatingWebhookConfiguration").Get("webhooks.0.clientConfig.service.path").Str; err != nil || path != "/"+string(token) {
		t.Errorf("the path is %s, and the token %s", path, token)
	}
}

func TestCertManagerMakesTheWebhooksCertificate(t *testing.T) {
	t.Parallel()
	objects := render(t, external, "attribution: {enabled: true, certManager: {enabled: true}}")
	secret := objects.only(t, "Certificate").Get("spec.secretName").Str
	if !strings.Contains(objects.only(t, "Deployment").Raw, secret) || objects.only(t, "Certificate").Get("spec.issuerRef.name").Str != objects.only(t, "Issuer").Get("metadata.name").Str ||
		objects.only(t, "ValidatingWebhookConfiguration").Get(`metadata.annotations.cert-manager\.io/inject-ca-from`).Str != "kubewake/"+objects.only(t, "Certificate").Get("metadata.name").Str {
		t.Errorf("the objects do not name each other:\n%v", objects)
	}
}
