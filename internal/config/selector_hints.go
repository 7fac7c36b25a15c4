package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Other tools' selectors are often valid here too, but mean something else and select nothing.
// Each function in this file returns the cause and the fix of such a mistake, or "".
// Under matchLabels and matchExpressions a label is always taken literally.

const byName = "name namespaces under `namespaces`"

func ofNamespaces(key string) bool { return strings.HasSuffix(key, "namespaceSelector") }

// pairAsMap returns the term that a map such as {key: app, value: web} describes.
func pairAsMap(n *yaml.Node) string {
	entries := scalarEntries(n)
	name := cmp.Or(entries["key"], entries["label"], entries["field"], entries["name"], entries["labelkey"], entries["labelname"])
	op := fold(cmp.Or(entries["operator"], entries["op"]))
	if name == "" || !hasAny(entries, "value", "values", "labelvalue") && (op == "" || entries["key"] == "") {
		return ""
	}
	negated := op == "!=" || strings.HasPrefix(op, "not")
	switch value := cmp.Or(entries["value"], entries["values"], entries["labelvalue"]); {
	case value == "" && negated:
		return name + " notin (…)"
	case value == "":
		return name + " in (…)"
	case negated:
		return name + "!=" + value
	default:
		return name + "=" + value
	}
}

func hasAny(entries map[string]string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, ok := entries[key]
		return ok
	})
}

// everything is the fix for a selector that was meant to match all.
func everything(key string) string {
	if ofNamespaces(key) {
		return "write {} for all namespaces"
	}
	return "remove the key to select every object"
}

// mapMistake checks a label selector that is a map.
func mapMistake(n *yaml.Node, key string) string {
	entries := scalarEntries(n)
	_, noSwitch := parseBool(cmp.Or(entries["any"], entries["all"]))
	listsNames := slices.ContainsFunc([]string{"name", "names", "namespaces", "include", "exclude"}, func(word string) bool {
		return hasAny(entries, word) && entries[word] == "" && len(entries) == 1
	})
	switch term := pairAsMap(n); {
	case term != "" && showable(term) && !isExpression(n):
		return fmt.Sprintf("each key of this map would be a label; write %s, or put the map under matchLabels if those are the labels", term)
	case ofNamespaces(key) && (listsNames || hasAny(entries, "matchnames", "excludenames", "ownnamespace")):
		return "a selector matches labels, not names; " + byName + " or `excludeNamespaces`"
	case noSwitch == nil && (ofNamespaces(key) || len(entries) == 1):
		return "this would select what has such a label; " + everything(key) + ", or put it under matchLabels if you mean that label"
	case hasAny(entries, "sourcelabels"):
		return "this is a relabelling rule of Prometheus; write a selector such as tier=web, or a filter with matches()"
	case strings.Contains(entries["selector"], "="):
		return "write the selector itself here, without `selector:`"
	}
	return ""
}

var fieldPath = regexp.MustCompile(`^(object\.(metadata|spec|status)\.[^/]+|metadata\.(name|namespace)|status\.phase|spec\.nodeName)$`)

// labelMistake checks one label's key. alone says that it has no value, and so only has to exist.
func labelMistake(label string, alone bool, key string) string {
	const otherwise = "; use matchLabels or matchExpressions if a label has that name"
	inner, prefixed := strings.CutPrefix(strings.TrimPrefix(label, "object."), "metadata.labels.")
	switch field := fieldPath.MatchString(label); {
	case prefixed:
		return fmt.Sprintf("%s would be the label's whole name; write %s%s", show(label), inner, otherwise)
	case field && ofNamespaces(key):
		return fmt.Sprintf("%s is a field, not a label; %s%s", show(label), byName, otherwise)
	case field:
		return fmt.Sprintf("%s is a field, not a label; put it under fieldSelector%s", show(label), otherwise)
	case strings.Contains(label, "kubernetes_io_"):
		spelled := strings.NewReplacer("label_", "", "kubernetes_io_", "kubernetes.io/", "_kubernetes_io_", ".kubernetes.io/").Replace(label)
		return fmt.Sprintf("%s is how Prometheus spells a label; write it as the object has it, such as %s%s", show(label), spelled, otherwise)
	case alone && slices.Contains([]string{"all", "any", "true", "false", "none"}, strings.ToLower(label)):
		return fmt.Sprintf("%s would select what has a label of that name; %s%s", show(label), everything(key), otherwise)
	}
	return ""
}

var (
	selectorFlag = regexp.MustCompile(`^(-l|--selector|--field-selector)[ =]*`)
	conjunction  = regexp.MustCompile(`(?i) +and +| *&& *| *; *`)
	punctuation  = strings.NewReplacer("{", "", "}", "", `"`, "", "'", "", ": ", "=", ":", "=", "[", "(", "]", ")")
	alternatives = regexp.MustCompile(`([\w./-]+) *(?:=~?|(!)[=~]) *([\w.-]+(?:\|[\w.-]+)+)`)
	spaced       = regexp.MustCompile(`(=[\w.-]+) +([\w./-]+!?=)`)
)

// labelSelectorFix says how to write what is no label selector, by taking out other tools' syntax.
func labelSelectorFix(text, key string) string {
	text = strings.TrimSpace(text)
	plain := punctuation.Replace(conjunction.ReplaceAllString(selectorFlag.ReplaceAllString(text, ""), ","))
	plain = alternatives.ReplaceAllStringFunc(spaced.ReplaceAllString(plain, "$1,$2"), func(term string) string {
		m := alternatives.FindStringSubmatch(term)
		return fmt.Sprintf("%s %sin (%s)", m[1], strings.Replace(m[2], "!", "not", 1), strings.ReplaceAll(m[3], "|", ","))
	})
	plain = strings.Replace(plain, "=!", "!=", 1)
	if label, ok := strings.CutSuffix(plain, "=*"); ok {
		plain = label
	}
	switch _, err := labels.Parse(plain); {
	case text == "*":
		return everything(key)
	case err == nil && plain != "" && showable(text):
		return "write `" + plain + "`"
	case strings.ContainsAny(text, "*~"):
		return "a selector has no patterns: list the values, as in `env in (prod,test)`, or use a filter with matches()"
	}
	return "write one such as `tier=web,env in (prod,test),!canary`"
}

// contradiction finds a label that no object can have as all terms ask.
func contradiction(selector string) string {
	requirements, _ := labels.ParseToRequirements(selector) // Malformed terms were reported and left out.
	byLabel := map[string][]labels.Requirement{}
	for _, r := range requirements {
		byLabel[r.Key()] = append(byLabel[r.Key()], r)
	}
	for _, first := range requirements {
		label, group := first.Key(), byLabel[first.Key()]
		if op := first.Operator(); len(group) < 2 || op == selection.NotIn || op == selection.NotEquals || op == selection.DoesNotExist {
			continue
		}
		// The label has to exist, with one of the values that first names, or else with any.
		candidates := first.ValuesUnsorted()
		fits := func(value string) bool {
			return !slices.ContainsFunc(group, func(r labels.Requirement) bool { return !r.Matches(labels.Set{label: value}) })
		}
		absent := slices.ContainsFunc(group, func(r labels.Requirement) bool { return r.Operator() == selection.DoesNotExist })
		listed := first.Operator() == selection.In || first.Operator() == selection.Equals
		if !absent && (!listed || slices.ContainsFunc(candidates, fits)) {
			continue
		}
		var wanted []string
		for _, r := range group {
			if r.Operator() == selection.In || r.Operator() == selection.Equals {
				wanted = append(wanted, r.ValuesUnsorted()...)
			}
		}
		fix := "remove one, or use a filter for `or`"
		if wanted = slices.Compact(slices.Sorted(slices.Values(wanted))); len(wanted) > 1 && !absent {
			fix = fmt.Sprintf("for any of the values write `%s in (%s)`", label, strings.Join(wanted, ","))
		}
		return fmt.Sprintf("can never match, since all terms must hold and those on %s exclude each other; %s", label, fix)
	}
	return ""
}

// plainFields are those whose values never contain pattern characters.
var plainFields = regexp.MustCompile(`^(metadata\.name(space)?|status\.phase|spec\.nodeName|type|reason|(involvedObject|regarding)\.(kind|name|namespace))$`)

// fieldMistake checks one term of a field selector.
func fieldMistake(field, value string) string {
	switch {
	case strings.HasPrefix(field, "metadata.labels"):
		return "a field selector cannot read labels; put this under labelSelector, as in tier=web"
	case strings.HasPrefix(field, "metadata.annotations"):
		return `a field selector cannot read annotations; write a filter, such as object.metadata.annotations["example.com/x"] == "y"`
	case !plainFields.MatchString(field):
	case strings.HasPrefix(value, "!"):
		return fmt.Sprintf("the ! would be part of the value; write the selector as a string, with %s!=", field)
	case strings.ContainsAny(value, "*|~^$()[]"):
		return fmt.Sprintf("%s would be compared letter by letter; for a pattern or several values write a filter, such as object.%s.matches(\"^(a|b)$\")", show(value), field)
	}
	return ""
}

// fieldContradiction finds terms of a field selector that exclude each other, or the source's namespaces.
func fieldContradiction(s Source) string {
	selector, err := fields.ParseSelector(s.FieldSelector)
	if err != nil {
		return ""
	}
	wanted := map[string]string{}
	for _, r := range selector.Requirements() {
		if r.Operator != selection.NotEquals {
			wanted[r.Field] = r.Value
		}
	}
	for _, r := range selector.Requirements() {
		if value, ok := wanted[r.Field]; ok && (value == r.Value) == (r.Operator == selection.NotEquals) {
			return fmt.Sprintf("can never match, since all terms must hold and those on %s exclude each other; for any of several values write a filter, such as object.%[1]s in [%s, %s]",
				r.Field, show(r.Value), show(value))
		}
	}
	if name, ok := wanted["metadata.namespace"]; ok && (slices.Contains(s.ExcludeNamespaces, name) || len(s.Namespaces) > 0 && !slices.Contains(s.Namespaces, name)) {
		return fmt.Sprintf("can never match, since the source leaves out the namespace %s; choose namespaces with `namespaces` alone", show(name))
	}
	return ""
}
