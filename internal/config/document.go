package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileSize is the largest config file, in bytes. It is what a ConfigMap holds.
	MaxFileSize = 1 << 20
	// maxExpanded bounds the file with every alias written out. No file without aliases reaches it.
	maxExpanded = 16 << 20
	nodeWeight  = 8
	maxDepth    = 64
)

// document reads a config file's YAML nodes, which keep lines, letter case and each scalar's spelling.
type document struct {
	*report
	path  string
	lines []string
	// foreign is set once the file is known to be no config of this program.
	foreign bool
}

func (d *document) at(n *yaml.Node) place { return place{d.path, n.Line} }

// parse returns the file's top node, or nil if it is empty. It returns false if nothing more can be checked.
func (d *document) parse(data []byte) (*yaml.Node, bool) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		d.add(place{origin: d.path}, "", "the file is not text; save it as UTF-8")
		return nil, false
	}
	// Text copied from a web page has no-break spaces, which YAML would take for letters.
	data = lineStart.ReplaceAllFunc(data, func(start []byte) []byte { return bytes.ReplaceAll(start, []byte("\u00a0"), []byte(" ")) })
	d.lines = lineBreak.Split(string(data), -1)
	for i, line := range d.lines {
		if !utf8.ValidString(line) {
			d.add(place{d.path, i + 1}, "", "this line is not UTF-8; save the file as UTF-8")
			return nil, false
		}
	}

	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return top, top == nil || d.bounded(top) && d.literal(top)
		case err != nil:
			d.syntaxError(err)
			return nil, false
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case top != nil:
			d.add(d.at(&doc), "", "a second YAML document starts here; remove the --- and keep one")
			return nil, false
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

func (d *document) syntaxError(err error) {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := unknownAlias.FindStringSubmatch(message); m != nil {
		// The library quotes the name, which may be a password that starts with a star.
		line := d.find(0, func(line string) bool { return strings.Contains(line, "*"+m[1]) })
		d.add(place{d.path, line}, "", "an alias has no anchor before it; add the anchor, or put a value that starts with * in quotes")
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
		if found := d.find(line-1, h.line.MatchString); found > 0 && found <= line+1 {
			line, hint = found, h.hint
			break
		}
	}
	d.add(place{d.path, line}, "", "not valid YAML (%s); %s", message, hint)
}

// find returns the number of the first matching line after the given one, or 0.
func (d *document) find(after int, matches func(string) bool) int {
	for i := max(after, 0); i < len(d.lines); i++ {
		if matches(d.lines[i]) {
			return i + 1
		}
	}
	return 0
}

// bounded reports whether the document is of a sane size once its aliases are written out.
func (d *document) bounded(top *yaml.Node) bool {
	size := 0
	var walk func(n, outerAlias *yaml.Node, depth int) bool
	walk = func(n, outerAlias *yaml.Node, depth int) bool {
		blamed := outerAlias
		if blamed == nil {
			blamed = n
		}
		switch size += nodeWeight + len(n.Value); {
		case size > maxExpanded:
			d.add(d.at(blamed), "", "aliases expand the file to more than %d MiB; use fewer aliases inside anchors", maxExpanded>>20)
			return false
		case depth > maxDepth:
			d.add(d.at(blamed), "", "nested more than %d deep; look for an alias inside its own anchor", maxDepth)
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

// literal reports values of which YAML takes a part for its own syntax: `filter: ! has(x)` would lose its "!".
// It returns false if there is one, since what is left of such a value would only cause misleading messages.
func (d *document) literal(n *yaml.Node) bool {
	ok := true
	if n.Kind == yaml.ScalarNode {
		switch standardTag := n.Style&yaml.TaggedStyle != 0 && strings.HasPrefix(n.Tag, "!!") && n.Tag != "!!binary"; {
		case standardTag:
		case n.Style&yaml.TaggedStyle != 0 || d.firstRune(n) == '!':
			d.add(d.at(n), "", "YAML reads a leading ! as a tag; put the whole value in single quotes")
			ok = false
		case n.Anchor != "" && isNull(n) && n.Value == "":
			d.add(d.at(n), "", "YAML reads a leading & as an anchor; put the whole value in single quotes")
			ok = false
		}
	}
	for _, child := range n.Content {
		ok = d.literal(child) && ok
	}
	return ok
}

// firstRune returns the character at which a node starts, after its anchor.
func (d *document) firstRune(n *yaml.Node) rune {
	if n.Line > len(d.lines) {
		return 0
	}
	rest := d.lines[n.Line-1]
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
