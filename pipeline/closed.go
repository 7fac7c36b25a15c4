package pipeline

// closedPerGeneration is half of the most closed feeds that a writer remembers by name.
const closedPerGeneration = 8192

// closedFeeds remembers the counters of closed feeds, in bounded memory, for when they open again.
//
// A reader skips a sequence that is not above the feed's last one, so a feed that reopens must never
// count from lower than it stopped. One that closed recently continues exactly there. Of the others only the highest
// counter is kept: a reader that still follows such a feed sees a hole, and rebuilds.
type closedFeeds struct {
	// When recent is full it becomes earlier, and what earlier held is forgotten.
	recent, earlier map[FeedID]uint64
	// highest is at least the counter of every feed that was forgotten.
	highest uint64
}

func (c *closedFeeds) add(id FeedID, counter uint64) {
	if c.recent == nil || len(c.recent) >= closedPerGeneration {
		for _, forgotten := range c.earlier {
			c.highest = max(c.highest, forgotten)
		}
		c.recent, c.earlier = map[FeedID]uint64{}, c.recent
	}
	c.recent[id] = counter
}

// reopen returns the counter after which a feed that is not open numbers its messages.
func (c *closedFeeds) reopen(id FeedID) uint64 {
	for _, generation := range [...]map[FeedID]uint64{c.recent, c.earlier} {
		if counter, ok := generation[id]; ok {
			delete(generation, id)
			return counter
		}
	}
	return c.highest
}
