package shape

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const (
	head     = `{"apiVersion":"v1","kind":"Thing",`
	identity = `"name":"n","namespace":"ns","uid":"u","resourceVersion":"7"`
	applied  = `"kubectl.kubernetes.io/last-applied-configuration":"hunter2"`
)

func mustNew(t testing.TB, o Options) *Shaper {
	t.Helper()
	o.APIVersion, o.Kind = "v1", "Thing"
	s, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustShape(t testing.TB, o Options, object string) Result {
	t.Helper()
	result, err := mustNew(t, o).Shape(nil, []byte(object))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func indented(t testing.TB, object string) string {
	t.Helper()
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(object), " ", "\t"); err != nil {
		t.Fatal(err)
	}
	return "\r\n" + out.String() + "\n"
}

func TestShape(t *testing.T) {
	const meta = `"metadata":{` + identity + `}`
	const spec = `"spec":{"z":9007199254740993,"a":1.50,"containers":[{"image":"i","env":[{"value":"v"}]},{"name":"c"}]}`
	const secret = `{"metadata":{` + identity + `,"annotations":{` + applied + `}},"data":{"a":"hunter2","b":""},"stringData":{"c":"hunter2"}}`
	for _, c := range []struct {
		name     string
		options  Options
		in, want string
	}{
		{"a list item gains its type", Options{}, `{` + meta + `,` + spec + `}`, meta + `,` + spec},
		{"a wrong type is replaced", Options{}, `{` + meta + `,"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1"}`, meta},
		{"only the top is special", Options{}, `{"x":{"kind":"k","metadata":{"managedFields":1}},` + meta + `}`, `"x":{"kind":"k","metadata":{"managedFields":1}},` + meta},
		{"redaction", Options{}, `{"metadata":{"managedFields":[{}],"annotations":{` + applied + `,"a":"b"}}}`, `"metadata":{"annotations":{"a":"b"}}`},
		{"emptied annotations go", Options{}, `{"metadata":{"annotations":{` + applied + `},` + identity + `}}`, meta},
		{"escaped keys", Options{}, `{"\u006bind":"x","met\u0061data":{"managed\u0046ields":[],"annotations":{"kubectl.kubernetes.io\/last-applied-configuration":"x"}}}`, `"met\u0061data":{}`},
		{"redaction turned off", Options{ManagedFields: true, LastApplied: true}, `{"metadata":{"managedFields":[{}],"annotations":{` + applied + `}}}`, `"metadata":{"managedFields":[{}],"annotations":{` + applied + `}}`},
		{"brackets and spaces in strings", Options{Drop: []string{"a"}}, `{"a":["]\\","\"} "],"b":[" \\\" {"]}`, `"b":[" \\\" {"]`},

		{"a Secret", Options{Secret: true, LastApplied: true}, secret, meta + `,"data":{"a":"","b":""},"stringData":{"c":""}`},
		{"a Secret with keep", Options{Secret: true, Keep: []string{"data.a", "stringData.c.x", "metadata.annotations[*]"}}, secret, meta + `,"data":{"a":""}`},
		{"a Secret with metadataOnly", Options{Secret: true, MetadataOnly: true, LastApplied: true}, secret, meta},
		{"a Secret of odd form", Options{Secret: true}, `{"data":"hunter2","stringData":{"a":{"b":"hunter2"}},"d\u0061ta":["hunter2"]}`, `"data":"","stringData":{"a":""},"d\u0061ta":[""]`},
		{"secretData", Options{Secret: true, SecretData: true}, secret, meta + `,"data":{"a":"hunter2","b":""},"stringData":{"c":"hunter2"}`},
		{"secretData and lastApplied", Options{Secret: true, SecretData: true, LastApplied: true}, secret, secret[1 : len(secret)-1]},

		{"metadataOnly cuts a whole object", Options{MetadataOnly: true, Keep: []string{"spec"}}, `{` + spec + `,` + meta + `}`, meta},
		{"keep", Options{Keep: []string{"spec"}}, `{` + spec + `,"metadata":{"labels":{"a":"b"},` + identity + `},"status":{}}`, spec + `,` + meta},
		{"keep across a list", Options{Keep: []string{"spec.containers[*].image"}}, `{` + spec + `}`, `"spec":{"containers":[{"image":"i"},{}]}`},
		{"keep of a missing field", Options{Keep: []string{"spec.x.y", "spec.z.y"}}, `{` + spec + `,` + meta + `}`, meta},
		{"keep of a quoted key", Options{Keep: []string{`metadata.labels["a.b/c"]`}}, `{"metadata":{"labels":{"a":"1","a.b/c":"2"}}}`, `"metadata":{"labels":{"a.b/c":"2"}}`},
		{"keep across a map", Options{Keep: []string{"m.*.a", "m.y.b"}}, `{"m":{"x":{"a":1,"b":2},"y":{"a":3,"b":4}}}`, `"m":{"x":{"a":1},"y":{"a":3,"b":4}}`},
		{"keep brings nothing back", Options{Keep: []string{"metadata.managedFields[*].manager"}}, `{"metadata":{"managedFields":[{"manager":"m"}]}}`, `"metadata":{}`},
		{"drop across lists", Options{Drop: []string{"spec.containers[*].env[*].value", "spec.z", "spec.a"}}, `{` + spec + `}`, `"spec":{"containers":[{"image":"i","env":[{}]},{"name":"c"}]}`},
		{"a key crosses a list", Options{Drop: []string{"l.a"}}, `{"l":[{"a":1,"b":2},3,[{"a":4}]]}`, `"l":[{"b":2},3,[{}]]`},
		{"drop spares identity", Options{Drop: []string{"metadata", "metadata.uid", "kind", "*"}}, `{"metadata":{"generation":1,` + identity + `},"spec":1}`, meta},
		{"drop after keep", Options{Keep: []string{"spec"}, Drop: []string{"spec.containers"}}, `{` + spec + `,"status":1}`, `"spec":{"z":9007199254740993,"a":1.50}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, in := range []string{c.in, indented(t, c.in)} {
				if got, want := string(mustShape(t, c.options, in).Object), head+c.want+"}"; got != want {
					t.Errorf("from %s\n got %s\nwant %s", in, got, want)
				}
			}
		})
	}
}

func TestShapeAppends(t *testing.T) {
	s := mustNew(t, Options{Hash: true, Filter: "object.a == 1", Drop: []string{"a"}})
	alone, _ := s.Shape(nil, []byte(`{"a":1,"b":2}`))
	got, err := s.Shape([]byte("before"), []byte(`{"a":1,"b":2}`))
	if err != nil || string(got.Object) != "before"+head+`"b":2}` || !got.Match || got.Hash != alone.Hash {
		t.Errorf("got %s, match %v, hash %x (alone %x), error %v", got.Object, got.Match, got.Hash, alone.Hash, err)
	}
}

func TestCutInputIsAnError(t *testing.T) {
	s := mustNew(t, Options{Filter: "true", Drop: []string{"spec.containers[*].image"}})
	pod := samplePod(t)
	for n := range len(pod) {
		if result, err := s.Shape(nil, pod[:n]); err == nil {
			t.Fatalf("the first %d bytes gave %s", n, result.Object)
		}
	}
	for _, in := range []string{`[]`, `null`, `"x"`, `{}{}`} {
		if _, err := s.Shape(nil, []byte(in)); err == nil {
			t.Errorf("%s gave no error", in)
		}
	}
}

func TestHash(t *testing.T) {
	sum := sha256.Sum256([]byte(head + `"metadata":{"name":"n","uid":"u"},"data":{"k":""}}`))
	for _, in := range []string{
		`{"metadata":{"name":"n","uid":"u"},"data":{"k":"a"}}`,
		`{"metadata":{"resourceVersion":"1","name":"n","uid":"u"},"data":{"k":"b"},"status":1}`,
		`{"kind":"Secret","metadata":{"name":"n","resourceVersion":"22","uid":"u"},"data":{"k":"c"}}`,
		indented(t, `{"metadata":{"name":"n","uid":"u","resourceVersion":"333"},"apiVersion":"v1","data":{"k":"d"}}`),
	} {
		if got := mustShape(t, Options{Hash: true, Secret: true, Drop: []string{"status"}}, in).Hash; got != [16]byte(sum[:16]) {
			t.Errorf("%s has hash %x, want %x", in, got, sum[:16])
		}
	}
	nested := func(version string) [16]byte {
		return mustShape(t, Options{Hash: true}, `{"ref":{"metadata":{"resourceVersion":"`+version+`"}}}`).Hash
	}
	if nested("1") == nested("2") {
		t.Error("another object's resourceVersion is not hashed")
	}
}

func TestShapingDoesNotAllocate(t *testing.T) {
	pod, dst := samplePod(t), make([]byte, 0, 8192)
	for _, o := range []Options{{}, {Hash: true}, {Keep: []string{"spec.containers[*].image"}}, {Drop: []string{"status.conditions"}}} {
		s := mustNew(t, o)
		if n := testing.AllocsPerRun(10, func() { _, _ = s.Shape(dst, pod) }); n != 0 {
			t.Errorf("%+v: %v allocations", o, n)
		}
	}
}

func TestPathsThatMultiplyAreRefused(t *testing.T) {
	var paths []string
	for i := range 24 {
		paths = append(paths, fmt.Sprintf("x%s.a%s", strings.Repeat("[*]", i), strings.Repeat("[*]", 24-i)))
	}
	if _, err := New(Options{Drop: paths}); err == nil || !strings.Contains(err.Error(), "too many paths") {
		t.Errorf("got %v", err)
	}
}
