package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/duration"
)

// What the server prints in place of a value.
const (
	none    = "<none>"
	unknown = "<unknown>"
	unset   = "<unset>"
)

// object is one object while its row is made, or while a selector is matched against it.
type object struct {
	// unparsed is set in place of all below where only a field or two are read, since each search can then stop early.
	unparsed []byte
	// The three large parts are found once, so that a path into one does not scan the others.
	whole, metadata, spec, status gjson.Result
	now                           time.Time
	// pod and decoded are nil until a column needs them.
	pod     *podSummary
	decoded map[string]any
}

func parse(body []byte, now time.Time) *object {
	o := &object{whole: gjson.ParseBytes(body), now: now}
	for key, value := range o.whole.ForEach {
		switch key.Str {
		case "metadata":
			o.metadata = value
		case "spec":
			o.spec = value
		case "status":
			o.status = value
		}
	}
	return o
}

// get takes a gjson path.
func (o *object) get(path string) gjson.Result {
	if o.unparsed != nil {
		return gjson.GetBytes(o.unparsed, path)
	}
	switch part, rest, _ := strings.Cut(path, "."); part {
	case "metadata":
		return o.metadata.Get(rest)
	case "spec":
		return o.spec.Get(rest)
	case "status":
		return o.status.Get(rest)
	}
	return o.whole.Get(path)
}

func (o *object) str(path string) string { return o.get(path).String() }

func (o *object) deleting() bool { return o.str("metadata.deletionTimestamp") != "" }

// condition returns the entry of status.conditions that has this type.
func (o *object) condition(kind string) gjson.Result {
	for _, c := range o.get("status.conditions").ForEach {
		if c.Get("type").Str == kind {
			return c
		}
	}
	return gjson.Result{}
}

func (o *object) holds(condition string) bool {
	return o.condition(condition).Get("status").Str == "True"
}

func (o *object) since(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration.HumanDuration(o.now.Sub(t))
}

func stringAt(path string) func(*object) string { return stringOr(path, "") }

func stringOr(path, missing string) func(*object) string {
	return func(o *object) string { return cmp.Or(o.str(path), missing) }
}

func numberAt(path string) func(*object) int64 {
	return func(o *object) int64 { return o.get(path).Int() }
}

// texts returns the strings of an array.
func (o *object) texts(path string) []string {
	var all []string
	for _, value := range o.get(path).Array() {
		all = append(all, value.String())
	}
	return all
}

func listAt(path string) func(*object) string {
	return func(o *object) string { return commas(o.texts(path)) }
}

func commas(words []string) string { return strings.Join(words, ",") }

// distinct sorts words, and leaves out repeats and the empty one.
func distinct(words []string) []string {
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
}

// firstFew joins the start of a list, and says how many of a total that leaves out.
func firstFew(words []string, most, total int, separator string) string {
	shown := strings.Join(words[:min(most, len(words))], separator)
	if total > most {
		return fmt.Sprintf("%s + %d more...", shown, total-most)
	}
	return shown
}
