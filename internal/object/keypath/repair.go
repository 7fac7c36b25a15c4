package keypath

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

// Read takes a path as people write it for kubectl, jq, a JSON patch or a filter, and returns
// it as keep and drop take it, or an error with the fix. A path that is right already comes back
// as it was written, since its text is part of a feed's fingerprint.
func Read(text string, of Subject) (string, error) {
	steps, strictErr := ParsePlain(text)
	meant, err := of.repair(text, steps, strictErr)
	if err != nil {
		return "", err
	}
	if strictErr == nil && slices.Equal(meant, steps) {
		return text, nil
	}
	_, err = ParsePlain(Format(meant))
	return Format(meant), err
}

// ReadPattern is [Read] for changed(), in which [name] is a list's item. A route may see several resources,
// so it returns each different reading, and fails only if the path is wrong for all of them.
func ReadPattern(text string, subjects []Subject) (readings [][]Step, _ error) {
	steps, strictErr := Parse(text)
	for i, s := range steps {
		steps[i].Picks = s.Picks || s.Item && picker.MatchString(s.Key)
	}
	add := func(reading []Step) {
		if !slices.ContainsFunc(readings, func(other []Step) bool { return slices.Equal(other, reading) }) {
			readings = append(readings, reading)
		}
	}
	var firstErr error
	for _, of := range subjects {
		meant, err := of.repair(text, steps, strictErr)
		if err == nil {
			add(meant)
		} else if errors.Is(err, errPicks) {
			err = fmt.Errorf("%w, or an item's name or type, as in containers[web] or conditions[Ready]", err)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if readings == nil {
		return nil, firstErr
	}
	// A custom resource may really have a field that looks like a prefix.
	if strictErr == nil && slices.ContainsFunc(subjects, func(of Subject) bool { return of.BuiltIn == "" }) {
		add(steps)
	}
	return readings, nil
}

// repair returns the steps that a text was meant to have. steps and strictErr are from a strict reading of it.
func (of Subject) repair(text string, steps []Step, strictErr error) ([]Step, error) {
	if strictErr != nil {
		if steps = parseForeign(text); len(steps) == 0 || len(steps) > MaxSteps {
			return nil, strictErr
		}
	}
	meant := of.joinDottedKey(of.withoutPrefix(steps), cmp.Or(pointerSeparator(text), "."))
	if slices.ContainsFunc(meant, func(s Step) bool { return !s.Quoted && !s.Item && strings.Contains(s.Key, "/") }) {
		return nil, strictErr // It is not clear where that key starts.
	}
	return meant, of.mistake(meant)
}

var errPicks = errors.New("a path cannot pick single elements of a list")

// picker is what other tools put in brackets to choose elements: an index from the end, a range or a condition.
var picker = regexp.MustCompile(`^(-\d+|-?\d*:-?\d*)$|[?=]`)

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
func parseForeign(text string) []Step {
	text = strings.TrimSpace(text)
	for m := wrapper.FindStringSubmatch(text); m != nil; m = wrapper.FindStringSubmatch(text) {
		text = strings.TrimSpace(cmp.Or(m[1:]...))
	}
	if pointerSeparator(text) != "" {
		return parsePointer(text)
	}
	var steps []Step
	for rest := pipe.ReplaceAllString(text, "."); rest != ""; {
		m := foreignStep.FindStringSubmatch(rest)
		if m == nil || len(steps) > 0 && rest[0] != '.' && rest[0] != '[' {
			return nil
		}
		rest = rest[len(m[0]):]
		key := cmp.Or(m[2], m[3], m[4], m[5], m[7], m[8])
		steps = append(steps, Step{
			Key: strings.ReplaceAll(key, `\`, ""), Every: key == "", Picks: m[6] != "",
			Quoted: key != "" && (m[8] == "" || strings.Contains(key, `\`)),
		})
	}
	return steps
}

// parsePointer reads a JSON Pointer, and kustomize's `spec/containers[]/env`.
func parsePointer(text string) []Step {
	var steps []Step
	for part := range strings.SplitSeq(strings.TrimPrefix(strings.ReplaceAll(text, `\/`, "~1"), "/"), "/") {
		key := strings.TrimSuffix(strings.TrimSuffix(part, "[]"), "[*]")
		switch {
		case key == "" || strings.ContainsAny(key, "[] "):
			return nil
		case key == "*" || key == "-":
			steps = append(steps, Step{Every: true, Picks: key == "-"})
		default:
			steps = append(steps, Step{Key: pointerEscapes.Replace(key), Quoted: strings.Contains(key, "~")})
		}
		if key != part {
			steps = append(steps, Step{Every: true})
		}
	}
	return steps
}

// prefixes lead to the object in a filter, a CRD's rule, a policy, a message and kubectl's output.
var prefixes = []string{"object", "self", "request.object", "data.object", "items[*]", "items"}

func (of Subject) withoutPrefix(steps []Step) []Step {
	for n := min(2, len(steps)-1); n > 0; n-- {
		prefix, next := Format(steps[:n]), steps[n].Key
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
func (of Subject) stringMap(steps []Step) int {
	if (of.BuiltIn == "configmaps" || of.BuiltIn == "secrets") && slices.Contains([]string{"data", "binaryData", "stringData"}, steps[0].Key) {
		return 1
	}
	for i := 1; i < len(steps) && (i == 1 || of.BuiltIn != ""); i++ {
		if steps[i-1].Key == "metadata" && (steps[i].Key == "labels" || steps[i].Key == "annotations") {
			return i + 1
		}
	}
	return 0
}

// joinDottedKey reads data.tls.crt as one key, since a string has no fields.
func (of Subject) joinDottedKey(steps []Step, separator string) []Step {
	n := of.stringMap(steps)
	if n == 0 || n == len(steps) || slices.ContainsFunc(steps[n:], func(s Step) bool { return s.Picks }) {
		return steps
	}
	if n == len(steps)-1 && !strings.Contains(steps[n].Key, "/") {
		return steps
	}
	return append(slices.Clone(steps[:n]), Step{Key: JoinKeys(steps[n:], separator), Quoted: true})
}

// JoinKeys returns the one key that was taken for several steps.
func JoinKeys(steps []Step, separator string) string {
	keys := make([]string, len(steps))
	for i, s := range steps {
		keys[i] = cmp.Or(s.Key, "*")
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

// IsUsualList reports whether a field of that name is a list in any resource that has it.
func IsUsualList(key string) bool { return slices.Contains(usualLists, key) }

// isIndex reports whether a step is a number that cannot be a map's key.
func (of Subject) isIndex(parent, s Step) bool {
	if !IsNumber(s.Key) || s.Quoted || parent.Every {
		return false
	}
	return IsUsualList(parent.Key) || of.BuiltIn != "" && !slices.Contains(builtInMaps, parent.Key)
}

// mistake says why a well-formed path can match nothing in any cluster, if that is so.
func (of Subject) mistake(steps []Step) error {
	all, picks := slices.Clone(steps), false
	for i, s := range steps {
		if s.Picks || i > 0 && of.isIndex(steps[i-1], s) {
			all[i], picks = Step{Every: true}, true
		}
	}
	first, n := steps[0].Key, of.stringMap(steps)
	switch {
	case picks:
		return fmt.Errorf("%w; write %s for all of them", errPicks, Format(all))
	case n > 0 && n < len(steps) && isPattern(steps[n].Key):
		return fmt.Errorf("%s can have no key %q, and a path has no patterns; name each key in full, or write %[1]s[*] for all",
			Format(steps[:n]), steps[n].Key)
	case len(steps) == 1 && strings.HasPrefix(first, "-"):
		return errors.New("a path has no sign; put what should go under drop, without the -")
	case of.BuiltIn != "" && slices.Contains(metadataFields, first):
		return fmt.Errorf("%s have no %s at the top; write metadata.%s", of.BuiltIn, first, Format(steps))
	}
	return nil
}

func isPattern(key string) bool {
	return strings.ContainsAny(key, "*?^$|") || strings.HasSuffix(key, "/")
}
