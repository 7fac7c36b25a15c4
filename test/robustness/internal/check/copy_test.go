package check

import (
	"fmt"
	"strings"
	"testing"
)

func TestCompareCopy(t *testing.T) {
	form := func(uid string, revision int, size string) []byte {
		return fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":"%d","labels":{"tier":"web"}},"data":{"colour":"red","size":%q,"status":"x"}}`, uid, revision, size)
	}
	truth := changes("a a1 web red 1 x", "a a1 web red 2 x", "b b1 db red 1 x", "c c1 web red 1 x", "c c1 gone")
	final := Final(script{}.render(truth, narrow))
	a, b, c := Place{"w", "shop", "a"}, Place{"w", "shop", "b"}, Place{"w", "shop", "c"}
	if err := final.Compare(Copy{a: form("a1", 2, "2")}); err != nil {
		t.Errorf("a right copy: %v", err)
	}
	for want, have := range map[string]Copy{
		"a} is missing":       {},
		"a} is at revision 1": {a: form("a1", 1, "2")},
		"a} is at revision 2": {a: form("a1", 2, "1")},
		"b} is extra":         {a: form("a1", 2, "2"), b: form("b1", 3, "1")},
		"c} is extra":         {a: form("a1", 2, "2"), c: form("c1", 4, "1")},
	} {
		if err := final.Compare(have); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
