package templates

import "github.com/tidwall/gjson"

// Document is a JSON value whose strings are templates. Each gives one string, so no text can break out of it.
type Document struct {
	Uses
	json string
	// templates are in the order of their strings in json.
	templates []placedTemplate
}

type placedTemplate struct {
	*Template
	start, end int
}

// CompileDocument compiles the strings of a JSON value, but not its keys. name stands for it in errors.
func CompileDocument(name, document string, options Options) (*Document, error) {
	d := &Document{json: gjson.Get(document, "@ugly").Raw}
	return d, d.add(name, gjson.Parse(d.json), options)
}

func (d *Document) add(name string, r gjson.Result, options Options) error {
	switch r.Type {
	case gjson.String:
		t, err := Compile(name, r.Str, options)
		if err != nil {
			return err
		}
		d.Uses = Uses{Earlier: d.Earlier || t.Earlier, Summary: d.Summary || t.Summary, Story: d.Story || t.Story, Token: d.Token || t.Token}
		d.templates = append(d.templates, placedTemplate{t, r.Index, r.Index + len(r.Raw)})
	case gjson.JSON:
		for key, child := range r.ForEach {
			if err := d.add(name+"."+key.String(), child, options); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

// Run returns the JSON for one event.
func (d *Document) Run(data *Data) ([]byte, error) {
	var out []byte
	copied := 0
	for _, t := range d.templates {
		text, err := t.Run(data)
		if err != nil {
			return nil, err
		}
		out = append(append(out, d.json[copied:t.start]...), toJSON(text)...)
		copied = t.end
	}
	return append(out, d.json[copied:]...), nil
}
