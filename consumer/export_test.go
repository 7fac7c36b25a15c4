package consumer

import "time"

// SetGrace changes how long a Mirror waits for a feed that the stream does not have.
func (m *Mirror[T]) SetGrace(grace time.Duration) { m.reconciler.grace = grace }

// SetPatience changes how long a Mirror tries to start during an outage.
func (m *Mirror[T]) SetPatience(patience time.Duration) { m.reconciler.reader.patience = patience }

// HealthAt returns what the first feed's health would be at another time.
func (m *Mirror[T]) HealthAt(now time.Time) Health {
	m.reconciler.mu.Lock()
	defer m.reconciler.mu.Unlock()
	return m.reconciler.fold.feedStatus(now)[0].Health
}
