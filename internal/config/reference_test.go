package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

const (
	referencePath = "../../docs/configuration.md"
	schemaPath    = "../../config.schema.json"
	shippedPath   = "../../config.yaml"
)

func readText(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// examples returns the shipped file, and each YAML block of the reference.
func examples(t testing.TB) []string {
	t.Helper()
	texts := []string{readText(t, shippedPath)}
	for _, m := range regexp.MustCompile("(?s)```ya?ml\n(.*?)```").FindAllStringSubmatch(readText(t, referencePath), -1) {
		texts = append(texts, m[1])
	}
	if len(texts) < 2 {
		t.Fatal("found no example in the reference")
	}
	return texts
}

// defaults returns the settings' and the sources' keys with their defaults.
func defaults() (ofSettings, ofSource map[string]string) {
	ofSettings, ofSource = map[string]string{}, map[string]string{}
	for _, s := range settings {
		ofSettings[s.key] = s.initial
	}
	ofSettings["cluster"] = DefaultCluster
	for _, key := range sourceKeys {
		ofSource[key] = ""
	}
	for _, s := range sourceScalars {
		ofSource[s.key] = s.initial
	}
	return ofSettings, ofSource
}

func TestSourceDefaults(t *testing.T) {
	var s Source
	for _, f := range sourceScalars {
		if err := f.set(&s, f.initial); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, plainSource(""), s)
}

func TestExamplesLoad(t *testing.T) {
	for _, text := range examples(t) {
		if len(mustLoad(t, text).Sources) == 0 {
			t.Errorf("no source in:\n%s", text)
		}
	}
}

func TestShippedFileNeedsOnlyAKubeconfig(t *testing.T) {
	c := mustLoad(t, readText(t, shippedPath))
	c.Sources = nil
	equal(t, mustLoad(t, ""), c)
}

func TestReferenceHasEveryKey(t *testing.T) {
	table := func(heading string) map[string]string {
		_, text, _ := strings.Cut(readText(t, referencePath), "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n#")
		rows := map[string]string{}
		for _, m := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|(.*?)\\|").FindAllStringSubmatch(text, -1) {
			rows[m[1]] = strings.Trim(m[2], " `")
		}
		return rows
	}
	ofSettings, ofSource := defaults()
	equal(t, ofSettings, table("Settings"))
	equal(t, ofSource, table("Sources"))
}

func TestReferenceShowsARealReport(t *testing.T) {
	reference := readText(t, referencePath)
	t.Chdir(t.TempDir())
	text := "nats:\n  stream:\n    maxAge: 24\nsources:\n  - resource: pods\n    namespace: shop\n"
	if err := os.WriteFile(DefaultPath, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(Input{}); err == nil || !strings.Contains(reference, err.Error()) {
		t.Errorf("the reference does not show:\n%v", err)
	}
}

type schemaNode struct {
	Description string
	Default     any
	Properties  map[string]schemaNode
	Defs        map[string]schemaNode `json:"$defs"`
}

func (n schemaNode) leaves(t *testing.T, path string, into map[string]string) map[string]string {
	t.Helper()
	if n.Description == "" {
		t.Errorf("%s has no description", path)
	}
	if n.Properties == nil {
		into[path[1:]] = fmt.Sprint(cmp.Or(n.Default, any("")))
	}
	for name, child := range n.Properties {
		child.leaves(t, path+"."+name, into)
	}
	return into
}

func TestSchemaHasEveryKey(t *testing.T) {
	var top schemaNode
	if err := json.Unmarshal([]byte(readText(t, schemaPath)), &top); err != nil {
		t.Fatal(err)
	}
	ofSettings, ofSource := defaults()
	ofSettings["sources"], ofSettings["routes"] = "", ""
	equal(t, ofSettings, top.leaves(t, "", map[string]string{}))
	equal(t, ofSource, top.Defs["source"].leaves(t, "", map[string]string{}))
}

func TestSchemaAgreesWithLoad(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(value)
	}
	for _, text := range append(examples(t), clean) {
		var printed strings.Builder
		if err := mustLoad(t, text).Print(&printed); err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{text, printed.String()} {
			if err := validate(text); err != nil {
				t.Errorf("%v\nin:\n%s", err, text)
			}
		}
	}

	bad := []string{
		"clutser: a", "cluster: A", "maxFeeds: 0", "nats: {stream: {maxAge: 24}}", "nats: {stream: {maxBytes: 10GB}}", "nats: {stream: {replicas: 6}}",
		"nats: {subjectPrefix: ''}", "nats: {stream: {name: a.b}}", "log: {level: loud}", "http: {listen: 8080}", "sources: [{name: a}]",
		"sources: [{resource: a, namespace: b}]", "sources: [{resource: a, keep: b, drop: c}]", "sources: [{resource: a, namespaces: []}]",
	}
	nested := func(key string) string {
		return "{" + strings.ReplaceAll(key, ".", ": {") + ": [[x]]" + strings.Repeat("}", strings.Count(key, ".")+1)
	}
	for _, s := range settings {
		bad = append(bad, nested(s.key))
	}
	for _, key := range sourceKeys {
		bad = append(bad, "sources:\n  - {<<: ["+nested(key)+", {resource: a}]}")
	}
	for _, text := range bad {
		if _, err := load(t, text); err == nil || validate(text) == nil {
			t.Errorf("%s\nLoad: %v\nschema: %v\nwant both to refuse it", text, err, validate(text))
		}
	}
}
