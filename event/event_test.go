package event_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
)

func ExampleEscape() {
	fmt.Println(event.Escape("node-1.eu.internal"), event.Escape("system:node"), event.Escape("a_b"), event.Escape(".hidden"))
	// Output: node-1_eu_internal system%3Anode a%5Fb %2Ehidden
}

func ExampleDigest() {
	var digest event.Digest
	digest = digest.Toggle("uid-1", "7")
	fmt.Println(digest, digest.Toggle("uid-1", "7"))
	// Output: dbaf4e65138a0ed3 0000000000000000
}

func TestLongNamesAreCut(t *testing.T) {
	if name := strings.Repeat("a", 512); event.Escape(name) != name {
		t.Error("a token of 512 bytes was changed")
	}
	name := strings.Repeat("a", 513)
	if got, want := event.Escape(name), name[:480]+"~02425c0f5b0dabf3"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, ok := event.Unescape(event.Escape(name)); ok {
		t.Error("a cut token was taken for a whole one")
	}
}

func FuzzEscape(f *testing.F) {
	for _, name := range []string{"", "_", ".", "..", "_all", "a b", "*", ">", "a\r\nb", "é", "\xff", "%41", "a+b", "~", strings.Repeat(":", 171)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		token := event.Escape(name)
		if len(token) > 512 || strings.Trim(token, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_%~") != "" {
			t.Fatalf("%q gives the unsafe token %q", name, token)
		}
		if token[0] == '_' && name != "" {
			t.Fatalf("%q gives %q, which looks like one of the bridge's own", name, token)
		}
		back, ok := event.Unescape(token)
		if cut := strings.Contains(token, "~"); ok == cut || ok && back != name {
			t.Fatalf("%q gives %q, and then %q, %v", name, token, back, ok)
		}
		if unescaped, ok := event.Unescape(name); ok && event.Escape(unescaped) != name {
			t.Fatalf("the token %q was accepted, but Escape never makes it", name)
		}
	})
}

func TestParseSubject(t *testing.T) {
	const text = "k8s.prod.deployments_apps.shop.web"
	got, ok := event.ParseSubject(text)
	want := event.Subject{Prefix: "k8s", Cluster: "prod", Source: "deployments_apps", Namespace: "shop", Name: "web"}
	if !ok || got != want || got.String() != text {
		t.Errorf("got %+v, %v", got, ok)
	}
	for _, bad := range []string{"", "a.b.c.d", "a.b.c.d.e.f", "a..c.d.e", "a.b.c.d.", "a.b.c.d.e."} {
		if _, ok := event.ParseSubject(bad); ok {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestSequence(t *testing.T) {
	s := event.NewSequence(1798192800123, 42)
	if epoch, counter, ok := s.Split(); s != "1798192800123-000000000000042" || epoch != 1798192800123 || counter != 42 || !ok {
		t.Errorf("got %s: %d, %d, %v", s, epoch, counter, ok)
	}
	if event.NewSequence(5, 9) >= event.NewSequence(5, 10) || event.NewSequence(9, 99) >= event.NewSequence(10, 1) {
		t.Error("sequences do not grow as strings")
	}
	for _, bad := range []event.Sequence{"", "1-2", "1798192800123-n1", "1798192800123000000000000042"} {
		if _, _, ok := bad.Split(); ok {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestDigestAsJSON(t *testing.T) {
	var marker event.Marker
	if err := json.Unmarshal([]byte(`{"digest":"00000000000000ff"}`), &marker); err != nil || marker.Digest != 255 {
		t.Errorf("got %v, %v", marker.Digest, err)
	}
	if err := json.Unmarshal([]byte(`{"digest":"ff"}`), &marker); err == nil {
		t.Error("a short digest was accepted")
	}
}
