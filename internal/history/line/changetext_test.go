package line

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/render"
)

func TestLongValuesShowWhereTheyDiffer(t *testing.T) {
	pad := strings.Repeat("x", 100)
	old, current := ShortValues(pad+"one"+pad, pad+"two"+pad)
	if !strings.Contains(old, "one") || !strings.Contains(current, "two") || len(old) > 60 {
		t.Errorf("%s → %s", old, current)
	}
}

func TestADiffOfTextWithTabsHasOnlyItsLine(t *testing.T) {
	yaml := func(middle string) string {
		text, err := render.DiffableYAML(json.RawMessage(`{"conf": "a\tb\n` + middle + `\nc \\n\u001b\n"}`))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	lines := render.Diff(yaml("one"), yaml("two"), 0)
	if len(lines) != 3 || lines[1].Text != `-  one\n` || lines[2].Text != `+  two\n` {
		t.Errorf("%q", lines)
	}
}
