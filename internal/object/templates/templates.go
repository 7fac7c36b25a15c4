// Package templates runs Go templates over an event's facts.
//
// A missing field is empty. What a template prints can be made to pass through an escape, while its own text
// does not. No error quotes a value, since that may be a Secret's.
package templates

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/kubewake/kubewake/internal/object/shape"
)

// maxOutput is above the text of any object that etcd takes.
const maxOutput = 4 << 20

// Options are what a template's user adds to it.
type Options struct {
	// Escape, if set, is applied to each value that the template prints.
	Escape func(string) string
	// Token gives the value of the function token. A template that is only checked needs none.
	Token func() string
}

// Template is one compiled text. It is safe for concurrent use.
type Template struct {
	Uses
	parsed *template.Template
}

// Uses says what a template needs.
type Uses struct {
	// Earlier is set if it may read previous or changes.
	Earlier bool
	// Summary is set if it may read summary, and Story if that or one of [shape.StoryFields].
	Summary, Story bool
	// Token is set if it calls the function token.
	Token bool
}

var parsePrefix = regexp.MustCompile(`^template: [^:]*:\d+: `)

// Compile parses a template. name stands for it in the errors of [Template.Run].
func Compile(name, text string, options Options) (*Template, error) {
	parsed, err := template.New(name).Funcs(functions(options)).Parse(text)
	if err != nil {
		cause := parsePrefix.ReplaceAllString(err.Error(), "")
		switch {
		case strings.Contains(cause, "not defined"):
			cause += "; a field starts with a dot, as in {{ .object.metadata.name }}, and the functions are Go's own, default, join, json, lower, token, truncate and upper"
		case strings.Contains(cause, "bad character"):
			cause += `; write a key with punctuation, or a list's item, as {{ index .object.metadata.labels "example.com/x" }}`
		default:
			cause += "; check the {{ }} and that each if, range and with has its end"
		}
		return nil, errors.New("not a valid Go template: " + cause)
	}
	t := &Template{parsed: parsed}
	for _, each := range parsed.Templates() {
		if err := t.prepare(each.Root, each == parsed); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// prepare ends each action that prints with a call of printName, and notes what is read. top says that dot is the whole data.
func (t *Template) prepare(node parse.Node, top bool) error {
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			return prepareAll(t, n.Nodes, top)
		}
	case *parse.PipeNode:
		if n != nil {
			return prepareAll(t, n.Cmds, top)
		}
	case *parse.CommandNode:
		return prepareAll(t, n.Args, top)
	case *parse.ActionNode:
		if len(n.Pipe.Decl) == 0 {
			call := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: n.Pos, Args: []parse.Node{parse.NewIdentifier(printName).SetPos(n.Pos)}}
			n.Pipe.Cmds = append(n.Pipe.Cmds, call)
		}
		return t.prepare(n.Pipe, top)
	case *parse.IfNode:
		return t.prepareBranch(n.BranchNode, top, top)
	case *parse.RangeNode:
		return t.prepareBranch(n.BranchNode, top, false)
	case *parse.WithNode:
		return t.prepareBranch(n.BranchNode, top, false)
	case *parse.TemplateNode:
		return t.prepare(n.Pipe, top)
	case *parse.ChainNode:
		return t.prepare(n.Node, top)
	case *parse.IdentifierNode:
		t.Token = t.Token || n.Ident == "token"
	case *parse.DotNode:
		if top {
			return t.read(nil)
		}
	case *parse.FieldNode:
		if top {
			return t.read(n.Ident)
		}
	case *parse.VariableNode:
		if n.Ident[0] == "$" {
			return t.read(n.Ident[1:])
		}
	}
	return nil
}

func prepareAll[N parse.Node](t *Template, nodes []N, top bool) error {
	for _, node := range nodes {
		if err := t.prepare(node, top); err != nil {
			return err
		}
	}
	return nil
}

func (t *Template) prepareBranch(n parse.BranchNode, top, topInside bool) error {
	return errors.Join(t.prepare(n.Pipe, top), t.prepare(n.List, topInside), t.prepare(n.ElseList, top))
}

// read notes a chain of fields from the top of the data, and refuses one that would always be empty.
func (t *Template) read(fields []string) error {
	switch {
	case len(fields) == 0:
		t.Earlier, t.Summary, t.Story = true, true, true
	case fields[0] == "previous" || fields[0] == "changes":
		t.Earlier = true
	case fields[0] == "summary" && len(fields) > 1:
		return errors.New(".summary is text, and has no fields; write {{ .summary }}")
	case fields[0] == "summary":
		t.Summary, t.Story = true, true
	case fields[0] == "event" && (len(fields) == 1 || slices.Contains(shape.StoryFields, fields[1])):
		t.Story = true
	case fields[0] != "object" && fields[0] != "event":
		return fmt.Errorf("there is no .%s; start with .object, .previous, .changes, .event or .summary", fields[0])
	case fields[0] == "event" && len(fields) > 1 && !slices.Contains(shape.EventFields, fields[1]):
		return fmt.Errorf(".event has no field %s, only %s; the object's own fields start with .object", fields[1], strings.Join(shape.EventFields, ", "))
	}
	return nil
}

// Run returns the template's text for one event.
func (t *Template) Run(data *Data) (string, error) {
	var out bounded
	if err := t.parsed.Execute(&out, data.names); err != nil {
		return "", describe(t.parsed.Name(), err)
	}
	return out.String(), nil
}

var errTooLong = fmt.Errorf("it gives more than %d MiB", maxOutput>>20)

type bounded struct{ strings.Builder }

func (b *bounded) Write(p []byte) (int, error) {
	if b.Len()+len(p) > maxOutput {
		return 0, errTooLong
	}
	return b.Builder.Write(p)
}

var failedAt = regexp.MustCompile(`(?s)executing ".*?" at <(.*?)>: `)

// causes names the errors of text/template by a piece of their text, which may also quote a value and is never passed on.
var causes = []struct{ substring, cause string }{
	{"can't evaluate field", "a value that is no map was asked for a field"},
	{"can't iterate", "range was given a value that is no list or map"},
	{"compar", "two values cannot be compared; give a field that may be missing a default"},
	{"out of range", "an index is out of range"},
	{"wrong number of args", "a function has the wrong number of arguments"},
}

func describe(name string, err error) error {
	cause := "a value has the wrong type"
	if errors.Is(err, errTooLong) {
		cause = err.Error()
	}
	for _, c := range causes {
		if strings.Contains(err.Error(), c.substring) {
			cause = c.cause
			break
		}
	}
	if at := failedAt.FindStringSubmatch(err.Error()); at != nil {
		return fmt.Errorf("the template %s failed at {{ %s }}: %s", name, at[1], cause)
	}
	return fmt.Errorf("the template %s failed: %s", name, cause)
}
