package shape

import (
	"bytes"
	"encoding/json"
	"errors"
)

var errNotObject = errors.New("not a whole JSON object")

// writer copies JSON from in to out as rules say, in one pass. Like the scanning
// functions, its methods take a value's offset and return the one after it.
type writer struct {
	in, out []byte
	// The resourceVersion member's place in out, with the comma before it if there is one.
	versionStart, versionEnd int
}

// rewrite appends object's members to out, which ends inside an object that has members already.
func rewrite(out, object []byte, root *rule) (writer, error) {
	w := writer{in: object, out: out}
	i := skipSpace(object, 0)
	if i == len(object) || object[i] != '{' {
		return w, errNotObject
	}
	if i = w.members(i, root); i == broken || skipSpace(object, i) != len(object) {
		return w, errNotObject
	}
	return w, nil
}

// value may write nothing.
func (w *writer) value(i int, r *rule) int {
	if r.other != nil {
		switch w.in[i] {
		case '{':
			w.out = append(w.out, '{')
			return w.members(i, r)
		case '[':
			return w.elements(i, r.element)
		}
	}
	end, spaced := skipValue(w.in, i)
	switch {
	case end == broken || r.action == omit:
	case r.action == blank && w.in[i] != 'n':
		w.out = append(w.out, `""`...)
	case spaced:
		out := bytes.NewBuffer(w.out)
		if json.Compact(out, w.in[i:end]) != nil {
			return broken
		}
		w.out = out.Bytes()
	default:
		w.out = append(w.out, w.in[i:end]...)
	}
	return end
}

// members writes an object from behind its opening brace.
func (w *writer) members(i int, r *rule) int {
	i, more := nextItem(w.in, i+1)
	for ; more; i, more = nextItem(w.in, i) {
		key, at := readKey(w.in, i)
		if at == broken {
			return broken
		}
		child, named := r.keys[string(unquote(key))]
		if !named {
			child = r.other
		}
		start := len(w.out)
		if w.out[start-1] != '{' {
			w.out = append(w.out, ',')
		}
		w.out = append(append(w.out, key...), ':')
		valueStart := len(w.out)
		i = w.value(at, child)
		switch written := w.out[valueStart:]; {
		case len(written) == 0 || child.omitEmpty && string(written) == "{}":
			w.out = w.out[:start]
		case child.version:
			w.versionStart, w.versionEnd = start, len(w.out)
		}
	}
	w.out = append(w.out, '}')
	return i
}

func (w *writer) elements(i int, r *rule) int {
	w.out = append(w.out, '[')
	first := len(w.out)
	i, more := nextItem(w.in, i+1)
	for ; more; i, more = nextItem(w.in, i) {
		start := len(w.out)
		if start > first {
			w.out = append(w.out, ',')
		}
		valueStart := len(w.out)
		if i = w.value(i, r); len(w.out) == valueStart {
			w.out = w.out[:start]
		}
	}
	w.out = append(w.out, ']')
	return i
}

// aroundVersion returns the two pieces that are out without the resourceVersion member.
func (w *writer) aroundVersion() (before, after []byte) {
	if w.versionEnd == 0 {
		return w.out, nil
	}
	before, after = w.out[:w.versionStart], w.out[w.versionEnd:]
	if w.out[w.versionStart] != ',' && after[0] == ',' {
		after = after[1:]
	}
	return before, after
}
