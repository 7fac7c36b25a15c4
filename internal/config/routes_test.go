package config

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

const routesPage = "../../docs/routes.md"

func TestRoutes(t *testing.T) {
	c := mustLoad(t, `
sources: [deploy, {resource: pods, name: failed}]
routes:
  - name: a
    Sources: Deployment, failed
    types: [ADDED, io.kubewake.object.released]
    throttle: {for: 1d}
    webhook:
      url: http://127.0.0.1:1/x
      headers: {x-team: 7}
      rate: 25 / 5 min
      body: {z: 1, a: [True, ~, 0123, 1.5, "1", 2026-01-01, "{{ .event.name }}"]}
  - {name: b, postgres: {url_file: db, table: Ops.Objects}}
`)
	equal(t, []Route{
		{
			Name: "a", Sources: []string{"deployments.apps", "failed"}, Types: []string{"added", "released"}, Throttle: Throttle{For: 24 * time.Hour},
			Webhook: &Webhook{
				Address: Address{URL: "http://127.0.0.1:1/x"}, Headers: map[string]string{"X-Team": "7"}, Timeout: DefaultTimeout, Rate: Rate{25, 5 * time.Minute},
				Body: `{"z":1,"a":[true,null,"0123",1.5,"1","2026-01-01","{{ .event.name }}"]}`,
			},
		},
		{Name: "b", Postgres: &Postgres{Address: Address{URLFile: "db"}, Table: "ops.objects"}},
	}, c.Routes)
}

func TestRouteMistakes(t *testing.T) {
	const hook = "\n    webhook: {urlFile: u}"
	for route, want := range map[string]string{
		"wen: x" + hook:                       "4: routes[0].wen: unknown key; did you mean when?",
		"filter: x" + hook:                    "4: routes[0].filter: unknown key; a route chooses with when",
		"when:" + hook:                        "4: routes[0].when: has no value",
		"when: changed(spec.replicas)" + hook: "4: routes[0].when: at 1:13: changed() takes a path in quotes",
		`when: changed("spec.containers[0].image")` + hook:        "4: routes[0].when: in changed():",
		`when: event.type == "Warning"` + hook:                    "a Kubernetes Event's own type is object.type",
		`when: event.message == "x"` + hook:                       "event has no field message",
		`when: size(changes)` + hook:                              "must give true or false",
		"webhook: {urlFile: u, rate: 2}":                          "webhook.rate: \"2\" is no rate; write",
		"webhook: {urlFile: u, rate: 0/s}":                        "is no rate",
		"webhook: {urlFile: u, rate: 2/0s}":                       "is no rate",
		"types: [added]\n    when: changed('spec')" + hook:        "changed() is true only on modified",
		"types: [snapshot]" + hook:                                "4: routes[0].types: a snapshot is no news",
		"namespaces: []" + hook:                                   "4: routes[0].namespaces: is empty",
		"sources: [services]" + hook:                              `4: routes[0].sources: this file has no source "services"; it has pods`,
		"throttle: {by: object.x}" + hook:                         "4: routes[0].throttle.by: needs a time",
		"throttle: {for: 10}" + hook:                              "4: routes[0].throttle.for: \"10\" has no unit",
		"types: added":                                            "3: routes[0]: has no destination",
		"slack: {urlFile: u}" + hook:                              "has slack and webhook; give each",
		"slack:":                                                  "routes[0].slack: has no address",
		"slack: {url: http://h/hunter2, urlFile: u}":              "url is set too",
		"slack: {url: h/hunter2}":                                 "4: routes[0].slack.url: is no HTTP URL",
		"slack: {url: 'http://h/a b/hunter2'}":                    "is no HTTP URL",
		"slack: {url: http://h/a,hunter2}":                        "unknown key in column",
		"slack: {urlFile: 'https://h/hunter2'}":                   "wants a file's path",
		"slack: https://h/hunter2":                                "indent url, urlFile or text below it",
		"slack:\n      url: ${SLACK}":                             "variables are not expanded",
		"slack: {urlFile: u, text: '{{ .Object }}'}":              "4: routes[0].slack.text: there is no .Object",
		"webhook: {urlFile: u, secretFile: whsec_hunter2}":        "wants a file's path",
		"webhook: {urlFile: u, timeout: never}":                   "write a time from 1s to 10m",
		"webhook: {urlFile: u, body: '{}'}":                       "wants a map or a list",
		"webhook: {urlFile: u, body: {a: {{ .object.x }}}}":       "4: routes[0].webhook.body.a: YAML reads {{ as a map",
		"webhook: {urlFile: u, body: [1,\n     '{{ end }}']}":     "5: routes[0].webhook.body[1]: not a valid Go template",
		"webhook: {urlFile: u, body: ['{{ token }}']}":            "is the content of tokenFile",
		"webhook: {urlFile: u, headers: {webhook-id: hunter2}}":   "Webhook-Id is set by kubewake",
		"webhook: {urlFile: u, headers: {a: \"hunter2\\nb: c\"}}": "write it on one line",
		"webhook: {urlFile: u, headers: {Authorization:hunter2}}": "with a space after the colon",
		"postgres: {url: 'postgres://u:1/hunter2@h/db'}":          "is no Postgres URL",
		"postgres: {urlFile: u, table: 'a; drop table b'}":        "is no plain table name",
		"when: 'true'\n    postgres: {urlFile: u}":                "4: routes[0].when: a table holds all of its selection",
		"types: added\n    postgres: {urlFile: u}":                "4: routes[0].types: a table holds all",
		"throttle: {for: 1m}\n    postgres: {urlFile: u}":         "4: routes[0].throttle.for: a table holds all",
		"slack: {urlFile: u}\n  - {name: a, slack: {urlFile: u}}": "5: routes[1].name: the route on line 3 is called \"a\" too",
		"slack: {urlFile: u}\n  - slack: {urlFile: u}":            "5: routes[1].name: is missing",
	} {
		_, err := load(t, "sources: [pods]\nroutes:\n  - name: a\n    "+route+"\n")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", route, err, want)
		}
	}
}

func TestPrintHidesARoutesCredentials(t *testing.T) {
	var printed strings.Builder
	if err := mustLoad(t, `routes:
  - {name: a, webhook: {url: "https://hunter2:hunter2@a.test:8443/hunter2?k=hunter2#hunter2", headers: {X-Key: hunter2}}}
  - {name: b, postgres: {url: "postgres://hunter2:hunter2@b.test/hunter2?password=hunter2"}}
`).Print(&printed); err != nil {
		t.Fatal(err)
	}
	if text := printed.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "https://a.test:8443/(hidden)") || !strings.Contains(text, "b.test") {
		t.Error(text)
	}
}

func TestRoutesPageAndSchema(t *testing.T) {
	page := readText(t, routesPage)
	var top schemaNode
	if err := json.Unmarshal([]byte(readText(t, schemaPath)), &top); err != nil {
		t.Fatal(err)
	}
	equal(t, slices.Sorted(slices.Values(routeKeys)), slices.Sorted(maps.Keys(top.Defs["route"].leaves(t, "", map[string]string{}))))
	for _, key := range routeKeys {
		if _, inner, _ := strings.Cut(key, "."); !strings.Contains(page, "| `"+key+"`") && !strings.Contains(page, " `"+inner+"` |") && inner != "url" {
			t.Errorf("no row for %s", key)
		}
	}
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		c, err := Load(Input{Path: write(t, example[1]), NeedRoutes: true, RoutesSuffice: true})
		var printed strings.Builder
		if err != nil || c.Print(&printed) != nil {
			t.Fatalf("%v in:\n%s", err, example[1])
		}
		for _, text := range []string{example[1], printed.String()} {
			var value any
			if err := yaml.Unmarshal([]byte(text), &value); err != nil || schema.Validate(value) != nil {
				t.Errorf("%v %v in:\n%s", err, schema.Validate(value), text)
			}
		}
	}
}
