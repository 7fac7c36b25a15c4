package shape

import (
	"reflect"
	"strconv"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// toValue gives CEL a compact JSON value. Objects are not decoded until it looks inside them.
func toValue(raw []byte) ref.Val {
	switch raw[0] {
	case '{':
		return &lazyMap{raw: raw}
	case '[':
		var elements []ref.Val
		for i, more := nextItem(raw, 1); more; i, more = nextItem(raw, i) {
			start := i
			if i, _ = skipValue(raw, i); i != broken {
				elements = append(elements, toValue(raw[start:i]))
			}
		}
		return types.NewRefValList(types.DefaultTypeAdapter, elements)
	case '"':
		return types.String(unquote(raw))
	case 't', 'f':
		return types.Bool(raw[0] == 't')
	case 'n':
		return types.NullValue
	}
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseFloat(string(raw), 64); err == nil {
		return types.Double(n)
	}
	return types.NewErr("number overflow")
}

// indexFrom is the number of members from which a Go map finds keys. CEL charges a
// look-up the same at any size, so its cost limit bounds time only if that is true.
const indexFrom = 32

// lazyMap is a JSON object as a CEL map. It lives for one evaluation.
type lazyMap struct {
	raw     []byte // nil once it is split into members
	members []member
	index   map[string]int
}

type member struct {
	key, raw []byte
	value    ref.Val
}

var _ traits.Mapper = (*lazyMap)(nil)

func (m *lazyMap) split() []member {
	raw := m.raw
	if raw == nil {
		return m.members
	}
	m.raw, m.members = nil, make([]member, 0, 8)
	for i, more := nextItem(raw, 1); more; i, more = nextItem(raw, i) {
		key, at := readKey(raw, i)
		if at == broken {
			break
		}
		if i, _ = skipValue(raw, at); i != broken {
			m.members = append(m.members, member{key: unquote(key), raw: raw[at:i]})
		}
	}
	if len(m.members) >= indexFrom {
		m.index = make(map[string]int, len(m.members))
		for i, each := range m.members {
			m.index[string(each.key)] = i
		}
	}
	return m.members
}

func (m *member) get() ref.Val {
	if m.value == nil {
		m.value = toValue(m.raw)
	}
	return m.value
}

func (m *lazyMap) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	members := m.split()
	if m.index != nil {
		if i, found := m.index[string(name)]; found {
			return members[i].get(), true
		}
		return nil, false
	}
	for i := range members {
		if string(members[i].key) == string(name) {
			return members[i].get(), true
		}
	}
	return nil, false
}

func (m *lazyMap) Get(key ref.Val) ref.Val {
	if value, found := m.Find(key); found {
		return value
	}
	return types.NewErr("no such key")
}

func (m *lazyMap) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m *lazyMap) Size() ref.Val { return types.Int(len(m.split())) }

// Iterator goes in the object's own order, so that a filter always gives one object the same answer.
func (m *lazyMap) Iterator() traits.Iterator {
	keys := make([]string, 0, len(m.split()))
	for _, each := range m.members {
		keys = append(keys, string(each.key))
	}
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

func (m *lazyMap) Type() ref.Type { return types.MapType }

// The rest is rare, and left to CEL's own map.

func (m *lazyMap) whole() traits.Mapper {
	entries := make(map[ref.Val]ref.Val, len(m.split()))
	for i := range m.members {
		entries[types.String(m.members[i].key)] = m.members[i].get()
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, entries)
}

func (m *lazyMap) Equal(other ref.Val) ref.Val                 { return m.whole().Equal(other) }
func (m *lazyMap) ConvertToType(t ref.Type) ref.Val            { return m.whole().ConvertToType(t) }
func (m *lazyMap) ConvertToNative(t reflect.Type) (any, error) { return m.whole().ConvertToNative(t) }
func (m *lazyMap) Value() any                                  { return m.whole().Value() }
