package change

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// managed returns managedFields from managers, each followed by its fieldsV1.
func managed(pairs ...string) []byte {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		entries = append(entries, fmt.Sprintf(`{"manager":%q,"fieldsType":"FieldsV1","fieldsV1":%s}`, pairs[i], pairs[i+1]))
	}
	return ManagedFields([]byte(`{"metadata":{"managedFields":[` + strings.Join(entries, ",") + `]}}`))
}

func TestManagers(t *testing.T) {
	const web, log = `"k:{\"name\":\"web\"}"`, `"k:{\"name\":\"log\"}"`
	for name, c := range map[string]struct {
		before, after string
		fields        []byte
		want          []string
	}{
		"each field has its owner": {
			`{"a":1,"b":1,"c":1}`, `{"a":2,"b":2,"c":2}`, managed("x", `{"f:a":{}}`, "y", `{"f:b":{}}`), []string{"x", "y", ""},
		},
		"a removal has none":   {`{"a":{"b":1}}`, `{"a":{}}`, managed("x", `{"f:a":{}}`), []string{""}},
		"shared by two":        {`{"a":1}`, `{"a":2}`, managed("x", `{"f:a":{}}`, "y", `{"f:a":{}}`), []string{""}},
		"two entries of one":   {`{"a":1}`, `{"a":2}`, managed("x", `{"f:a":{}}`, "x", `{"f:a":{}}`), []string{"x"}},
		"an empty set":         {`{"a":1}`, `{"a":2}`, managed("x", `{}`), []string{""}},
		"no managedFields":     {`{"a":1}`, `{"a":2}`, nil, []string{""}},
		"in an atomic map":     {`{"s":{"app":"a"}}`, `{"s":{"app":"b"}}`, managed("x", `{"f:s":{}}`), []string{"x"}},
		"in an atomic list":    {`{"args":["a"]}`, `{"args":["b"]}`, managed("x", `{"f:args":{}}`), []string{"x"}},
		"in a map of another":  {`{"r":{"a":1}}`, `{"r":{"a":2,"b":2}}`, managed("x", `{"f:r":{}}`, "y", `{"f:r":{"f:a":{}}}`), []string{"y", ""}},
		"in a map once empty":  {`{"r":{}}`, `{"r":{"cpu":1}}`, managed("x", `{"f:r":{}}`), []string{""}},
		"beside owned fields":  {`{"m":{"a":1}}`, `{"m":{"a":1,"b":2}}`, managed("x", `{"f:m":{".":{},"f:a":{}}}`), []string{""}},
		"a key with a dot":     {`{}`, `{"l":{"a.io/b":"c"}}`, managed("x", `{"f:l":{".":{},"f:a.io/b":{}}}`), []string{"x"}},
		"an item of a set":     {`{"f":["a"]}`, `{"f":["a","<b>"]}`, managed("x", `{"f:f":{"v:\"a\"":{}}}`, "y", `{"f:f":{"v:\"\\u003cb\\u003e\"":{}}}`), []string{"y"}},
		"an item by its index": {`{"f":[1,2]}`, `{"f":[1,3]}`, managed("x", `{"f:f":{"i:1":{}}}`), []string{"x"}},
		"a new list":           {`{}`, `{"c":[{"name":"web"}]}`, managed("x", `{"f:c":{".":{},`+web+`:{".":{},"f:name":{}}}}`), []string{"x"}},
		"an item by name": {
			`{"c":[{"name":"log"},{"name":"web","image":"1"}]}`, `{"c":[{"name":"log"},{"name":"web","image":"2"}]}`,
			managed("x", `{"f:c":{`+log+`:{"f:image":{}},`+web+`:{".":{},"f:name":{}}}}`, "y", `{"f:c":{`+web+`:{"f:image":{}}}}`), []string{"y"},
		},
		"an item whose key is not its name": {
			`{"p":[{"name":"http","port":80,"protocol":"TCP","to":1}]}`, `{"p":[{"name":"http","port":80,"protocol":"TCP","to":2}]}`,
			managed("x", `{"f:p":{"k:{\"port\":80,\"protocol\":\"UDP\"}":{"f:to":{}}}}`, "y", `{"f:p":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{"f:to":{}}}}`), []string{"y"},
		},
		"an item put in front": {
			`{"c":[{"name":"web"}]}`, `{"c":[{"name":"log"},{"name":"web"}]}`,
			managed("x", `{"f:c":{".":{},`+web+`:{".":{},"f:name":{}}}}`, "y", `{"f:c":{`+log+`:{".":{},"f:name":{}}}}`), []string{"y"},
		},
		"only another order": {
			`{"c":[{"name":"web"},{"name":"log"}]}`, `{"c":[{"name":"log"},{"name":"web"}]}`,
			managed("x", `{"f:c":{".":{},`+web+`:{".":{},"f:name":{}},`+log+`:{".":{},"f:name":{}}}}`), []string{""},
		},
		"a binding": {
			`{"kind":"Pod","spec":{},"status":{"conditions":[{"type":"PodScheduled","status":"False"}]}}`,
			`{"kind":"Pod","spec":{"nodeName":"n"},"status":{"conditions":[{"type":"PodScheduled","status":"True"}]}}`,
			managed("x", `{"f:status":{"f:conditions":{"k:{\"type\":\"PodScheduled\"}":{"f:status":{}}}}}`), []string{"", ""},
		},
		"a port that came with the type": {
			`{"kind":"Service","spec":{"type":"ClusterIP","ports":[{}]}}`, `{"kind":"Service","spec":{"type":"NodePort","ports":[{"nodePort":1}]}}`,
			managed("x", `{"f:spec":{"f:type":{},"f:ports":{"i:0":{"f:nodePort":{}}}}}`), []string{"x", "x"},
		},
		"another order of an atomic list": {`{"a":[1,2]}`, `{"a":[2,1]}`, managed("x", `{"f:a":{}}`), []string{"x"}},
	} {
		var got []string
		for _, change := range Attributed([]byte(c.before), []byte(c.after), c.fields) {
			got = append(got, change.Manager)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got): %s", name, diff)
		}
	}
}

func TestManagersAreSortedAndNamedOnce(t *testing.T) {
	fields := managed("z", `{"f:a":{},"f:c":{}}`, "idle", `{"f:e":{}}`, "b", `{"f:b":{}}`, "z", `{}`)
	changes := Attributed([]byte(`{}`), []byte(`{"a":1,"b":1,"c":1,"d":1}`), fields)
	if got := fmt.Sprint(Managers(changes), Owners(fields), Owners(nil)); got != "[b z] [b idle z] []" {
		t.Errorf("got %s", got)
	}
}
