package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
)

func TestJSONListWritesWhatJSONWould(t *testing.T) {
	type head struct {
		Source string `json:"source"`
	}
	all := []json.RawMessage{[]byte(`{"a":[1,{}],"b":"<\u202e\u007f é"}`), []byte(`{}`), []byte(`{"c":{"d":[]}}`)}
	for n := range len(all) + 1 {
		var want, got bytes.Buffer
		err := errors.Join(JSON(&want, struct {
			head
			Items []json.RawMessage `json:"items"`
		}{head{"pods"}, all[:n]}), JSONList(&got, head{"pods"}, "items", func(write func([]byte) error) (err error) {
			for _, item := range all[:n] {
				var line bytes.Buffer
				err = errors.Join(err, JSONLine(&line, item), write(line.Bytes()))
			}
			return err
		}))
		if err != nil || got.String() != want.String() {
			t.Errorf("%d items: error %v, and\n%s\nwant\n%s", n, err, &got, &want)
		}
	}
}
