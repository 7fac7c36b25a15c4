package sources

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
)

const trickyObject = `{
  "spec": {"metadata": {"name": "decoy"}, "big": 12345678901234567890, "text": "}\\\"{\\\\"},
  "\u006detadata": {"ownerReferences": [{"uid": "decoy"}], "uid": "U", "resourceVersion": "7", "name": "a\u003cb"}
}`

// readList takes a list through the transport's part and the codec's, as a request does.
func readList(body io.Reader) (list unstructured.UnstructuredList, items []item, err error) {
	rest, err := takeItems(body, func(object []byte) error {
		items = append(items, decodeItem(string(object)))
		return nil
	})
	if err == nil {
		_, _, err = codec{}.Decode(rest, nil, &list)
	}
	if err == nil {
		err = checkDecoded(&list)
	}
	return list, items, err
}

func TestAnyValidJSONIsRead(t *testing.T) {
	p, items, err := readList(iotest.OneByteReader(strings.NewReader(`
		{"other": [[1], {"items": [2]}], "text": "\"items\":[", "\u0069tems" : [ ` + trickyObject + ` ],
		"metadata": {"continue": "next", "resourceVersion": "9"}}`)))
	if err != nil || p.GetResourceVersion() != "9" || p.GetContinue() != "next" || len(items) != 1 {
		t.Fatalf("got %+v, %v", p, err)
	}
	if i := items[0]; i.name != "a<b" || i.uid != "U" || i.version != "7" || i.namespace != "" || string(i.raw) != trickyObject {
		t.Errorf("got %+v", i)
	}
}

func TestIdentityIsFoundOnEitherSideOfManagedFields(t *testing.T) {
	const fields = `"managedFields":[{"name":"decoy"}]`
	for object, namespace := range map[string]string{
		`{"metadata":{"name":"a","namespace":"n","uid":"U","resourceVersion":"7",` + fields + `}}`:                     "n",
		`{"metadata":{"name":"a","uid":"U","resourceVersion":"7",` + fields + `},"namespace":"decoy"}`:                 "",
		`{"metadata":{"name":"a","uid":"U","resourceVersion":"7",` + fields + `,"namespace":"n"}}`:                     "n",
		`{"data":{"name":"decoy",` + fields + `},"metadata":{"name":"a","uid":"U","resourceVersion":"7"}}`:             "",
		`{"metadata":{"labels":{"name":"decoy",` + fields + `},"name":"a","uid":"U","resourceVersion":"7"},"uid":"x"}`: "",
	} {
		if i := decodeItem(object); i.name != "a" || i.uid != "U" || i.version != "7" || i.namespace != namespace || string(i.raw) != object {
			t.Errorf("%s gives %+v", object, i)
		}
	}
}

// Any of these, taken for an empty list, would read as "all deleted".
func TestWhatIsNotAWholeListIsRefused(t *testing.T) {
	for body, want := range map[string]error{
		`{"kind":"PodList","metadata":{"resourceVersion":"1"},"items":[{"metadata":{}}`: io.ErrUnexpectedEOF,
		`{"metadata":{"resourceVersion":"1"},"items":[{}]`:                              io.ErrUnexpectedEOF,
		`{"metadata":{"resourceVersion":"1"},"items":[{},]}`:                            errNotJSON,
		`{"metadata":{"resourceVersion":"1"},"items":[{"a":b}]}`:                        errNotJSON,
		`{"metadata":{"resourceVersion":"1"},"items":[],"items":[{}]}`:                  errNotAList,
		`<html>`: errNotJSON,
		`[]`:     errNotAList,
		`{"kind":"Pod","metadata":{"resourceVersion":"1"}}`:                  errNotAList,
		`{"items":{},"kind":"PodList","metadata":{"resourceVersion":"1"}}`:   errNotAList,
		`{"kind":"PodList","metadata":{},"items":[]}`:                        errNoVersion,
		`{"kind":"Status","status":"Success"}`:                               errNotAList,
		`{"kind":"PodList","metadata":{"resourceVersion":"1"},"items":null}`: nil,
	} {
		if _, _, err := readList(strings.NewReader(body)); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", body, err, want)
		}
	}
}

func TestAStatusIsNotAnObjectOfKindStatus(t *testing.T) {
	got, _, err := codec{}.Decode([]byte(`{"code":410,"metadata":{},"kind":"Status"}`), nil, nil)
	if status, ok := got.(*metav1.Status); !ok || status.Code != 410 || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	got, _, err = codec{}.Decode([]byte(`{"apiVersion":"example.com/v1","kind":"Status","metadata":{"name":"a"}}`), nil, nil)
	if _, ok := got.(*item); !ok || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func readEvents(body io.Reader) (objects []string, err error) {
	decoder := streaming.NewDecoder(framer{}.NewFrameReader(io.NopCloser(body)), codec{})
	for {
		var e metav1.WatchEvent
		if _, _, err := decoder.Decode(nil, &e); err != nil {
			return objects, err
		}
		objects = append(objects, string(e.Object.Raw))
	}
}

func TestAWatchCutInsideAnObjectYieldsOnlyWholeOnes(t *testing.T) {
	large := `{"pad":"` + strings.Repeat(`\"}`, 10_000) + `"}`
	body := `{"object":` + trickyObject + `,"type":"ADDED"}{"type":"ADDED","object":` + large + "}\n" + `{"type":"ADDED","object":{"a":`
	for _, reader := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
		objects, err := readEvents(reader)
		if len(objects) != 2 || objects[0] != trickyObject || objects[1] != large || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %d objects, %v", len(objects), err)
		}
	}
}

func TestNoEventIsLostAsTheBufferGrowsAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var want []string
	var bursts []io.Reader
	for range 200 {
		burst := ""
		for range 1 + random.IntN(3) {
			object := fmt.Sprintf(`{"n":%d,"pad":"%s"}`, len(want), strings.Repeat("x", 1<<random.IntN(16)))
			want, burst = append(want, object), burst+`{"type":"ADDED","object":`+object+"}\n"
		}
		bursts = append(bursts, strings.NewReader(burst))
	}
	if got, err := readEvents(io.MultiReader(bursts...)); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
		t.Errorf("got %d events of %d, %v", len(got), len(want), err)
	}
}

// FuzzCodec holds the scanner against encoding/json.
func FuzzCodec(f *testing.F) {
	f.Add("a", "U", []byte(trickyObject), true)
	f.Add("\"}\\", "\n", []byte(`[1e400,"\ud800",{}]`), false)
	f.Add("", "", []byte(`{"items":[`), false)
	f.Fuzz(func(t *testing.T, name, uid string, spec []byte, pretty bool) {
		if _, _, err := readList(bytes.NewReader(spec)); err == nil && !json.Valid(spec) {
			t.Fatalf("%q was taken for a list", spec)
		}
		_, _ = readEvents(bytes.NewReader(spec))
		object, err := json.Marshal(map[string]any{"a": json.RawMessage(spec), "metadata": map[string]string{"name": name, "uid": uid}})
		if err != nil {
			return
		}
		if indented := new(bytes.Buffer); pretty && json.Indent(indented, object, "", " ") == nil {
			object = indented.Bytes()
		}
		var want struct{ Metadata struct{ Name, UID string } }
		if json.Unmarshal(object, &want) != nil {
			return
		}
		_, items, err := readList(strings.NewReader(fmt.Sprintf(`{"items":[%s,%[1]s],"metadata":{"resourceVersion":"1"}}`, object)))
		if err != nil || len(items) != 2 || items[1].name != want.Metadata.Name || items[1].uid != want.Metadata.UID || !bytes.Equal(items[1].raw, object) {
			t.Fatalf("%s gives %+v, %v", object, items, err)
		}
		objects, _ := readEvents(strings.NewReader(strings.Repeat(`{"type":"ADDED","object":`+string(object)+"}\n", 2)))
		if len(objects) != 2 || objects[1] != string(object) {
			t.Fatalf("%s gives the events %q", object, objects)
		}
	})
}

var benchObject = `{"metadata":{"name":"web-1","namespace":"shop","uid":"U","resourceVersion":"7","managedFields":[{` +
	strings.Repeat(`"f:name":{".":{}},`, 120) + `"f:x":{}}]},"spec":{"env":[` + strings.Repeat(`{"name":"SETTING","value":"some value"},`, 58) + `{}]}}`

// BenchmarkDecodeList reads a page of 100 objects of 4.5 kB.
func BenchmarkDecodeList(b *testing.B) {
	body := []byte(`{"metadata":{"resourceVersion":"1"},"items":[` + strings.Repeat(benchObject+",", 99) + benchObject + `]}`)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := takeItems(bytes.NewReader(body), func(object []byte) error {
			decodeItem(view(object))
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkDecodeWatch reads 100 events of 4.5 kB.
func BenchmarkDecodeWatch(b *testing.B) {
	body := strings.Repeat(`{"type":"ADDED","object":`+benchObject+"}\n", 100)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if objects, err := readEvents(strings.NewReader(body)); len(objects) != 100 {
			b.Fatal(err)
		}
	}
}
