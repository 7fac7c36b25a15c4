package main

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/event"
)

func TestStatistics(t *testing.T) {
	var thousand series
	for i := range 1000 {
		thousand = append(thousand, float64(1000-i))
	}
	got := []any{
		series{9, 1, 2}.median(), series{4, 1, 2, 9}.median(), series{7}.percentile(99), thousand.percentile(99), thousand[:50].percentile(99),
		series{4, 2, 5}.rates(20_000).show("/s"), series{2, 2}.microsEach(20_000).show(" µs"),
		figure(0.04449), figure(999.6), figure(1234567), figure(0), series{9, 1, 2, 4, 6}.medians(3),
	}
	want := []any{2.0, 3.0, 7.0, 990.0, 1000.0, "5,000/s (4,000–10,000)", "100 µs", "0.0445", "1,000", "1,230,000", "0", series{2, 5}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestVerdicts(t *testing.T) {
	var r report
	r.compare("a", "/s", series{400, 800, 500}, "baseline", series{100, 200, 100}, atLeast(4))
	r.compare("b", "/s", series{399.99}, "baseline", series{100}, atLeast(4))
	r.compare("c", " s", series{1, 2, 64}, "baseline", series{16, 16, 16}, atMost(1.0/8))
	r.compare("d", " s", series{1}, "plain", series{2}, noTarget)
	r.bound("e", " MiB", series{150}, under(150))
	r.bound("f", "", series{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 90}, under(11))
	want := `| work | kubewake | beside | ratio | target | result |
| --- | --- | --- | --- | --- | --- |
| a | 500/s | baseline: 100/s | 4× (4–5) | at least 4× | met |
| b | 400/s | baseline: 100/s | 4× | at least 4× | **short** |
| c | 2 s | baseline: 16 s | 0.125× (0.0625–4) | at most 0.125× | unclear |
| d | 1 s | plain: 2 s | 0.5× |  |  |
| e | 150 MiB |  |  | under 150 MiB | **short** |
| f | 6 (2–10) |  |  | under 11 | met |
`
	if diff := cmp.Diff(want, r.table()); diff != "" {
		t.Error(diff)
	}
}

func TestCompleteness(t *testing.T) {
	a, b := version{"shop", "a", "u1", "5"}, version{"shop", "b", "u2", "6"}
	stale := version{"shop", "b", "u2", "4"}
	state := []version{a, b}
	digest := event.Digest(0).Toggle("u1", "5").Toggle("u2", "6")

	type message struct {
		kind event.Type
		body string
	}
	bare := func(v version) message {
		return message{"", fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q,"uid":%q,"resourceVersion":%q}}`, v.namespace, v.name, v.uid, v.resourceVersion)}
	}
	put := func(v version) message {
		return message{event.TypeSnapshot, `{"data":{"object":` + bare(v).body + `}}`}
	}
	marker := func(reason string, count int, digest event.Digest) message {
		return message{event.TypeResyncEnd, fmt.Sprintf(`{"data":{"reason":%q,"count":%d,"digest":%q}}`, reason, count, digest)}
	}
	good := marker("initial", 2, digest)
	for name, tc := range map[string]struct {
		messages []message
		want     string
	}{
		"complete":       {[]message{{event.TypeHeartbeat, "{}"}, put(b), put(a), good}, "<nil>"},
		"bare objects":   {[]message{bare(a), bare(b), good}, "<nil>"},
		"empty":          {nil, "2 missing"},
		"one missing":    {[]message{put(a), good}, "1 missing, such as shop/b@6"},
		"one twice":      {[]message{put(a), put(b), put(a), good}, "1 repeated, such as shop/a@5"},
		"stale":          {[]message{put(a), put(stale), good}, "1 unexpected, such as shop/b@4"},
		"no object":      {[]message{put(a), {event.TypeSnapshot, `{"data":{"ref":{"name":"b"}}}`}, good}, "1 missing"},
		"false delete":   {[]message{put(a), put(b), {event.TypeDeleted, put(b).body}, good}, "1 unexpected"},
		"no marker":      {[]message{put(a), put(b)}, "0 resyncs"},
		"listed twice":   {[]message{put(a), put(b), good, good}, "2 resyncs"},
		"another reason": {[]message{put(a), put(b), marker("expired", 2, digest)}, "reason is expired"},
		"wrong count":    {[]message{put(a), put(b), marker("initial", 3, digest)}, "say 3 objects"},
		"wrong digest":   {[]message{put(a), put(b), marker("initial", 2, 1)}, "digest 0000000000000001"},
	} {
		var c content
		for _, m := range tc.messages {
			c.add(m.kind, []byte(m.body))
		}
		err := c.holdsExactly(state)
		if err == nil {
			err = c.endsWith(1, event.ReasonInitial, state)
		}
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %s", name, err, tc.want)
		}
	}
}

func TestSpliceKeepsTheProse(t *testing.T) {
	page := func(table string) string {
		return "before\n" + beginMarker + "\n\n" + table + "\n" + endMarker + "\nafter\n"
	}
	if got, err := splice(page("old\n"), "new\n"); got != page("new\n") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := splice(endMarker+beginMarker, "new"); err == nil {
		t.Error("a page with its markers in the wrong order was accepted")
	}
}

func TestChartIsToScale(t *testing.T) {
	r := report{panels: []panel{{"a < b", [...]float64{50, 200, 100}}}}
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(r.chart()), &svg); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(svg.Rects[1:]), "[{115.0} {460.0} {230.0}]"; got != want {
		t.Errorf("bars are %s, want %s", got, want)
	}
}
