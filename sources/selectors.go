package sources

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
)

const namespaceField, nameField = "metadata.namespace", "metadata.name"

// namespaceTerms is the part of a field selector that is about the namespace. Some resources
// refuse it and some aggregated APIs ignore it, so every object is checked against it here too.
type namespaceTerms struct {
	terms fields.Requirements
	// others is the selector without the terms.
	others string
	// local says that the server has refused the terms, and is no longer sent them.
	local bool
}

func namespaceTermsOf(fieldSelector string) namespaceTerms {
	selector, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return namespaceTerms{} // the server says what is wrong with it
	}
	others, _ := selector.Transform(func(field, value string) (string, string, error) {
		if field == namespaceField {
			return "", "", nil
		}
		return field, value, nil
	})
	terms := slices.DeleteFunc(selector.Requirements(), func(r fields.Requirement) bool { return r.Field != namespaceField })
	return namespaceTerms{terms: terms, others: others.String()}
}

func (n *namespaceTerms) admit(namespace string) bool {
	for _, term := range n.terms {
		if (namespace == term.Value) == (term.Operator == selection.NotEquals) {
			return false
		}
	}
	return true
}

// refusedBy reports whether a request that got this error is worth another try without the terms.
func (n *namespaceTerms) refusedBy(err error) bool {
	return len(n.terms) > 0 && !n.local && refusesFields(err)
}

// selectors are those of the feed's own lists and watches.
func (s *source) selectors() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: s.spec.LabelSelector, FieldSelector: s.spec.FieldSelector}
	if s.namespaces.local {
		options.FieldSelector = s.namespaces.others
	}
	return options
}

// unselected is for requests that look past the feed's selectors. It keeps
// only one for a single name, since the bridge's right may be to that name alone.
func (s *source) unselected() metav1.ListOptions {
	selector, err := fields.ParseSelector(s.spec.FieldSelector)
	if err != nil {
		return metav1.ListOptions{}
	}
	if name, found := selector.RequiresExactMatch(nameField); found {
		return byName(name)
	}
	return metav1.ListOptions{}
}

func byName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(nameField, name).String()}
}

// at makes a list exact, unless the version is empty.
func at(options metav1.ListOptions, version string) metav1.ListOptions {
	if version != "" {
		options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchExact
	}
	return options
}
