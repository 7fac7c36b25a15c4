// Package scan walks a JSON document once, and hands out its values without decoding or copying them.
// It checks the structure of the objects that it enters. Of a value that it skips, it only finds the end.
package scan

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Scanner is a position in a document.
type Scanner struct {
	data []byte
	pos  int
}

// New starts at the beginning of data.
func New(data []byte) *Scanner { return &Scanner{data: data} }

// Object calls member for each key of the object that comes next, and returns the object's text.
// member must consume the key's value.
func (s *Scanner) Object(member func(key []byte) error) ([]byte, error) {
	if !s.take('{') {
		return nil, s.want("an object")
	}
	start := s.pos - 1
	for first := true; !s.take('}'); first = false {
		if !first && !s.take(',') {
			return nil, s.want("a comma or a closing brace")
		}
		key, err := s.text()
		if err != nil {
			return nil, err
		}
		if !s.take(':') {
			return nil, s.want("a colon")
		}
		if err := member(key); err != nil {
			return nil, err
		}
	}
	return s.data[start:s.pos:s.pos], nil
}

// String stores the string that comes next.
func String[S ~string](s *Scanner, to *S) error {
	text, err := s.text()
	*to = S(text)
	return err
}

// Decode unmarshals the value that comes next. It is for small and rare values.
func Decode[T any](s *Scanner, to *T) error {
	raw, err := s.Value()
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, to)
}

// Skip passes over the value that comes next.
func (s *Scanner) Skip() error {
	_, err := s.Value()
	return err
}

// Value returns the text of the value that comes next.
func (s *Scanner) Value() ([]byte, error) {
	s.space()
	start := s.pos
	end := valueEnd(s.data, start)
	if end <= start {
		return nil, s.want("a whole value")
	}
	s.pos = end
	return s.data[start:end:end], nil
}

// End fails unless only white space is left.
func (s *Scanner) End() error {
	if s.space(); s.pos < len(s.data) {
		return s.want("the end")
	}
	return nil
}

func (s *Scanner) text() ([]byte, error) {
	if s.space(); s.pos == len(s.data) || s.data[s.pos] != '"' {
		return nil, s.want("a string")
	}
	raw, err := s.Value()
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	var text string
	err = json.Unmarshal(raw, &text)
	return []byte(text), err
}

func (s *Scanner) take(c byte) bool {
	if s.space(); s.pos < len(s.data) && s.data[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

func (s *Scanner) space() {
	for s.pos < len(s.data) && isSpace(s.data[s.pos]) {
		s.pos++
	}
}

func (s *Scanner) want(what string) error {
	return fmt.Errorf("expected %s at byte %d of the JSON", what, s.pos)
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// valueEnd returns the index after the value that starts at i, or -1 if it is cut short.
func valueEnd(data []byte, i int) int {
	if i < len(data) && data[i] != '"' && data[i] != '{' && data[i] != '[' {
		for i < len(data) && data[i] != ',' && data[i] != '}' && data[i] != ']' && !isSpace(data[i]) {
			i++
		}
		return i
	}
	for depth := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 && i < len(data) {
			return i + 1
		}
	}
	return -1
}
