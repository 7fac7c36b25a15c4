package change

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/event"
)

// lines writes each change as "path: from > to", with "by manager" if it has one.
func lines(changes []event.Change) (all []string) {
	for _, c := range changes {
		line := fmt.Sprintf("%s: %s > %s", c.Path, c.From, c.To)
		if c.Manager != "" {
			line += " by " + c.Manager
		}
		all = append(all, line)
	}
	return all
}

func TestBetween(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"only bookkeeping": {
			`{"metadata":{"resourceVersion":"1","generation":1,"managedFields":[1]}}`, `{"metadata":{"resourceVersion":"2","generation":2,"managedFields":[2]}}`, nil,
		},
		"bookkeeping's names elsewhere": {`{"spec":{"metadata":{"generation":1}}}`, `{"spec":{"metadata":{"generation":2}}}`, []string{"spec.metadata.generation: 1 > 2"}},
		"other spelling":                {`{"a":"<","b":{"x":1,"y":2}}`, ` { "b": {"y": 2, "x": 1}, "a": "\u003c" } `, nil},
		"large integer":                 {`{"n":9007199254740992}`, `{"n":9007199254740993}`, []string{"n: 9007199254740992 > 9007199254740993"}},
		"first label":                   {`{"metadata":{}}`, `{"metadata":{"labels":{"a.io/b":"c"}}}`, []string{`metadata.labels["a.io/b"]:  > "c"`}},
		"a map goes":                    {`{"a":{"b":{"c":1},"":2}}`, `{}`, []string{"a.b.c: 1 > ", `a[""]: 2 > `}},
		"empty map comes":               {`{}`, `{"a":{}}`, []string{"a:  > {}"}},
		"other type":                    {`{"a":{"b":1}}`, `{"a":null}`, []string{`a: {"b":1} > null`}},
		"a list comes":                  {`{}`, `{"a":[1,2]}`, []string{"a:  > [1,2]"}},
		"by position":                   {`{"a":[1,2,3]}`, `{"a":[1,5]}`, []string{"a[1]: 2 > 5", "a[2]: 3 > "}},
		"reordered values":              {`{"a":[1,2,3]}`, `{"a":[3,2,1]}`, []string{"a: [1,2,3] > [3,2,1]"}},
		"by name": {
			`{"c":[{"name":"old"},{"name":"web","image":"1"}]}`, `{"c":[{"name":"web","image":"2"},{"name":"log"}]}`,
			[]string{`c[web].image: "1" > "2"`, `c[log].name:  > "log"`, `c[old].name: "old" > `},
		},
		"by type":          {`{"c":[{"type":"Ready","s":1}]}`, `{"c":[{"type":"Ready","s":2}]}`, []string{"c[Ready].s: 1 > 2"}},
		"reordered names":  {`{"c":[{"name":"a"},{"name":"b"}]}`, `{"c":[{"name":"b"},{"name":"a"}]}`, []string{`c: [{"name":"a"},{"name":"b"}] > [{"name":"b"},{"name":"a"}]`}},
		"new at the front": {`{"c":[{"name":"a"}]}`, `{"c":[{"name":"b"},{"name":"a"}]}`, []string{`c: [{"name":"a"}] > [{"name":"b"},{"name":"a"}]`}},
		"repeated names":   {`{"c":[{"name":"a","v":1},{"name":"a"}]}`, `{"c":[{"name":"a","v":3},{"name":"a"}]}`, []string{"c[0].v: 1 > 3"}},
		"odd names": {
			`{"c":[{"name":"80","v":1},{"name":"a]\n","v":1},{"name":"a.b","v":1}]}`, `{"c":[{"name":"80","v":2},{"name":"a]\n","v":2},{"name":"a.b","v":2}]}`,
			[]string{`c["80"].v: 1 > 2`, `c["a]\n"].v: 1 > 2`, "c[a.b].v: 1 > 2"},
		},
	} {
		got := Between([]byte(c.before), []byte(c.after))
		if diff := cmp.Diff(c.want, lines(got)); diff != "" || got == nil {
			t.Errorf("%s (-want +got): %s", name, diff)
		}
	}
}

func TestOutputStaysInProportionToTheObject(t *testing.T) {
	var leaves []string
	for i := range 1000 {
		leaves = append(leaves, fmt.Sprintf(`"%d":1`, i))
	}
	for name, after := range map[string]string{
		"a long key above many leaves": `{"` + strings.Repeat("k", 100_000) + `":{` + strings.Join(leaves, ",") + `}}`,
		"deep nesting":                 strings.Repeat(`{"a":1,"b":`, 5000) + "1" + strings.Repeat("}", 5000),
	} {
		if got := strings.Join(lines(Between([]byte("{}"), []byte(after))), ""); len(got) > 2*len(after) || len(got) < len(after)/2 {
			t.Errorf("%s: %d bytes of changes for an object of %d", name, len(got), len(after))
		}
	}
}

func TestInside(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     []string
	}{
		{`[{"name":"a","v":1},{"name":"x"}]`, `[{"name":"b"},{"name":"a","v":2}]`, []string{`c[b].name:  > "b" by m`, "c[a].v: 1 > 2 by m", `c[x].name: "x" > `}},
		{`[1,2]`, `[2,1]`, []string{"c: [1,2] > [2,1] by m"}},
		{`1`, `2`, []string{"c: 1 > 2 by m"}},
	} {
		got := Inside(event.Change{Path: "c", From: []byte(c.from), To: []byte(c.to), Manager: "m"})
		if diff := cmp.Diff(c.want, lines(got)); diff != "" {
			t.Errorf("%s to %s (-want +got): %s", c.from, c.to, diff)
		}
	}
}

func TestCap(t *testing.T) {
	many := func(n int, value string) (changes []event.Change) {
		for i := range n {
			changes = append(changes, event.Change{Path: fmt.Sprint("k", i), To: []byte(value)})
		}
		return changes
	}
	quoted := func(text string, n int) string { return `"` + strings.Repeat(text, n) + `"` }
	for name, c := range map[string]struct {
		changes []event.Change
		kept    int
		start   string // of the first value, if that must be cut
	}{
		"none":          {nil, 0, ""},
		"at the limits": {append(many(1, quoted("x", 1022)), many(99, "1")...), 100, ""},
		"too many":      {many(250, "1"), 100, ""},
		"too much":      {many(100, quoted("x", 998)), 32, ""},
		"a long path":   {append([]event.Change{{Path: strings.Repeat("k", 40_000), To: []byte("1")}}, many(2, "1")...), 2, ""},
		"a long text":   {many(1, quoted("€", 500)), 1, "€€€"},
		"escapes":       {many(1, quoted(`\u0001`, 2000)), 1, "\x01\x01"},
		"a long list":   {many(1, "["+strings.Repeat(`"a",`, 500)+"1]"), 1, `["a","a"`},
	} {
		before := lines(c.changes)
		kept, omitted := Cap(c.changes)
		if kept == nil || len(kept) != c.kept || omitted != len(c.changes)-c.kept || !cmp.Equal(before, lines(c.changes)) {
			t.Fatalf("%s: %d kept and %d omitted", name, len(kept), omitted)
		}
		if len(kept) == 0 {
			continue
		}
		first, text := kept[0], ""
		if first.Cut != (c.start != "") || first.From != nil || len(first.To) > maxValueBytes {
			t.Errorf("%s: got %+v", name, first)
		}
		if first.Cut && (json.Unmarshal(first.To, &text) != nil || !strings.HasPrefix(text, c.start) || !strings.HasSuffix(text, "…") || strings.ContainsRune(text, '\uFFFD')) {
			t.Errorf("%s: the value is %s", name, first.To)
		}
	}
}
