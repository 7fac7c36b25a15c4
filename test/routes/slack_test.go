package routes

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// mockSlack answers as Slack's documentation says that an incoming webhook does: 400 for a payload
// with no text or a section past 3,000 characters, and 429 for more than a message a second.
func mockSlack() testenv.Answer {
	last := map[string]time.Time{}
	return func(d testenv.Delivery, header http.Header) int {
		if d.At.Sub(last[d.Path]) < time.Second {
			header.Set("Retry-After", "1")
			return http.StatusTooManyRequests
		}
		last[d.Path] = d.At
		if d.Header.Get("Content-Type") != "application/json" || !json.Valid(d.Body) || gjson.GetBytes(d.Body, "text").Str == "" {
			return http.StatusBadRequest
		}
		for _, block := range gjson.GetBytes(d.Body, "blocks").Array() {
			if size := utf8.RuneCountInString(block.Get("text.text").Str); block.Get("type").Str != "section" || size < 1 || size > 3000 {
				return http.StatusBadRequest
			}
		}
		return http.StatusOK
	}
}

func TestSlack(t *testing.T) {
	r := newRig(t)
	r.receiver.SetAnswer(mockSlack())
	r.run(`sources:
- {resource: configmaps, namespaces: [$NS]}
- {resource: secrets, namespaces: [$NS], secretData: true, changes: true}
routes:
- {name: default, slack: {url: $URL/default}}
- {name: custom, sources: [configmaps], slack: {url: $URL/custom, text: "<!here> *{{ .event.name }}* {{ .object.data.v }}"}}`, 2)
	r.put("a", "<!channel> *now* <http://127.0.0.1|here>")
	r.put("a", strings.Repeat("&", 5000))
	for _, value := range []string{"aHVudGVyMg==", "aHVudGVyMw=="} {
		kube.Apply(t, r.ns, "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: "+value+"}}")
	}

	custom := fields(r.accepted("/custom", 2), "blocks.0.text.text")
	equal(t, "<!here> *a* &lt;!channel&gt; ∗now∗ &lt;http://127.0.0.1|here&gt;", custom[0])
	has(t, custom[1], "&amp;&amp;…")
	all := r.accepted("/default", 4)
	has(t, strings.Join(fields(all, "text"), "\n"), "*prod*: ConfigMap `"+r.ns+"/a` added\n", "• `data.v` changed", "Secret `"+r.ns+"/s` modified by testenv", "• `data.password` changed")
	lacks(t, strings.Join(fields(all, "@this"), "\n"), "<", "channel", "hunter", "aHVudGVy")
	equal(t, []string{"true"}, slices.Compact(fields(all, "blocks.0.text.verbatim")))
	equal(t, len(r.receiver.Tries()), len(r.receiver.Accepted()))
}

func TestSlackGoesOnBesideAnObjectThatFails(t *testing.T) {
	r := newRig(t)
	r.failWhere("bad", http.StatusInternalServerError)
	r.run(configMaps+`routes: [{name: chat, slack: {url: $URL/, text: "{{ .event.name }} {{ .object.data.v }}"}}]`, 1)
	r.count("bad", 2)
	r.count("good", 2)
	equal(t, []string{"good 0", "good 1"}, fields(r.accepted("/", 2), "text"))
	r.shows(r.bridge, "routes.0.[backlog,failing.#.object]", `[2,["prod/configmaps `+r.ns+`/bad"]]`)
}

func TestSlackKeepsItsOrderThroughALongOutage(t *testing.T) {
	r := newRig(t)
	r.receiver.Fail(http.StatusServiceUnavailable)
	r.run(configMaps+`routes: [{name: chat, slack: {url: $URL/, text: "{{ .event.name }} {{ .object.data.v }}"}}]`, 1)
	r.count("a", 2)
	r.put("b", "0")
	r.put("a", "2")
	r.shows(r.bridge, "routes.0.failing.#", "2")
	r.receiver.Heal()
	equal(t, 0, r.bridge.Stop(t)) // A new start spares the wait for the next try.
	r.bridge.Again(t)
	equal(t, []string{"a 0", "a 1", "b 0", "a 2"}, fields(r.accepted("/", 4), "text"))
}
