package fielddiff

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBetween(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		want          []Change
	}{
		"only bookkeeping": {`{"metadata":{"resourceVersion":"1","managedFields":[1]}}`, `{"metadata":{"resourceVersion":"2","managedFields":[2]}}`, nil},
		"other spelling":   {`{"a":"<","b":{"x":1,"y":2}}`, `{"b":{"y":2,"x":1},"a":"\u003c"}`, nil},
		"large integer":    {`{"n":9007199254740992}`, `{"n":9007199254740993}`, []Change{{"n", "9007199254740992", "9007199254740993"}}},
		"first label":      {`{"metadata":{}}`, `{"metadata":{"labels":{"a.io/b":"c"}}}`, []Change{{`metadata.labels["a.io/b"]`, "", `"c"`}}},
		"removed field":    {`{"a":1,"":2}`, `{"a":1}`, []Change{{`[""]`, "2", ""}}},
		"empty map comes":  {`{}`, `{"a":{}}`, []Change{{"a", "", "{}"}}},
		"other type":       {`{"a":{"b":1}}`, `{"a":null}`, []Change{{"a", `{"b":1}`, "null"}}},
		"by position":      {`{"a":[1,2,3]}`, `{"a":[1,5]}`, []Change{{"a[1]", "2", "5"}, {"a[2]", "3", ""}}},
		"by name": {
			`{"c":[{"name":"web","image":"1"}]}`, `{"c":[{"name":"log"},{"name":"web","image":"2"}]}`,
			[]Change{{"c[log].name", "", `"log"`}, {"c[web].image", `"1"`, `"2"`}},
		},
		"by type": {
			`{"c":[{"type":"A","s":1},{"type":"Ready","s":1}]}`, `{"c":[{"type":"Ready","s":2},{"type":"A","s":1}]}`,
			[]Change{{"c[Ready].s", "1", "2"}},
		},
		"repeated names": {`{"c":[{"name":"a","v":1},{"name":"a","v":2}]}`, `{"c":[{"name":"a","v":3},{"name":"a","v":2}]}`, []Change{{"c[0].v", "1", "3"}}},
	} {
		if diff := cmp.Diff(c.want, Between([]byte(c.before), []byte(c.after))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
