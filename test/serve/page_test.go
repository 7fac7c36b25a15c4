package serve

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestThePageShowsTextAsTextAndNoSecret(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS]}, {resource: secrets, namespaces: [NS], secretData: true}]", 2)
	s := r.serve()
	r.put("a", "first")
	s.text("/ui/") // The rest is read on from here.
	r.put("a", "<script>alert(1)</script>\u202e")
	r.remove("a")
	for _, value := range []string{"hunter2", "hunter3"} {
		r.published(kube.Apply(t, r.ns, "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: "+value+"}}, stringData: {password: "+value+"}}")[0].GetResourceVersion())
	}
	last := r.stream.Last(t)
	r.bridge.Stop(t)
	r.bridge = r.bridge.Again(t)
	r.stream.Wait(t, last, testenv.InState(event.StateWatching))

	_, page := s.text("/ui/")
	contains(t, page, "default-src 'none'", `class="lane band"><span>outage`, "the bridge was stopped from")
	links := regexp.MustCompile(`<a href="([^"]*change=[^"]*)"><small`).FindAllStringSubmatch(page, -1)
	if len(links) != 5 {
		t.Fatalf("%d entries in %s", len(links), page)
	}
	for i, parts := range [][]string{
		{"(hidden, changed)", "kubewake restore --cluster test --at "}, {"password: (hidden)"}, {"Last form", `\u202e`, " configmaps " + r.ns + "/a</pre>"},
		{`class="removed">-  v: first`, "&lt;script&gt;", "Blame"}, {"v: first"},
	} {
		_, change := s.text(html.UnescapeString(links[i][1]))
		contains(t, change, parts...)
		page += change
	}
	for _, leak := range []string{"<script>alert", "\u202e", "hunter", "aHVudGVy"} {
		if strings.Contains(page, leak) {
			t.Errorf("the pages have %q", leak)
		}
	}
	for path, want := range map[string]int{"?since=soon": 400, "?kind=none": 404, "?cluster=none": 404, "?change=1&at=now&of=configmaps/x/y": 404, "?since=1m&until=2m": 400, "?since=365d": 200} {
		if code, text := s.text("/ui/" + path); code != want {
			t.Errorf("%s: %d: %s", path, code, text)
		}
	}
}

func TestALoginIsOpaqueAndOfNoUseToAnotherSite(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps}]", 1)
	other, token := kube.Namespace(t), r.reader()
	r.put("ours", "1")
	theirs := r.published(kube.PutConfigMap(t, other, "theirs", map[string]string{"v": "their-value"}).ResourceVersion)
	browser := r.asking(kube.Addr).as("")
	browser.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	login := func(token string, headers ...string) *http.Response {
		form := url.Values{"token": {token}, "next": {"since=2h"}}.Encode()
		return browser.open(http.MethodPost, "/ui/login", form, append(headers, "Content-Type: application/x-www-form-urlencoded")...)
	}
	if wrong, foreign := login("wrong"), login(token, "Origin: https://other.example"); wrong.StatusCode != http.StatusUnauthorized || foreign.StatusCode != http.StatusForbidden {
		t.Errorf("a wrong token gets %s, and another site's form %s", wrong.Status, foreign.Status)
	}
	response := login(" " + token + "\n")
	c := response.Cookies()[0]
	if !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode || strings.Contains(c.Value, token) || response.Header.Get("Location") != "/ui/?since=2h" {
		t.Errorf("the login gives %v", response.Header)
	}
	cookie := "Cookie: " + c.Name + "=" + c.Value
	expect := func(want int, path string, headers ...string) string {
		t.Helper()
		code, text := browser.text(path, append(headers, cookie)...)
		if code != want || strings.Contains(text, "their-value") {
			t.Errorf("%s with %q: %d: %s", path, headers, code, text)
		}
		return text
	}
	if page := expect(http.StatusOK, "/ui/?all=1"); !strings.Contains(page, r.ns+"/ours") || strings.Contains(page, other) || strings.Contains(page, "theirs") {
		t.Errorf("the page is %s", page)
	}
	expect(http.StatusForbidden, "/ui/?at=now&change="+theirs.ID+"&of=configmaps/"+other+"/theirs")
	expect(http.StatusNotFound, "/ui/?at=now&change="+theirs.ID+"&of=configmaps/"+r.ns+"/theirs")
	expect(http.StatusForbidden, "/ui/", "Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: iframe")
	expect(http.StatusUnauthorized, r.path(""))
	browser.open(http.MethodPost, "/ui/logout", "", cookie)
	expect(http.StatusUnauthorized, "/ui/")
}

func TestTheCodeOfUIWorksOnce(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	p := r.command("ui", "--no-browser")
	p.WaitLog(t, "/ui/login?code=")
	address, code, _ := strings.Cut(strings.TrimSpace(p.Stdout()), "/ui/")
	browser := newAPI(t, &rest.Config{Host: address})
	browser.http = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	first, second := browser.open(http.MethodGet, "/ui/"+code, "").Cookies(), browser.open(http.MethodGet, "/ui/"+code, "").Cookies()
	if len(first) != 1 || len(second) != 0 {
		t.Fatalf("the cookies are %v, and then %v", first, second)
	}
	with, _ := browser.text("/ui/", "Cookie: "+first[0].Name+"="+first[0].Value)
	without, _ := browser.text("/ui/")
	if api, _ := browser.text("/api"); with != http.StatusOK || without != http.StatusUnauthorized || api != http.StatusNotFound {
		t.Errorf("with the cookie %d, without %d, and the API %d", with, without, api)
	}
	contains(t, exits(t, r.command("ui", "--listen", ":0").Process, 2).Log(), "no loopback address")
}
