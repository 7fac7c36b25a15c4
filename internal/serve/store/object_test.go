package store

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/internal/wire"
)

func objectOf(data string) *Object {
	e := new(wire.Event)
	e.Object = []byte(data)
	o := NewObject(e)
	clear(e.Object) // The message's bytes are not the store's to keep.
	return o
}

func jsonOf(o *Object) (text string) {
	o.Unpack(func(data []byte) { text = string(data) })
	return text
}

func TestAnObjectIsHeldSmallerAndComesBackWhole(t *testing.T) {
	const form = `{"kind":"Pod","metadata":{"labels":{"app":"web"},"resourceVersion":%q},"spec":{"resourceVersion":"%s"}}`
	filler := strings.Repeat("é ", 2000)
	text := fmt.Sprintf(form, "9", filler)
	o, small := objectOf(text), objectOf("{}")
	if len(o.packed) > len(text)/2 {
		t.Errorf("%d bytes are held as %d", len(text), len(o.packed))
	}
	moved := o.at("10")
	for object, want := range map[*Object]string{o: text, small: "{}", small.at("10"): "{}", moved: fmt.Sprintf(form, "10", filler)} {
		if got := jsonOf(object); got != want || object.size() != int64(len(want)) {
			t.Errorf("got %.100s with the size %d, want %.100s with %d", got, object.size(), want, len(want))
		}
	}
	if web := (Query{Labels: labels.SelectorFromSet(labels.Set{"app": "web"})}); !web.Matches(o) || !web.Matches(moved) || web.Matches(small) {
		t.Error("app=web does not select just the objects with that label")
	}
	if !same(o, objectOf(text)) || same(o, o.at("8")) || same(o, moved) || same(o, nil) || !same(nil, nil) {
		t.Error("same does not go by the JSON")
	}
}
