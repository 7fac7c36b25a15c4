package compat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/internal/testenv"
)

// facts is a set of things that a version has, one to a line, such as "get --at".
type facts map[string]bool

func factsOf(lines []string) facts {
	f := facts{}
	for _, line := range lines {
		f[line] = true
	}
	return f
}

// missing names what want has and got lacks. An empty want is a mistake in the test, since nothing could be missing.
func missing(want, got facts) error {
	if len(want) == 0 {
		return errors.New("there is nothing to look for")
	}
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(fact string) bool { return got[fact] })
	if len(lost) > 0 {
		return fmt.Errorf("missing:\n  %s", strings.Join(lost, "\n  "))
	}
	return nil
}

// lost is like missing, but lets a check's deliberate breaks pass.
func lost(t *testing.T, check string, want, got facts) error {
	t.Helper()
	got = maps.Clone(got)
	for fact := range want {
		got[fact] = got[fact] || deliberate(t, check, fact)
	}
	if err := missing(want, got); err != nil {
		return fmt.Errorf("%s: %w", check, err)
	}
	return nil
}

// kept fails unless today's version has every fact of the release.
func kept(t *testing.T, what string, of func(version) facts) {
	t.Helper()
	if err := lost(t, what, of(released), of(today)); err != nil {
		t.Error(err)
	}
}

// walk visits a JSON value and all that is in it. The items of a list share the path "list[]".
func walk(path string, value gjson.Result, visit func(path string, value gjson.Result)) {
	visit(path, value)
	if value.Type != gjson.JSON {
		return
	}
	for key, inner := range value.ForEach {
		if value.IsArray() {
			walk(path+"[]", inner, visit)
		} else {
			walk(path+"."+key.String(), inner, visit)
		}
	}
}

// fields returns the path and the type of everything in a series of JSON values.
func fields(text string) facts {
	f := facts{}
	for value := range func(yield func(gjson.Result) bool) { gjson.ForEachLine(text, yield) } {
		walk("", value, func(path string, value gjson.Result) { f[fmt.Sprintf("%s is %T", path, value.Value())] = true })
	}
	return f
}

// values returns each path of a JSON or YAML document, with its value if that is a scalar.
func values(t *testing.T, text string) facts {
	t.Helper()
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	testenv.Must(t, err)
	f := facts{}
	walk("", gjson.ParseBytes(asJSON), func(path string, value gjson.Result) {
		if value.Type != gjson.JSON {
			path += " = " + value.Raw
		}
		f[path] = true
	})
	return f
}

// walkSchema visits each key that a JSON Schema describes, with paths as walk gives them. A key is visited
// again for the definition that it refers to.
func walkSchema(text string, visit func(path string, schema gjson.Result)) {
	var descend func(path string, schema gjson.Result)
	descend = func(path string, schema gjson.Result) {
		if !schema.IsObject() {
			return
		}
		visit(path, schema)
		keywords := schema.Map()
		if ref, ok := strings.CutPrefix(keywords["$ref"].Str, "#/"); ok {
			descend(path, gjson.Get(text, strings.ReplaceAll(ref, "/", ".")))
		}
		for name, property := range keywords["properties"].Map() {
			descend(path+"."+name, property)
		}
		descend(path+"[]", keywords["items"])
		descend(path, keywords["then"])
		descend(path, keywords["else"])
	}
	descend("", gjson.Parse(text))
}

// allowed returns the keys that a JSON Schema has, with their types, choices and defaults.
func allowed(text string) facts {
	f := facts{}
	walkSchema(text, func(path string, schema gjson.Result) {
		f[path] = true
		for _, keyword := range []string{"type", "enum", "default"} {
			for _, value := range schema.Get(keyword).Array() {
				f[path+" "+keyword+" "+value.Raw] = true
			}
		}
	})
	return f
}
