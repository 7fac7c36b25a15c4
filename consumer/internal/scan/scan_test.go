package scan_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/consumer/internal/scan"
)

func members(text []byte) (map[string]json.RawMessage, error) {
	s, found := scan.New(text), map[string]json.RawMessage{}
	_, err := s.Object(func(key []byte) (err error) {
		found[string(key)], err = s.Value()
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, s.End()
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : 1 , "b" : [ ] } `, `{"a":"}\"\\","b":{"c":["]",{"d":"\\"}]},"e":-1.5e3}`,
		`{"\u0061\n":null,"":true}`, "{\n\t\"a\":\r\n\"é\"}", `{"a":"\`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := members(text)
		var want map[string]json.RawMessage
		if json.Unmarshal(text, &want) != nil || want == nil || !utf8.Valid(text) {
			return
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%q: %v\n%s", text, err, diff)
		}
	})
}

func TestRefusesWhatIsCutShortOrRunsOn(t *testing.T) {
	text := []byte(`{"a":"x\"y","b":{"c":[1,{"d":"}"}]},"e":12}`)
	for n := range text {
		if _, err := members(text[:n]); err == nil {
			t.Errorf("accepted %s", text[:n])
		}
	}
	for _, bad := range [][]byte{bytes.Repeat(text, 2), []byte(`[]`), []byte(`{"a" 1}`), []byte(`{"a":1 "b":2}`), []byte(`{"a":}`), []byte(`{a:1}`)} {
		if _, err := members(bad); err == nil {
			t.Errorf("accepted %s", bad)
		}
	}
}
