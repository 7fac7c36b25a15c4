package rbac

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// Account is a ServiceAccount.
type Account struct{ Namespace, Name string }

// ParseAccount reads NAMESPACE:NAME.
func ParseAccount(text string) (Account, error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(text, "system:serviceaccount:"), ":")
	if validation.IsDNS1123Label(namespace) != nil || validation.IsDNS1123Subdomain(name) != nil {
		return Account{}, fmt.Errorf("%q is not NAMESPACE:NAME, such as kubewake:kubewake", text)
	}
	return Account{namespace, name}, nil
}

// YAML returns the notes as comments, then a role and a binding for the cluster and for each namespace.
// Their name holds the bridge's cluster name and the account, so that two bridges keep their own.
func (n Needs) YAML(cluster string, account Account) ([]byte, error) {
	var out bytes.Buffer
	for _, note := range n.Notes {
		fmt.Fprintln(&out, "#", strings.Join(strings.Fields(note), " "))
	}
	byNamespace := map[string][]Right{}
	for _, right := range n.Rights {
		byNamespace[right.Namespace] = append(byNamespace[right.Namespace], right)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		kind := "Role"
		if namespace == "" {
			kind = "ClusterRole"
		}
		meta := metav1.ObjectMeta{Namespace: namespace, Name: strings.Join([]string{"kubewake", cluster, account.Namespace, account.Name}, ":")}
		version := rbacv1.SchemeGroupVersion.String()
		// The cluster-wide kinds have the same fields.
		role, err := yaml.Marshal(rbacv1.Role{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: meta, Rules: rules(byNamespace[namespace]),
		})
		if err != nil {
			return nil, err
		}
		binding, err := yaml.Marshal(rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "Binding"}, ObjectMeta: meta,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		})
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&out, "---\n%s---\n%s", role, binding)
	}
	return out.Bytes(), nil
}

// rules puts the resources of a group that have the same verbs and name into one rule.
func rules(rights []Right) []rbacv1.PolicyRule {
	verbs := map[Right][]string{}
	for _, right := range rights {
		verb := right.Verb
		right.Verb = ""
		verbs[right] = append(verbs[right], verb)
	}
	var all []rbacv1.PolicyRule
	for _, target := range slices.SortedFunc(maps.Keys(verbs), func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
	}) {
		rule := rbacv1.PolicyRule{
			APIGroups: []string{target.Group}, Resources: []string{target.Resource},
			ResourceNames: strings.Fields(target.Name), Verbs: slices.Compact(slices.Sorted(slices.Values(verbs[target]))),
		}
		if i := slices.IndexFunc(all, func(r rbacv1.PolicyRule) bool {
			return r.APIGroups[0] == target.Group && slices.Equal(r.ResourceNames, rule.ResourceNames) && slices.Equal(r.Verbs, rule.Verbs)
		}); i >= 0 {
			all[i].Resources = append(all[i].Resources, target.Resource)
		} else {
			all = append(all, rule)
		}
	}
	return all
}
