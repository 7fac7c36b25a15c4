// Package yamlfile parses a YAML file that a person wrote, and explains syntax errors by their usual causes.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// maxExpanded bounds the file with every alias written out. No file without aliases reaches it.
	maxExpanded = 16 << 20
	nodeWeight  = 8
	maxDepth    = 64
)

// Problem is a mistake in the file. Its message quotes no value, since that may be a credential.
type Problem struct {
	Line    int
	Message string
}

type parser struct {
	lines    []string
	problems []Problem
}

func (p *parser) add(line int, format string, args ...any) {
	p.problems = append(p.problems, Problem{line, fmt.Sprintf(format, args...)})
}

// Parse returns the file's top node, which is nil if the file is empty or has problems.
// Unlike decoded values, nodes keep lines, letter case and each scalar's spelling.
func Parse(data []byte) (*yaml.Node, []Problem) {
	var p parser
	top := p.parse(data)
	if top != nil && p.checkSize(top) {
		p.checkLiterals(top)
	}
	if p.problems != nil {
		return nil, p.problems
	}
	return top, nil
}

func (p *parser) parse(data []byte) *yaml.Node {
	// Text copied from a web page has no-break spaces, which YAML would take for letters.
	data = lineStart.ReplaceAllFunc(data, func(start []byte) []byte { return bytes.ReplaceAll(start, []byte("\u00a0"), []byte(" ")) })
	p.lines = lineBreak.Split(string(data), -1)
	for i, line := range p.lines {
		if !utf8.ValidString(line) {
			p.add(i+1, "this line is not UTF-8; save the file as UTF-8")
			return nil
		}
	}

	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return top
		case err != nil:
			p.syntaxError(err)
			return nil
		case len(doc.Content) == 0 || doc.Content[0].Kind == yaml.ScalarNode && doc.Content[0].Tag == "!!null":
		case top != nil:
			p.add(doc.Line, "a second YAML document starts here; remove the --- and keep one")
			return nil
		default:
			top = doc.Content[0]
		}
	}
}

var (
	lineBreak    = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	lineStart    = regexp.MustCompile(`(?m)^[ \x{A0}-]*([\w.-]+:[ \x{A0}]*)?`)
	errorLine    = regexp.MustCompile(`^line (\d+): `)
	unknownAlias = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// syntaxHints name the usual causes of syntax errors, which the YAML library describes in its own terms.
var syntaxHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^[ -]*\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("^ *```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^[^#'"]*: +\[[^\]'"]*\[`), "inside [ ], put a path that has brackets in single quotes"},
	{regexp.MustCompile(`^[^#'"]*[:,\[-] *\*($|[^\w-])`), `put a value that starts with * in quotes, as in "*.apps"`},
	{regexp.MustCompile("^[^#'\"]*: +[@`%]"), "put the value in quotes"},
	{regexp.MustCompile(`^[^#'"]*: +[^\s{\['"#][^#]*:( |$)`), `put a value that holds ": " in single quotes`},
}

func (p *parser) syntaxError(err error) {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := unknownAlias.FindStringSubmatch(message); m != nil {
		// The library quotes the name, which may be a password that starts with a star.
		line := p.find(0, func(line string) bool { return strings.Contains(line, "*"+m[1]) })
		p.add(line, "an alias has no anchor before it; add the anchor, or put a value that starts with * in quotes")
		return
	}
	line := 1
	if m := errorLine.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = message[len(m[0]):]
	}
	hint := "check the indentation, quotes and brackets from here on"
	// The library often names the line before the mistake.
	for _, h := range syntaxHints {
		if found := p.find(line-1, h.line.MatchString); found > 0 && found <= line+1 {
			line, hint = found, h.hint
			break
		}
	}
	p.add(line, "not valid YAML (%s); %s", message, hint)
}

// find returns the number of the first matching line after the given one, or 0.
func (p *parser) find(after int, matches func(string) bool) int {
	for i := max(after, 0); i < len(p.lines); i++ {
		if matches(p.lines[i]) {
			return i + 1
		}
	}
	return 0
}

// checkSize reports whether the document stays within the limits once its aliases are expanded.
func (p *parser) checkSize(top *yaml.Node) bool {
	size := 0
	var walk func(n, outerAlias *yaml.Node, depth int) bool
	walk = func(n, outerAlias *yaml.Node, depth int) bool {
		blamed := cmp.Or(outerAlias, n)
		switch size += nodeWeight + len(n.Value); {
		case size > maxExpanded:
			p.add(blamed.Line, "aliases expand the file to more than %d MiB; use fewer aliases inside anchors", maxExpanded>>20)
			return false
		case depth > maxDepth:
			p.add(blamed.Line, "nested more than %d deep; look for an alias inside its own anchor", maxDepth)
			return false
		case n.Kind == yaml.AliasNode:
			return walk(n.Alias, blamed, depth+1)
		}
		for _, child := range n.Content {
			if !walk(child, outerAlias, depth+1) {
				return false
			}
		}
		return true
	}
	return walk(top, nil, 0)
}

// checkLiterals reports values of which YAML takes a part for its own syntax: `filter: ! has(x)` would lose its "!".
func (p *parser) checkLiterals(n *yaml.Node) {
	switch standardTag := n.Style&yaml.TaggedStyle != 0 && strings.HasPrefix(n.Tag, "!!") && n.Tag != "!!binary"; {
	case n.Kind != yaml.ScalarNode || standardTag:
	case n.Style&yaml.TaggedStyle != 0 || p.firstRune(n) == '!':
		p.add(n.Line, "YAML reads a leading ! as a tag; put the whole value in single quotes")
	case n.Anchor != "" && n.Tag == "!!null" && n.Value == "":
		p.add(n.Line, "YAML reads a leading & as an anchor; put the whole value in single quotes")
	}
	for _, child := range n.Content {
		p.checkLiterals(child)
	}
}

// firstRune returns the character at which a node starts, after its anchor.
func (p *parser) firstRune(n *yaml.Node) rune {
	if n.Line > len(p.lines) {
		return 0
	}
	rest := p.lines[n.Line-1]
	if !strings.Contains(rest, "!") {
		return 0
	}
	column := 0
	for offset := range rest {
		if column++; column == n.Column {
			r, _ := utf8.DecodeRuneInString(strings.TrimLeft(strings.TrimPrefix(rest[offset:], "&"+n.Anchor), " "))
			return r
		}
	}
	return 0
}
