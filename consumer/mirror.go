package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/wire"
)

// Mirror is a live copy of the selected objects, in memory. It is safe for concurrent use.
// T is what an object's JSON decodes into: a Kubernetes API type, or a struct with the few fields that you need.
type Mirror[T any] struct {
	reconciler *Reconciler
	store      *memoryStore[T]
}

// Item is an object in a [Mirror].
type Item[T any] struct {
	Object
	once sync.Once
	// value is made on use, since an empty Pod alone has over a kilobyte for the collector to scan.
	value *T
	err   error
}

// Value decodes the object, on the first call. All callers share the result, so do not modify it.
func (i *Item[T]) Value() (T, error) {
	i.once.Do(func() {
		i.value = new(T)
		if err := json.Unmarshal(i.JSON, i.value); err != nil {
			i.err = fmt.Errorf("decoding %q: %w", i.Key, err)
		}
	})
	return *i.value, i.err
}

// Change is a change to a [Mirror].
type Change[T any] struct {
	Action Action
	// Item is the new state, or for a removal the last known one.
	Item *Item[T]
	// Old is the state before, if Action is [Modified].
	Old *Item[T]
}

// NewMirror returns a Mirror, which stays empty until [Mirror.Run].
//
// onChange may be nil. Run calls it after each change, the first objects included, and waits for it.
// It may read the Mirror. A resync or a rebuild calls it only for what differs.
func NewMirror[T any](js jetstream.JetStream, selection Selection, onChange func(Change[T])) *Mirror[T] {
	store := &memoryStore[T]{items: map[Key]*Item[T]{}, onChange: onChange}
	return &Mirror[T]{reconciler: NewReconciler(js, selection, store), store: store}
}

// Run follows the stream, and returns nil when ctx ends. It can be called once.
func (m *Mirror[T]) Run(ctx context.Context) error { return m.reconciler.Run(ctx) }

// WaitForSync is as [Reconciler.WaitForSync].
func (m *Mirror[T]) WaitForSync(ctx context.Context) error { return m.reconciler.WaitForSync(ctx) }

// Status returns the state of the copy and of its feeds.
func (m *Mirror[T]) Status() Status { return m.reconciler.Status() }

// Get returns an object. The key's Cluster and Source may be left out where the selection has only one.
func (m *Mirror[T]) Get(key Key) (*Item[T], bool) {
	selection := &m.reconciler.follower.Selection
	if key.Cluster == "" {
		key.Cluster = selection.Cluster
	}
	if key.Source == "" && len(selection.Sources) == 1 {
		key.Source = selection.Sources[0]
	}
	m.store.mu.RLock()
	defer m.store.mu.RUnlock()
	item, ok := m.store.items[key]
	return item, ok
}

// List returns all objects, sorted by key.
func (m *Mirror[T]) List() []*Item[T] {
	m.store.mu.RLock()
	items := make([]*Item[T], 0, len(m.store.items))
	for _, item := range m.store.items {
		items = append(items, item)
	}
	m.store.mu.RUnlock()
	slices.SortFunc(items, func(a, b *Item[T]) int { return wire.Key(a.Key).Compare(wire.Key(b.Key)) })
	return items
}

type memoryStore[T any] struct {
	onChange func(Change[T])
	mu       sync.RWMutex
	items    map[Key]*Item[T]
}

func (s *memoryStore[T]) Versions(context.Context) (map[Key]string, error) { return nil, nil }

func (s *memoryStore[T]) Apply(_ context.Context, updates []Update) error {
	for _, update := range updates {
		old, item := s.items[update.Key], &Item[T]{Object: update.Object}
		if old != nil && old.Ref.UID != item.Ref.UID {
			// Either a sweep, or the name has gone to another object while the Mirror was not looking.
			s.change(Change[T]{Action: Swept, Item: old})
			old = nil
		}
		switch {
		case old == nil && update.Action.Removes():
		case old == nil:
			s.change(Change[T]{Action: Added, Item: item})
		case update.Action.Removes() && len(item.JSON) == 0:
			s.change(Change[T]{Action: update.Action, Item: old})
		case update.Action.Removes():
			s.change(Change[T]{Action: update.Action, Item: item})
		case old.Ref == item.Ref && bytes.Equal(old.JSON, item.JSON):
			s.set(item.Key, item)
		default:
			s.change(Change[T]{Action: Modified, Item: item, Old: old})
		}
	}
	return nil
}

func (s *memoryStore[T]) change(change Change[T]) {
	if change.Action.Removes() {
		s.set(change.Item.Key, nil)
	} else {
		s.set(change.Item.Key, change.Item)
	}
	if s.onChange != nil {
		s.onChange(change)
	}
}

func (s *memoryStore[T]) set(key Key, item *Item[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if item == nil {
		delete(s.items, key)
	} else {
		s.items[key] = item
	}
}
