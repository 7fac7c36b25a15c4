package consumer

import "time"

// SetGrace changes how long a Mirror waits for a feed that the stream does not have.
func (m *Mirror[T]) SetGrace(grace time.Duration) { m.reconciler.follower.Grace = grace }

// SetPatience changes how long a Mirror tries to start during an outage.
func (m *Mirror[T]) SetPatience(patience time.Duration) { m.reconciler.follower.Timeout = patience }

// HealthAt returns what the first feed's health would be at another time.
func (m *Mirror[T]) HealthAt(now time.Time) Health {
	return m.reconciler.statusAt(now).Feeds[0].Health
}
