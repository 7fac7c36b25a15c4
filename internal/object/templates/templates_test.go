package templates

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/object/shape"
)

var data = NewData(shape.Facts{
	Object:  []byte(`{"name":"a\"<b>\n","n":9007199254740993,"half":0.5,"none":null,"secret":"hunter2","labels":{"x/y":"z"},"list":[{"k":"v"},2]}`),
	Changes: []byte(`[{"path":"p","to":1}]`),
	Event:   []byte(`{"type":"added","managers":["a","b"]}`),
}, "")

func TestRun(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .object.n }} {{ .object.half }} {{ .object.labels }}`:                                  `9007199254740993 0.5 {"x/y":"z"}`,
		`[{{ .object.x }}{{ .object.x.y }}{{ .object.none.y }}{{ .previous.a.b }}]`:                `[]`,
		`[{{ printf "%s%d" .object.x .object.y }}{{ print .object.x }}{{ .object.x | urlquery }}]`: `[]`,
		`[{{ index .object.x "a" 1 }}{{ index .object.list 5 }}{{ (index .object "x").y }}]`:       `[]`,
		`{{ len .object.x }} {{ len .object.list }} {{ index .object.list 0 "k" }}`:                `0 2 v`,
		`{{ range .changes }}{{ .path }}:{{ .from }}>{{ .to }} {{ $.event.type }}{{ end }}`:        `p:>1 added`,
		`{{ define "d" }}{{ .x }}{{ end }}[{{ template "d" .object }}{{ $v := .object.x }}{{$v}}]`: `[]`,
		`{{ .object.x | default "-" }} {{ join "+" .event.managers }} {{ truncate 3 "äöüß" }}`:     `- a+b äö…`,
		`{{ if eq .object.x "a" }}a{{ else if gt .object.n 3 }}{{ upper .event.type }}{{ end }}`:   `ADDED`,
	} {
		compiled, err := Compile("t", text, Options{})
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got, err := compiled.Run(data); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .objcet.a }}`:                      "there is no .objcet",
		`{{ with .object }}{{ $.a }}{{ end }}`: "there is no .a",
		`{{ .event.message }}`:                 "the object's own fields start with .object",
		`{{ object.a }}`:                       "a field starts with a dot",
		`{{ .object.labels.a-b }}`:             "index .object.metadata.labels",
		`{{ if .object }}`:                     "has its end",
	} {
		if _, err := Compile("t", text, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestFailuresQuoteNoValue(t *testing.T) {
	for _, text := range []string{
		`{{ range .object.secret }}{{ end }}`, `{{ .object.secret.x }}`, `{{ eq .object .object }}`, `{{ truncate .object.secret 1 }}`,
		`{{ range 1000000 }}{{ $.object.secret }}{{ end }}`,
	} {
		compiled, err := Compile("body.x", text, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := compiled.Run(data); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "body.x") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestDocumentKeepsTextInItsString(t *testing.T) {
	d, err := CompileDocument("body", `{"z":"{{ .object.name }}","{{ k }}":[1,true,null,{},"{{ token }}"]}`, Options{Token: func() string { return "t" }})
	if err != nil {
		t.Fatal(err)
	}
	got, err := d.Run(data)
	if want := `{"z":"a\"<b>\n","{{ k }}":[1,true,null,{},"t"]}`; string(got) != want || err != nil || d.Uses != (Uses{Token: true}) {
		t.Errorf("got %s, %v, %+v; want %s", got, err, d.Uses, want)
	}
}
