package shape

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Subject is what is known, with no cluster to ask, of the resource that a path is for.
type Subject struct {
	// BuiltIn is the plural of a resource that Kubernetes has by itself. It is empty for
	// a custom resource or a wildcard, whose objects may have fields of any name.
	BuiltIn string
	// Names are the resource's names in lower case, with which `kubectl explain` starts a path.
	Names []string
}

// ReadPath takes a path as people write it for kubectl, jq, a JSON patch or a filter, and returns
// it as Keep and Drop take it, or an error with the fix. A path that is right already comes back
// as it was written, since its text is part of a feed's fingerprint.
func ReadPath(text string, of Subject) (string, error) {
	steps, strictErr := parsePath(text)
	if strictErr != nil {
		steps = parseForeign(text)
	}
	if len(steps) == 0 || len(steps) > maxSteps {
		return "", strictErr
	}
	meant := of.joinDottedKey(of.withoutPrefix(steps), cmp.Or(pointerSeparator(text), "."))
	if slices.ContainsFunc(meant, func(s step) bool { return !s.quoted && strings.Contains(s.key, "/") }) {
		return "", strictErr // It is not clear where that key starts.
	}
	if err := of.mistake(meant); err != nil {
		return "", err
	}
	if strictErr == nil && slices.Equal(meant, steps) {
		return text, nil
	}
	return format(meant), CheckPath(format(meant))
}

var (
	wrapper = regexp.MustCompile(`^(?:(?:jsonpath|go-template)=(.+)|del\((.+)\)|\{(.+)\}|'(.+)'|\$([.\[].+))$`)
	pipe    = regexp.MustCompile(`\s*\|\s*\.`)
	pointer = regexp.MustCompile(`^(/|\w+(\[\*?\])?/)`)

	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
	// foreignStep has one group for each way to write a step.
	foreignStep = regexp.MustCompile(`^\.?(?:` +
		`(\[\*?\]|\*)|` + // every element
		`\[\??"([^"\\]+)"\]|\[\??'([^']+)'\]|"([^"\\]+)"|'([^']+)'|` + // a quoted key
		`\[(-?\d+|-?\d*:-?\d*|\?\(.*?\)|[^\]]*=[^\]]*)\]|` + // some elements
		`\[([\w./-]+)\]|` + // a key in brackets
		`\??((?:\\.|[\w/-])+)` + // a bare key
		`)\??`)
)

func pointerSeparator(text string) string {
	if pointer.MatchString(strings.TrimSpace(text)) {
		return "/"
	}
	return ""
}

// parseForeign reads the syntaxes of other tools. It returns nil for what is none of them.
func parseForeign(text string) []step {
	text = strings.TrimSpace(text)
	for m := wrapper.FindStringSubmatch(text); m != nil; m = wrapper.FindStringSubmatch(text) {
		text = strings.TrimSpace(cmp.Or(m[1:]...))
	}
	if pointerSeparator(text) != "" {
		return parsePointer(text)
	}
	var steps []step
	for rest := pipe.ReplaceAllString(text, "."); rest != ""; {
		m := foreignStep.FindStringSubmatch(rest)
		if m == nil || len(steps) > 0 && rest[0] != '.' && rest[0] != '[' {
			return nil
		}
		rest = rest[len(m[0]):]
		key := cmp.Or(m[2], m[3], m[4], m[5], m[7], m[8])
		steps = append(steps, step{
			key: strings.ReplaceAll(key, `\`, ""), every: key == "", picks: m[6] != "",
			quoted: key != "" && (m[8] == "" || strings.Contains(key, `\`)),
		})
	}
	return steps
}

// parsePointer reads a JSON Pointer, and kustomize's `spec/containers[]/env`.
func parsePointer(text string) []step {
	var steps []step
	for part := range strings.SplitSeq(strings.TrimPrefix(strings.ReplaceAll(text, `\/`, "~1"), "/"), "/") {
		key := strings.TrimSuffix(strings.TrimSuffix(part, "[]"), "[*]")
		switch {
		case key == "" || strings.ContainsAny(key, "[] "):
			return nil
		case key == "*" || key == "-":
			steps = append(steps, step{every: true, picks: key == "-"})
		default:
			steps = append(steps, step{key: pointerEscapes.Replace(key), quoted: strings.Contains(key, "~")})
		}
		if key != part {
			steps = append(steps, step{every: true})
		}
	}
	return steps
}

// prefixes lead to the object in a filter, a CRD's rule, a policy, a message and kubectl's output.
var prefixes = []string{"object", "self", "request.object", "data.object", "items[*]", "items"}

func (of Subject) withoutPrefix(steps []step) []step {
	for n := min(2, len(steps)-1); n > 0; n-- {
		prefix, next := format(steps[:n]), steps[n].key
		usual := next == "metadata" || next == "spec" || next == "status"
		switch {
		case prefix == "data.object" && !usual: // a ConfigMap's key
		case slices.Contains(prefixes, prefix) && (usual || of.BuiltIn != ""),
			slices.Contains(of.Names, strings.ToLower(prefix)) && (usual || next == "data"):
			return steps[n:]
		}
	}
	return steps
}

// stringMap returns the number of steps up to a map that is sure to hold only strings, or 0.
func (of Subject) stringMap(steps []step) int {
	if (of.BuiltIn == "configmaps" || of.BuiltIn == "secrets") && slices.Contains([]string{"data", "binaryData", "stringData"}, steps[0].key) {
		return 1
	}
	for i := 1; i < len(steps) && (i == 1 || of.BuiltIn != ""); i++ {
		if steps[i-1].key == "metadata" && (steps[i].key == "labels" || steps[i].key == "annotations") {
			return i + 1
		}
	}
	return 0
}

// joinDottedKey reads data.tls.crt as one key, since a string has no fields.
func (of Subject) joinDottedKey(steps []step, separator string) []step {
	n := of.stringMap(steps)
	if n == 0 || n == len(steps) || slices.ContainsFunc(steps[n:], func(s step) bool { return s.picks }) {
		return steps
	}
	if n == len(steps)-1 && !strings.Contains(steps[n].key, "/") {
		return steps
	}
	return append(slices.Clone(steps[:n]), step{key: joinKeys(steps[n:], separator), quoted: true})
}

func joinKeys(steps []step, separator string) string {
	keys := make([]string, len(steps))
	for i, s := range steps {
		keys[i] = cmp.Or(s.key, "*")
	}
	return strings.Join(keys, separator)
}

var (
	// builtInMaps are the fields of built-in resources in which a number can be a key.
	builtInMaps = strings.Fields(`data binaryData stringData labels annotations nodeSelector matchLabels selector
		parameters options volumeAttributes attachmentMetadata attributes extra properties`)
	// usualLists are lists in any resource that has them.
	usualLists = strings.Fields(`containers initContainers ephemeralContainers containerStatuses env envFrom
		volumeMounts tolerations conditions ownerReferences finalizers managedFields`)
	metadataFields = strings.Fields(`name namespace labels annotations finalizers ownerReferences managedFields creationTimestamp generation`)
)

// isIndex reports whether a step is a number that cannot be a map's key.
func (of Subject) isIndex(parent, s step) bool {
	if !isNumber(s.key) || s.quoted || parent.every {
		return false
	}
	return slices.Contains(usualLists, parent.key) || of.BuiltIn != "" && !slices.Contains(builtInMaps, parent.key)
}

// mistake says why a well-formed path can match nothing in any cluster, if that is so.
func (of Subject) mistake(steps []step) error {
	all, picks := slices.Clone(steps), false
	for i, s := range steps {
		if s.picks || i > 0 && of.isIndex(steps[i-1], s) {
			all[i], picks = step{every: true}, true
		}
	}
	first, n := steps[0].key, of.stringMap(steps)
	switch {
	case picks:
		return fmt.Errorf("a path cannot pick single elements of a list; write %s for all of them", format(all))
	case n > 0 && n < len(steps) && isPattern(steps[n].key):
		return fmt.Errorf("%s can have no key %q, and a path has no patterns; name each key in full, or write %[1]s[*] for all",
			format(steps[:n]), steps[n].key)
	case len(steps) == 1 && strings.HasPrefix(first, "-"):
		return errors.New("a path has no sign; put what should go under drop, without the -")
	case of.BuiltIn != "" && slices.Contains(metadataFields, first):
		return fmt.Errorf("%s have no %s at the top; write metadata.%s", of.BuiltIn, first, format(steps))
	}
	return nil
}

func isPattern(key string) bool {
	return strings.ContainsAny(key, "*?^$|") || strings.HasSuffix(key, "/")
}
