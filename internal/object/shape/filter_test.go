package shape

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestFilter(t *testing.T) {
	const object = `{"metadata":{"name":"web-1","creationTimestamp":"2026-01-02T03:04:05Z","labels":{"a.b/c":"x","d":"y"},"managedFields":[],
		"annotations":{` + applied + `}},"data":{"k":"hunter2"},"token":"hunter2",
		"spec":{"n":3,"big":9007199254740993,"half":0.5,"on":true,"none":null,"\u00e9":"\u003c","l":[{"image":"a:1"},{"image":"b:2"}]}}`
	for expression, want := range map[string]string{
		`object.kind == "Thing" && object.apiVersion == "v1"`:                    "match",
		`object.spec.n > 2 && object.spec.n < 3.5 && object.spec.half == 0.5`:    "match",
		`object.spec.big == 9007199254740993`:                                    "match",
		`object.spec.big == 9007199254740992`:                                    "no",
		`object.spec.on`:                                                         "match",
		`object.spec.none == null && object.spec["é"] == "<"`:                    "match",
		`object.spec.l.exists(c, c.image.startsWith("b:"))`:                      "match",
		`object.spec.l.map(c, c.image.split(":")[0]).join(",") == "a,b"`:         "match",
		`object.metadata.name.lowerAscii().replace("-", "").matches("^web1$")`:   "match",
		`sets.contains(object.spec.l, [{"image": "a:1"}])`:                       "match",
		`object.metadata.labels == {"d": "y", "a.b/c": "x"}`:                     "match",
		`{"d": "y", "a.b/c": "x"} == object.metadata.labels`:                     "match",
		`object.metadata.labels.map(k, k) == ["a.b/c", "d"]`:                     "match",
		`object.metadata.labels.exists(k, v, k == "d" && v == "y")`:              "match",
		`"d" in object.metadata.labels && size(object.metadata.labels) == 2`:     "match",
		`type(object.spec) == map && object.?status.?x.orValue(1) == 1`:          "match",
		`timestamp(object.metadata.creationTimestamp).getFullYear() == 2026`:     "match",
		`object.data.k == ""`:                                                    "match",
		`has(object.metadata.managedFields) || has(object.metadata.annotations)`: "no",

		`object.status.phase == "Failed"`:        "no",
		`object.status.phase != "Failed"`:        "no",
		`object.spec.none.x == 1`:                "no",
		`object.metadata.labels["nope"] == "x"`:  "no",
		`object.spec.l.exists(c, c.name == "x")`: "no",
		`object.status.x == 1 || object.spec.on`: "match",

		`object.token > 1`:                      "at 1:14: a value has the wrong type",
		`object.token`:                          "gave a string",
		`int(object.token) == 1`:                "cannot be converted",
		`timestamp(object.token) == null`:       "the filter failed",
		`"x".matches(object.token + "(")`:       "regular expression",
		`object.spec.l[5].image == ""`:          "out of range",
		`object.spec.l[object.token] == ""`:     "the filter failed",
		`object.spec.n / (object.spec.n-3) > 0`: "by zero",
	} {
		result := mustShape(t, Options{Filter: expression, Secret: true, Keep: []string{"metadata.name"}}, object)
		if got := string(result.Object); got != head+`"metadata":{"name":"web-1"}}` {
			t.Errorf("%s: the object is %s", expression, got)
		}
		if want == "match" || want == "no" {
			if result.FilterErr != nil || result.Match != (want == "match") {
				t.Errorf("%s: match %v, error %v; want %s", expression, result.Match, result.FilterErr, want)
			}
			continue
		}
		if text := fmt.Sprint(result.FilterErr); !result.Match || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: match %v, error %q; want a match and %q", expression, result.Match, text, want)
		}
	}
}

func bigMap(n int) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":%d`, i, i)
	}
	return `{"m":{` + strings.Join(members, ",") + `}}`
}

func TestFilterOnALargeMap(t *testing.T) {
	result := mustShape(t, Options{Filter: `object.m.all(k, "k" + string(object.m[k]) == k) && !("x" in object.m)`}, bigMap(200))
	if !result.Match || result.FilterErr != nil {
		t.Errorf("match %v, error %v", result.Match, result.FilterErr)
	}
}

func TestFilterStopsAtItsLimits(t *testing.T) {
	object := `{"text":"` + strings.Repeat("a", 100_000) + `",` + bigMap(100)[1:]
	for expression, want := range map[string]string{
		`object.m.exists(a, object.text.contains(a + "a long text to look for, again and again"))`: "cost limit of 1000000",
		`object.m.exists(a, object.m.exists(b, object.m.exists(c, a + b == c)))`:                   "limit of 20000 steps",
	} {
		if result := mustShape(t, Options{Filter: expression}, object); !result.Match || !strings.Contains(fmt.Sprint(result.FilterErr), want) {
			t.Errorf("%s: match %v, error %v", expression, result.Match, result.FilterErr)
		}
	}
}

func TestCheckFilter(t *testing.T) {
	for expression, want := range map[string]string{
		`object.status.phase = "x"`:  "at 1:21",
		`status.phase == "x"`:        "fields start with `object.`",
		`size(object)`:               "true or false",
		`object.kind.matches("(")`:   "invalid matches argument",
		strings.Repeat(" ", 1<<14+1): "the limit is 16384",
		strings.Repeat("object.l.all(x, ", 12) + "x == 1" + strings.Repeat(")", 12): "nest fewer loops",
	} {
		if err := CheckFilter(expression); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.40s: got %v, want %q on one line", expression, err, want)
		}
	}
}

func TestOneShaperServesManyGoroutines(t *testing.T) {
	s := mustNew(t, Options{Filter: "object.n % 2 == 0", Drop: []string{"x"}})
	var done sync.WaitGroup
	for n := range 8 {
		done.Go(func() {
			for range 50 {
				got, err := s.Shape(nil, fmt.Appendf(nil, `{"x":1,"n":%d}`, n))
				if err != nil || got.Match != (n%2 == 0) || string(got.Object) != fmt.Sprintf(`%s"n":%d}`, head, n) {
					t.Errorf("%d: got %s, match %v, error %v", n, got.Object, got.Match, err)
				}
			}
		})
	}
	done.Wait()
}
