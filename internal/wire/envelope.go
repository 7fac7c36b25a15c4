package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// This file reads a body's JSON without decoding or copying the object in it, which is most of its size.

// readInOnePass reads an object event whose data comes last, as a bridge writes it. The end of
// that data is known, so the object is passed over once, and not twice. For any other body it changes nothing.
func (e *Event) readInOnePass(body []byte) bool {
	head, rest, _ := bytes.Cut(body, []byte(`,"data":`))
	data, closed := bytes.CutSuffix(rest, []byte("}"))
	read := *e
	if !closed || !read.readEnvelope(slices.Concat(head, []byte("}"))) || !read.IsObject() || !readObjectData(data, &read.ObjectData) {
		return false
	}
	*e = read
	e.Data = slices.Clip(bytes.TrimSpace(data))
	return true
}

func (e *Event) readEnvelope(body []byte) bool {
	return members(body, func(key string, value gjson.Result, raw []byte) bool {
		switch key {
		case "specversion":
			return readText(value, &e.SpecVersion)
		case "id":
			return readText(value, &e.ID)
		case "source":
			return readText(value, &e.Source)
		case "type":
			return readText(value, &e.Type)
		case "subject":
			return readText(value, &e.Subject)
		case "datacontenttype":
			return readText(value, &e.DataContentType)
		case "sequence":
			return readText(value, &e.Sequence)
		case "time":
			return e.Time.UnmarshalJSON(raw) == nil
		case "data_base64":
			return json.Unmarshal(raw, &e.DataBase64) == nil
		case "data":
			e.Data = raw
		}
		return true
	})
}

func readData[T any](data []byte, to **T) bool { return json.Unmarshal(data, to) == nil && *to != nil }

func readObjectData(data []byte, to *event.ObjectData) bool {
	return members(data, func(key string, _ gjson.Result, raw []byte) bool {
		switch key {
		case "ref":
			return readRef(raw, &to.Ref)
		case "object":
			to.Object = raw
		case "previous":
			to.Previous = raw
		default:
			// The other fields are small or rare, so encoding/json is fast enough, and needs no change for a new one.
			name, err := json.Marshal(key)
			return err == nil && json.Unmarshal(fmt.Appendf(nil, "{%s:%s}", name, raw), to) == nil
		}
		return true
	})
}

func readRef(data []byte, ref *event.Ref) bool {
	return members(data, func(key string, value gjson.Result, _ []byte) bool {
		switch key {
		case "apiVersion":
			return readText(value, &ref.APIVersion)
		case "kind":
			return readText(value, &ref.Kind)
		case "namespace":
			return readText(value, &ref.Namespace)
		case "name":
			return readText(value, &ref.Name)
		case "uid":
			return readText(value, &ref.UID)
		case "resourceVersion":
			return readText(value, &ref.ResourceVersion)
		}
		return true
	})
}

// readText copies a string, since one that pointed into the body would keep all of that in memory.
func readText[S ~string](value gjson.Result, to *S) bool {
	*to = S(strings.Clone(value.Str))
	return value.Type == gjson.String
}

// members calls visit for each member of a JSON object, with the value's own bytes. It reports whether
// data is an object that is not cut short, and visit accepted each member. Values are not validated.
func members(data []byte, visit func(key string, value gjson.Result, raw []byte) bool) bool {
	// gjson reads strings. Nothing writes to data during the call, so it need not be copied into one.
	text := unsafe.String(unsafe.SliceData(data), len(data))
	object, accepted := gjson.Parse(text), true
	if !object.IsObject() {
		return false
	}
	end := object.Index + 1
	object.ForEach(func(key, value gjson.Result) bool {
		end = value.Index + len(value.Raw)
		accepted = visit(key.Str, value, data[value.Index:end:end])
		return accepted
	})
	return accepted && strings.TrimSpace(text[end:]) == "}"
}

// Encode returns compact JSON that leaves <, > and & as they are. It is nil if the value holds raw JSON that is not valid.
func Encode[T any](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
