package shape

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

// samplePod returns a running pod of about 4.5 kB, as a list has it.
func samplePod(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/pod.json")
	if err != nil {
		t.Fatal(err)
	}
	var pod bytes.Buffer
	if err := json.Compact(&pod, text); err != nil {
		t.Fatal(err)
	}
	return pod.Bytes()
}

func BenchmarkShape(b *testing.B) {
	pod := samplePod(b)
	for _, c := range []struct {
		name    string
		options Options
	}{
		{"default", Options{}},
		{"managedFields", Options{ManagedFields: true}},
		{"hash", Options{Hash: true}},
		{"keep", Options{Keep: []string{"spec.containers[*].image", "status.phase"}}},
		{"drop", Options{Drop: []string{"status.conditions", "spec.containers[*].env"}}},
		{"filter", Options{Filter: `object.status.phase == "Running"`}},
		{"filter-loop", Options{Filter: `object.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, dst := mustNew(b, c.options), make([]byte, 0, 2*len(pod))
			b.SetBytes(int64(len(pod)))
			b.ReportAllocs()
			for b.Loop() {
				if result, err := s.Shape(dst, pod); err != nil || !result.Match || result.FilterErr != nil {
					b.Fatal(result.Match, result.FilterErr, err)
				}
			}
		})
	}
}
