package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// input is a config file and the variables beside it.
type input struct {
	file string
	env  []string
}

// print returns the config as a version understands it, or false if the version refuses it.
func (in input) print(t *testing.T, v version) (string, bool) {
	printed, status := v.offline(t, in.file, in.env, "validate", "--print")
	return printed, status == 0
}

// same fails unless today's program understands a config as the release printed it.
func (in input) same(t *testing.T, want string) {
	t.Helper()
	check := "validate --print"
	if values(t, want)[`.nats.url = ""`] {
		check += " for the embedded server"
	}
	got, ok := in.print(t, today)
	if !ok {
		t.Errorf("today's program refuses %v\n%s", in.env, in.file)
	} else if err := lost(t, check, values(t, want), values(t, got)); err != nil {
		t.Errorf("with %v\n%s\n%v", in.env, in.file, err)
	}
}

// entry returns "a: {b: value}" for the key "a.b".
func entry(key, value string) string {
	return strings.ReplaceAll(key, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(key, "."))
}

// inputs returns ways to set a key of the schema: in the file, and by its variable if it has one.
// Each is a list of tries, since some keys are valid only in some company.
func inputs(path, value string) (ways [][]input) {
	if key, ok := strings.CutPrefix(path, ".sources[]."); ok {
		var tries []input
		for _, source := range []string{"resource: secrets, ", `resource: "*", `, ""} {
			tries = append(tries, input{file: "sources: [{" + source + entry(key, value) + "}]"})
		}
		return [][]input{tries}
	}
	if key, ok := strings.CutPrefix(path, ".routes[]."); ok {
		company := "name: r, webhook.urlFile: u"
		switch kind, field, _ := strings.Cut(key, "."); {
		case key == "name":
			company = "webhook.urlFile: u"
		case key == "throttle.by":
			company += ", throttle.for: 1m"
		case strings.HasPrefix(field, "url"):
			company = "name: r"
		case kind == "slack" || kind == "postgres":
			company = "name: r, " + kind + ".urlFile: u"
		}
		return [][]input{{{file: "sources: [pods]\nroutes: [{" + company + ", " + key + ": " + value + "}]"}}}
	}
	const sources = "sources: [pods]\n"
	variable := "KUBEWAKE_" + strings.ToUpper(strings.ReplaceAll(path[1:], ".", "_"))
	var inFile, byVariable []input
	for _, company := range [][]string{
		nil,
		{"KUBEWAKE_CLUSTER=prod", "KUBEWAKE_NATS_URL=nats://nats", "KUBEWAKE_NATS_USER=u", "KUBEWAKE_NATS_PASSWORD=p"},
		{"KUBEWAKE_CLUSTER=prod", "KUBEWAKE_NATS_URL=nats://nats"},
		{"KUBEWAKE_CLUSTER=prod", "KUBEWAKE_NATS_URL=nats://nats", "KUBEWAKE_NATS_USER=u"},
		{"KUBEWAKE_CLUSTER=prod", "KUBEWAKE_NATS_URL=tls://nats", "KUBEWAKE_NATS_TLS_CERTFILE=c", "KUBEWAKE_NATS_TLS_KEYFILE=k"},
	} {
		company = slices.DeleteFunc(company, func(other string) bool { return strings.HasPrefix(other, variable+"=") })
		inFile = append(inFile, input{sources + entry(path[1:], fmt.Sprintf("%q", value)), company})
		byVariable = append(byVariable, input{sources, append(slices.Clone(company), variable+"="+value)})
	}
	return [][]input{inFile, byVariable}
}

func TestConfigKeysAreKept(t *testing.T) {
	t.Parallel()
	kept(t, "config.schema.json", func(v version) facts { return allowed(v.read(t, "config.schema.json")) })

	// Each key is tried with values other than its default, and the released program says which are valid.
	samples := map[string][]string{}
	walkSchema(released.read(t, "config.schema.json"), func(path string, schema gjson.Result) {
		if _, seen := samples[path]; seen || strings.Contains(path, "Selector.") || strings.HasSuffix(path, "[]") ||
			schema.Get("properties").Exists() || path == ".sources" || path == ".routes" {
			return
		}
		samples[path] = []string{"pods", "2", "2h", "2m", "20Gi", "true", "127.0.0.1:1", "metadata.name=b",
			"added", "https://example.com/hook", "postgres://example.com/db", "{a: b}"}
		if choices := schema.Get("enum"); choices.Exists() {
			samples[path] = matches(`"(\w+)"`, choices.Raw)
		} else if schema.Get("type").Str == "boolean" {
			samples[path] = []string{"true", "false"}
		}
		samples[path] = slices.DeleteFunc(samples[path], func(value string) bool { return value == schema.Get("default").String() })
	})
	for _, path := range slices.Sorted(maps.Keys(samples)) {
		if !slices.ContainsFunc(samples[path], func(value string) bool { return tryKey(t, path, value) }) {
			t.Errorf("the release takes none of %v for %s", samples[path], path)
		}
	}
}

// tryKey compares the versions on a key, unless the release refuses the value.
func tryKey(t *testing.T, path, value string) bool {
	for _, tries := range inputs(path, value) {
		accepted := slices.ContainsFunc(tries, func(in input) bool {
			printed, ok := in.print(t, released)
			if ok {
				in.same(t, printed)
			}
			return ok
		})
		if !accepted {
			return false
		}
	}
	return true
}

func TestReleasedExamplesOfConfigMeanTheSame(t *testing.T) {
	t.Parallel()
	compared := 0
	for _, file := range append(matches("(?ms)^```yaml\n(.*?)^```", released.readAll(t, "README.md", "docs/*.md")), released.read(t, "config.yaml")) {
		// Some blocks are chart values, or show a mistake.
		in := input{file: file}
		if printed, ok := in.print(t, released); ok {
			in.same(t, printed)
			compared++
		}
	}
	if compared < 2 {
		t.Errorf("the release takes only %d of its own examples", compared)
	}
}
