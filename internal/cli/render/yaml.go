package render

import (
	"bytes"
	"encoding/json"
	"io"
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
