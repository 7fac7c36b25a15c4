package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selectors come out in one canonical form, so that respelling one does not resync its feed.

func canonicalSelector(terms []string) string {
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), ",")
}

var structuredSelector = section{keys: []string{"matchLabels", "matchExpressions"}}

// labelSelector reads a string, a list of strings, a map of labels, or a manifest's matchLabels and matchExpressions.
func (d *document) labelSelector(p pair, key string) string {
	var terms []string
	for _, item := range items(p.value) {
		switch {
		case isNull(item):
		case item.Kind == yaml.ScalarNode:
			terms = append(terms, d.labelTerms(item, key)...)
		case item.Kind != yaml.MappingNode:
			d.add(d.at(item), key, "has a list in a list; write a selector such as tier=web")
		case d.refuse(item, key, mapMistake(item, key)):
		case isStructured(item):
			found := d.fields(item, section{path: key, keys: structuredSelector.keys})
			if p, ok := found["matchLabels"]; ok {
				terms = append(terms, d.matchLabels(p.value, key+".matchLabels")...)
			}
			if p, ok := found["matchExpressions"]; ok && !isNull(p.value) {
				for _, expression := range items(p.value) {
					terms = append(terms, d.matchExpression(expression, key+".matchExpressions")...)
				}
			}
		case isExpression(item):
			terms = append(terms, d.matchExpression(item, key)...)
		default:
			terms = append(terms, d.plainLabels(item, key)...)
		}
	}
	selector := canonicalSelector(terms)
	d.refuse(p.key, key, contradiction(selector))
	return selector
}

// refuse reports a message, if there is one, and returns whether there was.
func (d *document) refuse(n *yaml.Node, key, message string) bool {
	if message != "" {
		d.add(d.at(n), key, "%s", message)
	}
	return message != ""
}

// isExpression reports whether a map is an element of matchExpressions written without that key.
func isExpression(n *yaml.Node) bool {
	entries := scalarEntries(n)
	_, known := operators[fold(entries["operator"])]
	_, single := entries["value"]
	return known && entries["key"] != "" && !single
}

// plainLabels reads a map of labels that is not under matchLabels.
func (d *document) plainLabels(n *yaml.Node, key string) []string {
	for _, p := range peek(n, strings.TrimSpace) {
		if d.refuse(p.key, key, labelMistake(p.key.Value, false, key)) {
			return nil
		}
	}
	return d.matchLabels(n, key)
}

func isStructured(n *yaml.Node) bool {
	return slices.ContainsFunc(peek(n, fold), func(p pair) bool {
		return structuredSelector.lookup(p.key.Value) != "" ||
			p.value.Kind != yaml.ScalarNode && nearest(p.key.Value, structuredSelector.keys) != ""
	})
}

func (d *document) labelTerms(n *yaml.Node, key string) []string {
	requirements, err := labels.ParseToRequirements(strings.TrimSpace(n.Value))
	if err != nil {
		d.add(d.at(n), key, "%s is no label selector%s; %s", show(n.Value), reason(n.Value, err), labelSelectorFix(n.Value, key))
	}
	var terms []string
	for _, r := range requirements {
		d.refuse(n, key, labelMistake(r.Key(), r.Operator() == selection.Exists, key))
		terms = append(terms, strings.Replace(r.String(), "==", "=", 1))
	}
	return terms
}

// reason gives the gist of a library's error about text, which repeats that text.
func reason(text string, err error) string {
	if !showable(text) {
		return ""
	}
	gist, _, _ := strings.Cut(err.Error(), " (e.g.")
	return " (" + gist + ")"
}

func (d *document) requirement(n *yaml.Node, key, label string, op selection.Operator, values []string) []string {
	r, err := labels.NewRequirement(label, op, values)
	if err != nil {
		fix := "correct its key or values"
		if op == selection.Equals && strings.ContainsAny(values[0], "*|!,") {
			fix = "as a string in place of the map, " + labelSelectorFix(label+"="+strings.ReplaceAll(values[0], ",", "|"), key)
		}
		d.add(d.at(n), key, "the rule for label %s is not valid%s; %s", show(label), reason(label+strings.Join(values, ""), err), fix)
		return nil
	}
	return []string{r.String()}
}

// equalities calls each for every entry of a map of names to values. Names keep their case and dots.
func (d *document) equalities(n *yaml.Node, key string, each func(p pair, value string)) {
	for _, p := range d.pairs(n, key, strings.TrimSpace) {
		switch {
		case p.value.Kind == yaml.SequenceNode && !strings.HasSuffix(key, "fieldSelector") && plainKey.MatchString(p.key.Value):
			d.add(d.at(p.key), key, "%s wants a single value, not a list; for any of several write the selector as a string: `%s in (a,b)`", show(p.key.Value), p.key.Value)
		case p.value.Kind != yaml.ScalarNode:
			d.add(d.at(p.key), key, "%s wants a single value, not %s; write the selector as a string for anything but equality", show(p.key.Value), describe(p.value))
		case p.bare() && strings.Contains(p.key.Value, "="):
			d.add(d.at(p.key), key, "braces make a map in YAML; without them, %s", labelSelectorFix(p.key.Value, key))
		case isNull(p.value) && !p.bare():
			d.add(d.at(p.key), key, "%s would be compared with the text %s; put that in quotes if it is meant, or write the selector as a string, with !name for a missing label and name= for an empty field",
				show(p.key.Value), p.value.Value)
		case p.bare():
			d.add(d.at(p.key), key, `%s has no value; write "name: value", with "" for an empty one, or write the selector as a string`, show(p.key.Value))
		default:
			each(p, strings.TrimSpace(p.value.Value))
		}
	}
}

func (d *document) matchLabels(n *yaml.Node, key string) []string {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		d.add(d.at(n), key, "wants a map, not %s; write {tier: web}", describe(n))
		return nil
	}
	var terms []string
	d.equalities(n, key, func(p pair, value string) {
		terms = append(terms, d.requirement(p.key, key, p.key.Value, selection.Equals, []string{value})...)
	})
	return terms
}

var operators = map[string]selection.Operator{
	"in": selection.In, "notin": selection.NotIn, "exists": selection.Exists, "doesnotexist": selection.DoesNotExist,
}

func (d *document) matchExpression(n *yaml.Node, key string) []string {
	var found map[string]pair
	if n.Kind == yaml.MappingNode {
		found = d.fields(n, section{path: key, keys: []string{"key", "operator", "values"}})
	}
	label, hasLabel := found["key"]
	operator, hasOperator := found["operator"]
	if !hasLabel || !hasOperator {
		d.add(d.at(n), key, "an expression needs key and operator; write {key: tier, operator: In, values: [web]}")
		return nil
	}
	op, known := operators[fold(operator.value.Value)]
	if !known {
		d.add(d.at(operator.key), key+".operator", "%s is unknown; write In, NotIn, Exists or DoesNotExist", show(operator.value.Value))
		return nil
	}
	var values []string
	if p, ok := found["values"]; ok {
		values = d.list(p, key+".values", parseText)
	}
	return d.requirement(n, key, label.value.Value, op, values)
}

// fieldSelector reads a string, a list of strings, or a map of fields.
func (d *document) fieldSelector(p pair, key string) string {
	var terms []string
	add := func(n *yaml.Node, field string, op selection.Operator, value string) {
		// The API server would refuse the prefixes that a field has in JSONPath and in a filter.
		field = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(field), "."), "object.")
		if d.refuse(n, key, fieldMistake(field, strings.TrimSpace(value))) {
			return
		}
		if field == "" || strings.ContainsAny(field, " =!,()<>{}") {
			d.add(d.at(n), key, "%s is no field; write a selector such as `status.phase=Running,spec.nodeName!=`", show(field))
			return
		}
		terms = append(terms, field+string(op)+fields.EscapeValue(strings.TrimSpace(value)))
	}
	for _, item := range items(p.value) {
		switch {
		case isNull(item):
		case item.Kind == yaml.MappingNode && pairAsMap(item) != "" && showable(pairAsMap(item)):
			d.add(d.at(item), key, "each key of this map would be a field; write %s", pairAsMap(item))
		case item.Kind == yaml.MappingNode:
			d.equalities(item, key, func(p pair, value string) { add(p.key, p.key.Value, selection.Equals, value) })
		default:
			selector, err := fields.ParseSelector(strings.TrimSpace(item.Value))
			if err != nil || item.Kind != yaml.ScalarNode {
				d.add(d.at(item), key, "%s is no field selector; write one such as `status.phase=Running,spec.nodeName!=`, with only = and !=, or use a filter", show(item.Value))
				continue
			}
			for _, r := range selector.Requirements() {
				if strings.HasPrefix(r.Value, `"`) || strings.HasPrefix(r.Value, "'") {
					d.add(d.at(item), key, "the quotes would be part of the value of %s; remove them", show(r.Field))
				}
				add(item, r.Field, r.Operator, r.Value)
			}
		}
	}
	return canonicalSelector(terms)
}
