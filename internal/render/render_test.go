package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const hostile = "a\x1b[2J\n\r\t\x7f\u009b\u202e\U000e0001 é"

func TestText(t *testing.T) {
	if got, want := Text(hostile+"\xff\ufffd"), `a\x1b[2J\n\r\t\x7f\u009b\u202e\U000e0001 é\xff`+"\ufffd"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Lines("a\x1b\n\tb"), "a\\x1b\n    b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDocumentsAreInertAndKeepTheirValue(t *testing.T) {
	want := map[string]string{hostile: hostile, "no": "no", "number": "0123", "lines": "a\n b\n", "empty": "", "<<": "<<"}
	raw, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var asJSON, asYAML strings.Builder
	if err := JSON(&asJSON, json.RawMessage(raw)); err != nil {
		t.Fatal(err)
	}
	if err := YAML(&asYAML, raw); err != nil {
		t.Fatal(err)
	}
	for _, doc := range []string{asJSON.String(), asYAML.String()} {
		if Lines(doc) != doc {
			t.Errorf("control characters in %q", doc)
		}
	}
	fromYAML, err := yaml.YAMLToJSON([]byte(asYAML.String()))
	if err != nil {
		t.Fatal(err)
	}
	for _, doc := range []string{asJSON.String(), string(fromYAML)} {
		var got map[string]string
		if err := json.Unmarshal([]byte(doc), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestYAMLKeepsOrderAndDigits(t *testing.T) {
	var out strings.Builder
	if err := YAML(&out, []byte(`{"z":[123456789012345678901234567890,true,null],"a":{}}`)); err != nil {
		t.Fatal(err)
	}
	if want := "---\nz:\n  - 123456789012345678901234567890\n  - true\n  - null\na: {}\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestColoursDoNotShiftColumns(t *testing.T) {
	var out strings.Builder
	long := strings.Repeat("x", maxColumn+1)
	rows := [][]Cell{{{"é", Red}, {Text: "1"}, {}}, Cells("a\nb", "2"), Cells(long, "3")}
	if err := (Screen{Writer: &out, color: true}).Table(rows); err != nil {
		t.Fatal(err)
	}
	if want := "\x1b[31mé\x1b[0m     1\na\\nb  2\n" + long + "  3\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
