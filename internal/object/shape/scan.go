package shape

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
)

// The functions here find where JSON values end. Each takes the offset at which
// one starts, and returns the offset after it, or broken.
const broken = -1

func isSpace(c byte) bool { return c <= ' ' }

func skipSpace(in []byte, i int) int {
	for i < len(in) && isSpace(in[i]) {
		i++
	}
	return i
}

// skipString looks at eight bytes at a time: most of an object is in its strings.
func skipString(in []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i++; i+8 <= len(in); {
		word := binary.LittleEndian.Uint64(in[i:])
		quotes, slashes := word^(ones*'"'), word^(ones*'\\')
		found := ((quotes-ones)&^quotes | (slashes-ones)&^slashes) & highs
		if found == 0 {
			i += 8
			continue
		}
		if i += bits.TrailingZeros64(found) / 8; in[i] == '"' {
			return i + 1
		}
		i += 2
	}
	for ; i < len(in); i++ {
		switch in[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return broken
}

// skipValue also says whether there is white space between the value's tokens.
func skipValue(in []byte, i int) (end int, spaced bool) {
	switch in[i] {
	case '"':
		return skipString(in, i), false
	case '{', '[':
		return skipContainer(in, i)
	}
	for end = i; end < len(in) && in[end] != ',' && in[end] != '}' && in[end] != ']' && !isSpace(in[end]); {
		end++
	}
	if end == i {
		return broken, false
	}
	return end, false
}

func skipContainer(in []byte, i int) (end int, spaced bool) {
	for depth := 0; i < len(in); {
		c := in[i]
		if c == '"' {
			if i = skipString(in, i); i == broken {
				break
			}
			continue
		}
		i++
		switch {
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return i, spaced
			}
		case isSpace(c):
			spaced = true
		}
	}
	return broken, false
}

// nextItem moves from behind a container's opening, or one of its items, to the next
// item. If there is none it returns false, and the offset after the container.
func nextItem(in []byte, i int) (int, bool) {
	if i == broken {
		return broken, false
	}
	if i = skipSpace(in, i); i < len(in) && in[i] == ',' {
		i = skipSpace(in, i+1)
	}
	switch {
	case i >= len(in):
		return broken, false
	case in[i] == '}' || in[i] == ']':
		return i + 1, false
	}
	return i, true
}

// readKey returns a member's key, in its quotes, and the offset of its value.
func readKey(in []byte, i int) (quoted []byte, value int) {
	end := skipString(in, i)
	if in[i] != '"' || end == broken {
		return nil, broken
	}
	colon := skipSpace(in, end)
	if value = skipSpace(in, colon+1); value >= len(in) || in[colon] != ':' {
		return nil, broken
	}
	return in[i:end], value
}

// unquote returns a JSON string's text. It allocates only if there are escapes.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') >= 0 {
		var text string
		if json.Unmarshal(quoted, &text) == nil {
			return []byte(text)
		}
	}
	return quoted[1 : len(quoted)-1]
}
