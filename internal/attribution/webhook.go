package attribution

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/util/cert"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/kube/rbac"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// dull are the resources that are too busy to be worth a review. A wildcard leaves out the groups of reviews too, which store nothing.
var dull = []schema.GroupResource{{Resource: "events"}, {Group: "events.k8s.io", Resource: "events"}, {Group: "coordination.k8s.io", Resource: "leases"}}

// isDull reports whether an object's changes are not expected to have reviews. The API server asks no webhook about its own admission settings.
func isDull(ref event.Ref) bool {
	return ref.Kind == "Event" || ref.Kind == "Lease" || ref.Kind == "Node" || strings.HasPrefix(ref.APIVersion, admissionv1.GroupName+"/")
}

// wildcardCondition leaves out what rules cannot: they have no way to say "all but".
const wildcardCondition = `!(request.resource.group in ["authentication.k8s.io", "authorization.k8s.io"]) && ` +
	`!(request.resource.group + "/" + request.resource.resource in ["/secrets", "/events", "events.k8s.io/events", "coordination.k8s.io/leases"]) && ` +
	`!(has(request.subResource) && request.resource.group == "" && request.resource.resource + "/" + request.subResource in ["nodes/status", "serviceaccounts/token"])`

// Configuration returns the ValidatingWebhookConfiguration for a config, with a webhook for each source. known is what the cluster serves.
func Configuration(cfg *config.Config, known *catalog.Catalog) (*admissionv1.ValidatingWebhookConfiguration, error) {
	client, err := clientConfig(cfg.Attribution)
	if err != nil {
		return nil, err
	}
	out := &admissionv1.ValidatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: "kubewake-" + strings.Trim(cfg.Cluster, "-")},
	}
	for i, source := range cfg.Sources {
		resources, err := rbac.Resources(source, known)
		var namespaces *metav1.LabelSelector
		if err == nil {
			namespaces, err = namespacesOf(source)
		}
		if err != nil {
			return nil, &config.Error{Problems: []config.Problem{{Key: fmt.Sprintf("sources[%d]", i), Message: fmt.Sprintf("resource %q: %v", source.Resource, err)}}}
		}
		webhook := admissionv1.ValidatingWebhook{
			Name: fmt.Sprint("source-", i, shape.WebhookSuffix), ClientConfig: client, NamespaceSelector: namespaces, Rules: rulesOf(source, resources),
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNone),
			TimeoutSeconds: new(int32(timeout.Seconds())), AdmissionReviewVersions: []string{"v1"},
		}
		if catalog.ParseName(source.Resource).IsWildcard() {
			webhook.MatchConditions = []admissionv1.MatchCondition{{Name: "not-secret-or-busy", Expression: wildcardCondition}}
		}
		if len(webhook.Rules) > 0 {
			out.Webhooks = append(out.Webhooks, webhook)
		}
	}
	return out, nil
}

func rulesOf(source config.Source, resources []schema.GroupResource) (rules []admissionv1.RuleWithOperations) {
	scope := admissionv1.AllScopes
	if len(source.Namespaces) > 0 || source.NamespaceSelector != nil {
		scope = admissionv1.NamespacedScope
	}
	for i, r := range resources {
		names := []string{r.Resource, r.Resource + "/*"}
		switch {
		case slices.Contains(dull, r) || slices.Contains(resources[:i], r):
			continue
		case r.Resource == "*":
			names = names[1:]
		case r.Group == "" && (r.Resource == "nodes" || r.Resource == "serviceaccounts"): // their subresources are status and tokens
			names = names[:1]
		}
		rules = append(rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
			Rule:       admissionv1.Rule{APIGroups: []string{r.Group}, APIVersions: []string{"*"}, Resources: names, Scope: &scope},
		})
	}
	return rules
}

func namespacesOf(source config.Source) (*metav1.LabelSelector, error) {
	selector, err := labels.Parse(*cmp.Or(source.NamespaceSelector, new("")))
	if err != nil {
		return nil, err
	}
	var out metav1.LabelSelector
	add := func(key string, operator metav1.LabelSelectorOperator, values []string) {
		out.MatchExpressions = append(out.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values})
	}
	terms, _ := selector.Requirements()
	for _, term := range terms {
		switch term.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			add(term.Key(), metav1.LabelSelectorOpIn, term.ValuesUnsorted())
		case selection.NotEquals, selection.NotIn:
			add(term.Key(), metav1.LabelSelectorOpNotIn, term.ValuesUnsorted())
		case selection.DoesNotExist:
			add(term.Key(), metav1.LabelSelectorOpDoesNotExist, nil)
		default: // also < and >, which a webhook's selector lacks
			add(term.Key(), metav1.LabelSelectorOpExists, nil)
		}
	}
	if len(source.Namespaces) > 0 {
		add(corev1.LabelMetadataName, metav1.LabelSelectorOpIn, source.Namespaces)
	}
	if len(source.ExcludeNamespaces) > 0 {
		add(corev1.LabelMetadataName, metav1.LabelSelectorOpNotIn, source.ExcludeNamespaces)
	}
	return &out, nil
}

// clientConfig refuses a certificate that the API server would, since it would do so in silence.
func clientConfig(cfg config.Attribution) (client admissionv1.WebhookClientConfig, _ error) {
	token, err := cfg.Token()
	if err != nil {
		return client, err
	}
	host := cfg.Service.Name + "." + cfg.Service.Namespace + ".svc"
	if address, err := url.Parse(cfg.URL); err == nil && cfg.URL != "" {
		host, client.URL = address.Hostname(), new(cfg.URL+"/"+token)
	} else {
		client.Service = &admissionv1.ServiceReference{Namespace: cfg.Service.Namespace, Name: cfg.Service.Name, Port: new(int32(cfg.Service.Port)), Path: new("/" + token)}
	}
	served, err := certificates(cfg.CertFile)
	if err != nil {
		return client, fmt.Errorf("attribution.certFile: %w", err)
	}
	trusted, err := certificates(cmp.Or(cfg.CAFile, cfg.CertFile))
	if err != nil {
		return client, fmt.Errorf("attribution.caFile: %w", err)
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, c := range trusted {
		options.Roots.AddCert(c)
	}
	for _, c := range served[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := served[0].Verify(options); err != nil {
		return client, fmt.Errorf("the API server would refuse attribution.certFile: %w; make one for %s, with its issuer in attribution.caFile", err, host)
	}
	// They are encoded again, so that a key in the same file stays out.
	client.CABundle, err = cert.EncodeCertificates(trusted...)
	return client, err
}

func certificates(path string) ([]*x509.Certificate, error) {
	text, err := config.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return cert.ParseCertsPEM(text)
}
