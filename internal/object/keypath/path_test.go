package keypath

import (
	"strings"
	"testing"
)

func TestParsePlain(t *testing.T) {
	for path, want := range map[string]string{
		`spec`: "", `.spec.a-b_c`: "", `$.spec`: "", `a[*][*].b`: "", `a.*.b`: "", `a["x\"]"].b`: "", `a['x.y']`: "", `a.["x"]`: "",
		``:                           "key is missing",
		`a..b`:                       "key is missing",
		`a.`:                         "key is missing",
		`a[0]`:                       "single elements",
		`a["x"`:                      "quoted key",
		`a[*]b`:                      `put "."`,
		`a, b`:                       "item of its own",
		`a.example.com/x`:            "must be quoted",
		`metadata.labels.a.b`:        "quote a key",
		strings.Repeat(".a", 33)[1:]: "limit is 32",
	} {
		if _, err := ParsePlain(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
