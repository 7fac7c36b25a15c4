package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document reads a config file's YAML nodes, and collects the problems that it finds.
type document struct {
	report
	path string
	// notOurs is set once the file is known not to be a kubewake config.
	notOurs bool
}

func (d *document) at(n *yaml.Node) place { return place{d.path, n.Line} }

func resolve(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a map"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

// fold makes the spellings of a key equal: maxAge, MaxAge, max_age and max-age.
func fold(key string) string { return strings.ToLower(separators.Replace(key)) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "", "\u00a0", "")

type pair struct{ key, value *yaml.Node }

// pairs returns a map's entries, with aliases resolved and `<<` merged. Keys are compared after canonical.
func (d *document) pairs(n *yaml.Node, path string, canonical func(string) string) []pair {
	var own, merged []pair
	seen := map[string]*yaml.Node{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		name := canonical(key.Value)
		switch first := seen[name]; {
		case key.Kind != yaml.ScalarNode:
			d.add(d.at(key), path, "a key is %s; if this is a {{ template }}, render it first", describe(key))
		case first != nil:
			d.add(d.at(key), path, "%s is set twice, here and on line %d; keep one", showKey(pair{key, value}), first.Line)
		case key.Tag == "!!merge":
			seen[name] = key
			for _, base := range items(value) {
				if base.Kind != yaml.MappingNode {
					d.add(d.at(key), path, "<< merges maps, not %s; point it at a map's anchor", describe(base))
					continue
				}
				merged = append(merged, d.pairs(base, path, canonical)...)
			}
		default:
			seen[name] = key
			own = append(own, pair{key, value})
		}
	}
	for _, p := range merged {
		if name := canonical(p.key.Value); seen[name] == nil {
			seen[name] = p.key
			own = append(own, p)
		}
	}
	return own
}

// peek is [document.pairs] that reports nothing, for a map that is checked elsewhere.
func peek(n *yaml.Node, canonical func(string) string) []pair {
	return new(document).pairs(n, "", canonical)
}

// items returns a list's elements. Anything else is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	list := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		list[i] = resolve(item)
	}
	return list
}

// section is a map with known keys, some of them dotted paths into inner maps.
type section struct {
	// path names the map in messages.
	path string
	keys []string
	// misplaced explains a key that belongs in another section, or returns "".
	misplaced func(name string) string
}

func (s section) name(key string) string { return strings.Trim(s.path+"."+key, ".") }

// children returns the keys allowed below a prefix, which is "" or ends in a dot.
func (s section) children(prefix string) []string {
	var names []string
	for _, key := range s.keys {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			if name, _, _ := strings.Cut(rest, "."); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// lookup returns the proper spelling of a key or of an inner map's path, or "".
func (s section) lookup(written string) string {
	written = fold(written)
	for _, key := range s.keys {
		if strings.HasPrefix(fold(key)+".", written+".") {
			return strings.Join(strings.Split(key, ".")[:strings.Count(written, ".")+1], ".")
		}
	}
	return ""
}

// fields returns a section's entries by their proper keys, and reports all others.
func (d *document) fields(n *yaml.Node, s section) map[string]pair {
	found := map[string]pair{}
	var walk func(n *yaml.Node, prefix string)
	walk = func(n *yaml.Node, prefix string) {
		for _, p := range d.pairs(n, s.name(prefix), fold) {
			key := s.lookup(prefix + p.key.Value)
			first, twice := found[key]
			switch {
			case s.name(prefix) == "" && strings.HasPrefix(strings.ToLower(p.key.Value), "x-"):
			case key == "":
				d.unknown(p, s, prefix)
			case twice:
				d.add(d.at(p.key), s.name(key), "set twice, here and on line %d; keep one", first.key.Line)
			case slices.Contains(s.keys, key):
				found[key] = p
			case p.value.Kind == yaml.MappingNode:
				walk(p.value, key+".")
			case !isNull(p.value):
				d.add(d.at(p.key), s.name(key), "wants a map, not %s; indent %s below it", describe(p.value), join(s.children(key+"."), "or"))
			}
		}
	}
	walk(n, "")
	return found
}

func (d *document) unknown(p pair, s section, prefix string) {
	at, path, written := d.at(p.key), s.name(prefix), p.key.Value
	siblings := s.children(prefix)
	// In {password: ab,cd} and {token:abcd}, YAML takes a piece of the credential for a key.
	if !plainKey.MatchString(written) || p.bare() && (strings.HasPrefix(path, "nats") || strings.HasPrefix(path, "routes")) && nearest(written, siblings) == "" {
		d.add(at, path, "unknown key in column %d; put a space after each colon and quotes around a value with a comma, and use %s", p.key.Column, join(siblings, "or"))
		return
	}
	var elsewhere []string
	for _, key := range s.keys {
		if strings.Contains("."+fold(key)+".", "."+fold(written)+".") {
			elsewhere = append(elsewhere, s.name(key))
		}
	}
	fix := "use " + join(siblings, "or")
	switch near := nearest(written, siblings); {
	case len(elsewhere) > 0:
		fix = "check the indentation: there is " + join(elsewhere, "and")
	case s.misplaced != nil && s.misplaced(written) != "":
		fix = s.misplaced(written)
	case near != "":
		fix = "did you mean " + near + "?"
	case path == "" && p.value.Anchor != "":
		fix = "call it x-" + written + " if it only holds an anchor"
	}
	d.add(at, s.name(prefix+written), "unknown key; %s", fix)
}

var plainKey = regexp.MustCompile(`^[\w.$/ -]{1,63}$`)

// empty reports whether the value is null or an empty list.
func (p pair) empty() bool {
	return isNull(p.value) || p.value.Kind == yaml.SequenceNode && len(p.value.Content) == 0
}

// bare reports whether nothing follows the key, so that it may be the rest of a value.
func (p pair) bare() bool { return isNull(p.value) && p.value.Value == "" }

func showKey(p pair) string {
	if plainKey.MatchString(p.key.Value) && !p.bare() {
		return p.key.Value
	}
	return "this key"
}

// text returns a scalar as it was spelled, so 0123 and no stay text. It returns false for null and for a mistake.
func (d *document) text(p pair, key string) (string, bool) {
	if p.value.Kind != yaml.ScalarNode {
		d.add(d.at(p.key), key, "wants a single value, not %s; put text that starts with [ or {, or holds a colon, in quotes", describe(p.value))
		return "", false
	}
	return p.value.Value, !isNull(p.value)
}

// list reads a list of words. One string stands for a list, with commas between its words.
func (d *document) list(p pair, key string, parse func(string) (string, error)) []string {
	if isNull(p.value) {
		return nil
	}
	var words []string
	seen := map[string]bool{}
	for _, item := range items(p.value) {
		if name := resourceAsMap(item); name != "" && strings.HasSuffix(key, "excludeResources") {
			d.add(d.at(item), key, "wants names, not a map; write %s", name)
			continue
		}
		if item.Kind == yaml.SequenceNode && (strings.HasSuffix(key, ".keep") || strings.HasSuffix(key, ".drop")) {
			d.add(d.at(item), key, "a path is one string, not a list of keys; join them with dots, as in spec.replicas")
			continue
		}
		item = unbraced(item)
		if item.Kind != yaml.ScalarNode {
			d.add(d.at(item), key, "wants a list of words, and this is %s; write [a, b]", describe(item))
			continue
		}
		for _, piece := range splitCommas(item.Value) {
			word, err := parse(piece)
			if err != nil {
				d.add(d.at(item), key, "%v", err)
			} else if !seen[word] {
				seen[word] = true
				words = append(words, word)
			}
		}
	}
	return words
}

// unbraced returns the text of kubectl's {.spec.replicas}, which YAML takes for a map unless it is quoted.
func unbraced(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 && strings.HasPrefix(n.Content[0].Value, ".") && (pair{n.Content[0], n.Content[1]}).bare() {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "{" + n.Content[0].Value + "}", Line: n.Line}
	}
	return n
}

// splitCommas cuts text at the commas and line breaks that are outside quotes, and trims the pieces.
// Empty pieces go, unless there is no other.
func splitCommas(text string) []string {
	var quote rune
	escaped := false
	var pieces []string
	start := 0
	for i, r := range text + "," {
		switch {
		case i == len(text) || quote == 0 && (r == ',' || r == '\n'):
			if piece := strings.TrimSpace(text[start:i]); piece != "" {
				pieces = append(pieces, piece)
			}
			start = i + 1
		case escaped:
			escaped = false
		case quote != 0 && r == '\\':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		}
	}
	if pieces == nil {
		return []string{""}
	}
	return pieces
}
