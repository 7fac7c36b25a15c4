package templates

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"text/template"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// value is any JSON value, which is what text/template works on. Nil is one that is missing.
type value = any

// Data is an event's facts, decoded once for all the templates of a message.
type Data struct{ names map[string]value }

// NewData decodes facts. summary is the event described in plain text.
func NewData(facts shape.Facts, summary string) *Data {
	names := map[string]value{}
	if summary != "" {
		names["summary"] = summary
	}
	for name, raw := range map[string][]byte{"object": facts.Object, "previous": facts.Previous, "changes": facts.Changes, "event": facts.Event} {
		if decoded := decode(gjson.ParseBytes(raw)); decoded != nil {
			names[name] = decoded
		}
	}
	return &Data{names}
}

// decode keeps whole numbers whole, and leaves out a field that is null: asking that for a field would be an error.
func decode(r gjson.Result) value {
	switch {
	case r.IsObject():
		fields := map[string]value{}
		for key, field := range r.ForEach {
			if field.Type != gjson.Null {
				fields[key.Str] = decode(field)
			}
		}
		return fields
	case r.IsArray():
		items := []value{}
		for _, item := range r.ForEach {
			items = append(items, decode(item))
		}
		return items
	}
	if n, err := strconv.ParseInt(r.Raw, 10, 64); err == nil {
		return n
	}
	return r.Value()
}

// printName is the function through which everything is printed.
const printName = "_print"

// functions also replaces those of Go's that fail on a missing value, or print a word for it.
func functions(options Options) template.FuncMap {
	return template.FuncMap{
		printName: func(v value) string {
			if options.Escape != nil {
				return options.Escape(text(v))
			}
			return text(v)
		},
		"token":    func() string { return options.Token() },
		"json":     toJSON,
		"default":  orDefault,
		"truncate": func(most int, v value) string { return words.Shorten(text(v), most) },
		"join":     join,
		"lower":    func(v value) string { return strings.ToLower(text(v)) },
		"upper":    func(v value) string { return strings.ToUpper(text(v)) },

		"index":    index,
		"len":      length,
		"print":    printer(fmt.Sprint),
		"println":  printer(fmt.Sprintln),
		"printf":   printf,
		"html":     func(vs ...value) string { return template.HTMLEscapeString(join("", vs)) },
		"js":       func(vs ...value) string { return template.JSEscapeString(join("", vs)) },
		"urlquery": func(vs ...value) string { return url.QueryEscape(join("", vs)) },
	}
}

// text prints a string as it is, and any other value as JSON.
func text(v value) string {
	if s, ok := v.(string); ok || v == nil {
		return s
	}
	return toJSON(v)
}

func toJSON(v value) string { return string(wire.Encode(v)) }

func orDefault(fallback, v value) value {
	if v == nil || v == "" {
		return fallback
	}
	return v
}

func join(separator string, list value) string {
	items, ok := list.([]value)
	if !ok {
		return text(list)
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

func index(v value, keys ...value) value {
	for _, key := range keys {
		fields, _ := v.(map[string]value)
		items, _ := v.([]value)
		v = fields[text(key)]
		if i, err := strconv.Atoi(text(key)); err == nil && i >= 0 && i < len(items) {
			v = items[i]
		}
	}
	return v
}

func length(v value) int {
	switch v := v.(type) {
	case map[string]value:
		return len(v)
	case []value:
		return len(v)
	}
	return len(text(v))
}

// nothing is a missing value, which prints as nothing under any verb.
type nothing struct{}

func (nothing) Format(fmt.State, rune) {}

func printer(format func(...value) string) func(...value) string {
	return func(vs ...value) string { return format(printable(vs)...) }
}

func printf(format string, vs ...value) string { return fmt.Sprintf(format, printable(vs)...) }

func printable(vs []value) []value {
	for i, v := range vs {
		switch v.(type) {
		case nil:
			vs[i] = nothing{}
		case map[string]value, []value:
			vs[i] = toJSON(v)
		}
	}
	return vs
}
