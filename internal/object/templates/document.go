package templates

import (
	"github.com/tidwall/gjson"
)

// Document is a JSON value whose strings are templates. Each gives one string, so no text can break out of it.
type Document struct {
	Uses
	// pieces are the JSON in order. Each has fixed text, and then a template's string unless it is the last.
	pieces []piece
}

type piece struct {
	fixed    string
	template *Template
}

// CompileDocument compiles the strings of a JSON value, but not its keys. name stands for it in errors.
func CompileDocument(name, document string, options Options) (*Document, error) {
	d := &Document{pieces: []piece{{}}}
	return d, d.add(name, gjson.Parse(document), options)
}

func (d *Document) add(name string, r gjson.Result, options Options) error {
	write := func(text string) { d.pieces[len(d.pieces)-1].fixed += text }
	switch r.Type {
	case gjson.String:
		t, err := Compile(name, r.Str, options)
		if err != nil {
			return err
		}
		d.Uses = Uses{Earlier: d.Earlier || t.Earlier, Summary: d.Summary || t.Summary, Token: d.Token || t.Token}
		d.pieces[len(d.pieces)-1].template = t
		d.pieces = append(d.pieces, piece{})
	case gjson.JSON:
		brackets, separator := "[]", ""
		if r.IsObject() {
			brackets = "{}"
		}
		write(brackets[:1])
		for key, child := range r.ForEach {
			write(separator)
			separator = ","
			if r.IsObject() {
				write(key.Raw + ":")
			}
			if err := d.add(name+"."+key.String(), child, options); err != nil {
				return err
			}
		}
		write(brackets[1:])
	default:
		write(r.Raw)
	}
	return nil
}

// Run returns the JSON for one event.
func (d *Document) Run(data *Data) ([]byte, error) {
	var out []byte
	for _, p := range d.pieces {
		out = append(out, p.fixed...)
		if p.template != nil {
			text, err := p.template.Run(data)
			if err != nil {
				return nil, err
			}
			out = append(out, toJSON(text)...)
		}
	}
	return out, nil
}
