package post

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

func notice(t *testing.T, kind, data string) *rule.Notice {
	t.Helper()
	n := &rule.Notice{ID: "id", Type: kind, Key: wire.Key{Cluster: "prod", Source: "s", Namespace: "shop", Name: "web"}}
	n.Envelope = event.Envelope{Type: event.Type("io.kubewake.object." + kind), Data: []byte(data)}
	if err := json.Unmarshal([]byte(data), &n.Data); err != nil {
		t.Fatal(err)
	}
	n.Previous = n.Data.Previous
	return n
}

func TestDefaultSlackText(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, c := range []struct{ kind, data, want string }{
		{"deleted", `{"ref":{"kind":"Pod"},"inferred":true}`, "*prod*: Pod `shop/web` deleted, as a new list showed"},
		{"released", `{"ref":{"kind":"Pod"},"reason":"selector"}`, "*prod*: Pod `shop/web` released (selector)"},
		{"gap", `{"reason":"expired"}`, "*prod*: `s in shop` was listed again (expired), so single changes may be missing here."},
		{"modified", `{"ref":{"kind":"Pod"},"object":{}}`, "*prod*: Pod `shop/web` modified\nWhat changed is not known: the stream no longer has the earlier form."},
		{
			"modified", `{"ref":{"apiVersion":"v1","kind":"Pod"},"managers":["helm"],"previous":{"spec":{"containers":[{"name":"a","image":"` + long + `1"}],"paused":true}},
			"object":{"spec":{"containers":[{"name":"a","image":"` + long + `2"}],"nodeName":"x\ny"}}}`,
			"*prod*: Pod `shop/web` modified by helm\n• `spec.containers[a].image`: `…" + long[:20] + "1` → `…" + long[:20] + "2`\n• `spec.nodeName` set to `x⏎y`\n• `spec.paused` removed, was `true`",
		},
		// A list that was reordered, and one that came, each hold an image beside a password.
		{
			"modified", `{"ref":{"apiVersion":"v1","kind":"Pod"},"previous":{"spec":{"containers":[{"name":"a","image":"1","env":[{"name":"P","value":"hunter2"}]},{"name":"b"}]}},
			"object":{"spec":{"containers":[{"name":"b"},{"name":"a","image":"2","env":[{"name":"P","value":"hunter3"}]}],"initContainers":[{"name":"i","image":"3","args":["hunter2"]}]}}}`,
			"*prod*: Pod `shop/web` modified\n• `spec.containers[a].image`: `1` → `2`\n• `spec.containers[a].env[P].value` changed\n" +
				"• `spec.initContainers[i].name` added\n• `spec.initContainers[i].image` set to `3`\n• `spec.initContainers[i].args` added",
		},
		// A safe name makes no value safe in a custom resource, a map's key or an annotation.
		{
			"modified", `{"ref":{"apiVersion":"apps.example.com/v1","kind":"Pod"},"previous":{"spec":{"replicas":"hunter2"}},"object":{"spec":{"replicas":"hunter3"}}}`,
			"*prod*: Pod `shop/web` modified\n• `spec.replicas` changed",
		},
		{
			"modified", `{"ref":{"apiVersion":"v1","kind":"ConfigMap"},"previous":{},"object":{"data":{"image":"hunter2"},"metadata":{"annotations":{"spec.replicas":"hunter2"}}}}`,
			"*prod*: ConfigMap `shop/web` modified\n• `data.image` added\n• `metadata.annotations[\"spec.replicas\"]` added",
		},
		{
			"added", `{"ref":{"apiVersion":"v1","kind":"Event"},"object":{"type":"Warning","reason":"Unhealthy","message":"hunter2","source":{"component":"kubelet"},"involvedObject":{"kind":"Node","name":"n"}}}`,
			"*prod*: Warning Unhealthy on Node `n`",
		},
		{
			"added", `{"ref":{"apiVersion":"v1","kind":"Event"},"object":{"type":"Normal","reason":"Created","message":"hunter2","source":{"component":"operator"},"involvedObject":{"kind":"Node","name":"n"}}}`,
			"*prod*: Normal Created on Node `n`",
		},
		{
			"modified", `{"ref":{"kind":"Secret"},"previous":{"data":{"a":"hunter2","b":"hunter2"}},"object":{"data":{"a":"hunter3"},"note":"hunter3"}}`,
			"*prod*: Secret `shop/web` modified\n• `data.a` changed\n• `data.b` removed\n• `note` added",
		},
		{
			"added", `{"ref":{"apiVersion":"events.k8s.io/v1","kind":"Event"},"object":{"reportingController":"kubelet","type":"Warning","reason":"BackOff","note":"a\n<b>","regarding":{"kind":"Node","name":"n"}}}`,
			"*prod*: Warning BackOff on Node `n`\n> a &lt;b&gt;",
		},
	} {
		if got := slackMarkup.summary(notice(t, c.kind, c.data)); got != c.want {
			t.Errorf("got:\n%s\nwant:\n%s", got, c.want)
		}
	}
}

func TestASummaryHasEveryPathThatFits(t *testing.T) {
	for keys, end := range map[int]string{30: "• data.k29 added", 1000: " more"} {
		data := make([]string, keys)
		for i := range data {
			data[i] = fmt.Sprintf(`"k%d":"v"`, i)
		}
		got := plainText.summary(notice(t, "modified", `{"ref":{},"previous":{},"object":{"data":{`+strings.Join(data, ",")+`}}}`))
		if !strings.HasSuffix(got, end) || fitSection(got) != got {
			t.Errorf("%d keys give:\n%s", keys, got)
		}
	}
}

func TestEscapeSlack(t *testing.T) {
	for text, want := range map[string]string{
		"<!channel> <@U1> <http://x|y> &amp;": "&lt;!channel&gt; &lt;@U1&gt; &lt;http://x|y&gt; &amp;amp;",
		"*a* _b_ ~c~ `d` A_B_C __e":           "∗a∗ ＿b＿ ∼c∼ ˋdˋ A_B_C ＿＿e",
		"a\r\n> b":                            "a\n|&gt; b",
		":fire::x: 12:30:45 web:v1 @here":     ":|fire:|:|x:| 12:30:45 web:v1 @|here",
		"a\u202eb\x1b":                        "a\ufffdb\ufffd",
	} {
		if got := escapeSlack(text); strings.ReplaceAll(got, joiner, "|") != want {
			t.Errorf("%q gives %+q, want %q with | for a joiner", text, got, want)
		}
	}
}

func TestFitSection(t *testing.T) {
	for _, unit := range []string{"&amp;", "😀", "x"} {
		for lead := range 6 {
			got := fitSection(strings.Repeat("x", lead) + strings.Repeat(unit, 4000))
			if size := len(utf16.Encode([]rune(got))); size > slackSection || size < slackSection-5 || !strings.HasSuffix(got, unit+"…") {
				t.Errorf("%d long, ending in %q", size, got[len(got)-12:])
			}
		}
	}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, content)
	return path
}

func rewrite(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFailuresShowOnlyTheHost(t *testing.T) {
	followed := false
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Query().Get("do") {
		case "redirect":
			http.Redirect(w, r, "/hunter2", http.StatusTemporaryRedirect)
		case "echo":
			http.Error(w, "Cannot POST "+r.URL.Path, http.StatusNotFound)
		case "hang":
			<-r.Context().Done()
		case "babble":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "%s\r\n\r\n", r.URL.Path)
			conn.Close()
		default:
			followed = true
		}
	}))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	for do, want := range map[string]string{"redirect": "no redirect is followed", "echo": "answered 404", "hang": "gave no answer in 50ms", "babble": "malformed"} {
		hook := &config.Webhook{Address: config.Address{URL: "http://hunter2:hunter2@" + host + "/hunter2?k=hunter2&do=" + do}, Timeout: time.Minute}
		if do == "hang" {
			hook.Timeout = 50 * time.Millisecond
		}
		sender, err := Open(config.Route{Webhook: hook}, nil)
		if err != nil {
			t.Fatal(err)
		}
		failure := sender.Send(t.Context(), notice(t, "added", `{"ref":{}}`))
		if failure == nil || failure.Rejected || followed || !strings.Contains(failure.Cause, want) || !strings.Contains(failure.Cause, host) || strings.Contains(failure.Cause, "hunter2") {
			t.Errorf("%s: %+v", do, failure)
		}
	}
}

func TestFilesAreReadAgain(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got <- fmt.Sprint(r.URL.Path, " ", r.Header.Get("Authorization"), " ", strings.Count(r.Header.Get("Webhook-Signature"), "v1,"))
	}))
	defer server.Close()
	issuer := server.Certificate().Raw
	// Another key, in a certificate that still parses.
	other := strings.Replace(string(issuer), string(server.Certificate().RawSubjectPublicKeyInfo[40:44]), "\x01\x02\x03\x04", 1)
	encode := func(der string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(der)}))
	}
	hook := &config.Webhook{
		Address: config.Address{URLFile: file(t, "\ufeff"+server.URL+"/one \r\n")}, Timeout: time.Minute,
		TokenFile: file(t, "a\n"), SecretFile: file(t, "whsec_YWJj\n"), CAFile: file(t, encode(other)),
	}
	sender, err := Open(config.Route{Webhook: hook}, nil)
	if err != nil {
		t.Fatal(err)
	}
	n := notice(t, "added", `{"ref":{}}`)
	if failure := sender.Send(t.Context(), n); failure == nil || !strings.Contains(failure.Cause, "webhook.caFile") {
		t.Fatalf("an unknown issuer gives %+v", failure)
	}
	expect := func(want string) {
		t.Helper()
		if failure := sender.Send(t.Context(), n); failure != nil {
			t.Fatal(failure)
		}
		if request := <-got; request != want {
			t.Errorf("got %q, want %q", request, want)
		}
	}
	rewrite(t, hook.CAFile, encode(string(issuer)))
	expect("/one Bearer a 1")
	rewrite(t, hook.URLFile, server.URL+"/two")
	rewrite(t, hook.TokenFile, "b")
	rewrite(t, hook.SecretFile, "whsec_YWJj\nwhsec_YQ==\n")
	expect("/two Bearer b 2")

	rewrite(t, hook.SecretFile, "hunter2")
	if failure := sender.Send(t.Context(), n); failure == nil || failure.Rejected || !strings.Contains(failure.Cause, "must hold whsec_") {
		t.Errorf("a key that is none gives %+v", failure)
	}
}
