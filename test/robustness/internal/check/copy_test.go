package check

import (
	"strings"
	"testing"
)

func TestCompareCopy(t *testing.T) {
	truth := changes("a a1 web red 1 x", "a a1 web red 2 x", "a a1 web red 2 y", "b b1 db red 1 x", "c c1 web red 1 x", "c c1 gone")
	skipping, exact := Final(script{}.render(truth, wide)), Final(script{}.render(truth, narrow))
	a, b, c := Place{"w", "shop", "a"}, Place{"w", "shop", "b"}, Place{"w", "shop", "c"}
	newest := Item{"a1", "3", nil}
	for _, test := range []struct {
		cluster Cluster
		have    Copy
		want    string
	}{
		{exact, Copy{a: newest}, ""},
		{skipping, Copy{a: {"a1", "2", []byte(`{"data":{"size":"2"}}`)}}, ""},
		{skipping, Copy{a: {"a1", "2", []byte(`{"data":{"size":"1"}}`)}}, "wrong content"},
		{skipping, Copy{a: {"a1", "1", nil}}, "is a1/1, not a1/3"},
		{exact, Copy{a: {"a1", "2", nil}}, "is a1/2, not a1/3"},
		{exact, Copy{a: {"a0", "3", nil}}, "is a0/3, not a1/3"},
		{exact, Copy{}, "a} is missing"},
		{exact, Copy{a: newest, b: {"b1", "4", nil}}, "b} is extra"},
		{exact, Copy{a: newest, c: {"c1", "5", nil}}, "c} is extra"},
	} {
		err := test.cluster.Compare(test.have)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: want %q, got %v", test.have, test.want, err)
		}
	}
}
