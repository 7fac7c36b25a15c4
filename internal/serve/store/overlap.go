package store

import "slices"

// overlap chooses among the forms that several sources have of one object.
type overlap struct {
	// sources is in the order of preference, and each entry of forms in the same order.
	sources []string
	forms   map[string][]sourceForm
}

type sourceForm struct {
	*Object
	// dead means that another source has seen this UID deleted. Showing it would bring the object back while this one lags.
	dead bool
}

func newOverlap(sources []string) *overlap {
	return &overlap{sources: sources, forms: map[string][]sourceForm{}}
}

func (v *overlap) formIn(source, key string) *Object {
	if forms := v.forms[key]; forms != nil {
		return forms[slices.Index(v.sources, source)].Object
	}
	return nil
}

// apply returns the form to show after a change, or nil.
func (v *overlap) apply(source string, c change) *Object {
	forms := v.forms[c.key]
	if forms == nil {
		forms = make([]sourceForm, len(v.sources))
		v.forms[c.key] = forms
	}
	dead := c.form != nil && slices.ContainsFunc(forms, func(f sourceForm) bool { return f.dead && f.UID == c.form.UID })
	forms[slices.Index(v.sources, source)] = sourceForm{c.form, dead}
	var shown *Object
	left := 0
	for i, f := range slices.Backward(forms) {
		if f.Object == nil {
			continue
		}
		left++
		forms[i].dead = f.dead || c.deleted != "" && f.UID == c.deleted
		if !forms[i].dead {
			shown = f.Object
		}
	}
	if left == 0 {
		delete(v.forms, c.key)
	}
	return shown
}
