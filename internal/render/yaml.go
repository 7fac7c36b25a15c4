package render

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// YAML writes a JSON value as one document of a YAML stream, below any comments. Keys keep their order, and numbers their digits.
func YAML(w io.Writer, value json.RawMessage, comments ...string) error {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	node, err := nextNode(decoder)
	if err != nil {
		return err
	}
	doc := bytes.NewBufferString("---\n")
	for _, comment := range comments {
		doc.WriteString("# " + Text(comment) + "\n")
	}
	encoder := yaml.NewEncoder(doc)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		return err
	}
	// The encoder leaves direction overrides raw. They stand in double quotes, where \u means what it does in JSON.
	_, err = w.Write(escapeJSON(doc.Bytes()))
	return err
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case json.Delim:
		if node.Kind = yaml.MappingNode; token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	case json.Number:
		node.Value = token.String()
	case string:
		if strings.ContainsFunc(token, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			node.Value, node.Style = token, yaml.DoubleQuotedStyle
		} else {
			// This quotes what an older parser would take for a boolean or a number.
			err = node.Encode(token)
		}
	default:
		err = node.Encode(token)
	}
	return node, err
}

// YAMLLines returns the lines of a JSON value as YAML. For each it gives the number of the value that it shows, counting
// those with none inside them in their order, or -1 for a line that only opens a map or a list.
func YAMLLines(value json.RawMessage) (lines []string, shows []int, _ error) {
	var doc bytes.Buffer
	var root yaml.Node
	if err := YAML(&doc, value); err != nil {
		return nil, nil, err
	}
	text := strings.TrimPrefix(doc.String(), "---\n")
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		return nil, nil, err
	}
	lines = strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	shows = slices.Repeat([]int{-1}, len(lines))
	// starts has, for each line on which a node begins, the value's number or -1.
	starts, count := map[int]int{}, 0
	var walk func(n *yaml.Node, isKey bool)
	walk = func(n *yaml.Node, isKey bool) {
		if starts[n.Line-1] = -1; len(n.Content) == 0 && !isKey {
			starts[n.Line-1], count = count, count+1
		}
		for i, child := range n.Content {
			walk(child, n.Kind == yaml.MappingNode && i%2 == 0)
		}
	}
	walk(&root, false)
	for i := range shows {
		if n, ok := starts[i]; ok {
			shows[i] = n
		} else if i > 0 {
			shows[i] = shows[i-1]
		}
	}
	return lines, shows, nil
}
