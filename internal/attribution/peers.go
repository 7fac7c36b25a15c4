package attribution

import "time"

const (
	// timeout is how long the API server waits for the webhook.
	timeout = time.Second
	// Each replica sends a note every beatEvery. One that is unheard for maxSilence may be losing reviews.
	// That is also how long a replica waits for the writer, so none gives up before the writer would know.
	beatEvery, maxSilence = 100 * time.Millisecond, 500 * time.Millisecond
	// routedFor is how long a Service may go on sending reviews to a replica that has died, and drainedAfter to one that has stopped.
	routedFor, drainedAfter = time.Minute, 5 * time.Second
)

// note is what a replica tells all, itself included.
type note struct {
	// Replica stays the same across a restart. Run does not, and Count goes up by one within it.
	Replica string `json:"replica"`
	Run     string `json:"run"`
	Count   uint64 `json:"count"`
	// Lost says that a write has gone ahead without the writer having its review.
	Lost    bool `json:"lost,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Asked says that the API server has called. Review is nil if that was for nothing that can change an object.
	Asked  bool    `json:"asked,omitempty"`
	Review *review `json:"review,omitempty"`
}

// peers works out from the replicas' notes since when no review can have been lost. It reads no clock.
type peers struct {
	last map[string]peer
	// lost is the latest time at which one may have been.
	lost time.Time
}

type peer struct {
	run   string
	count uint64
	heard time.Time
}

func (p *peers) lose(until time.Time) {
	if until.After(p.lost) {
		p.lost = until
	}
}

func (p *peers) hear(now time.Time, n note) {
	p.sure(now)
	// A replica that is new may have run unheard.
	if was := p.last[n.Replica]; n.Lost || n.Run != was.run && n.Count > 1 || n.Run == was.run && n.Count != was.count+1 || n.Run != was.run && was.run != "" {
		p.lose(now)
	}
	if p.last[n.Replica] = (peer{n.Run, n.Count, now}); n.Stopped {
		delete(p.last, n.Replica)
		p.lose(now.Add(drainedAfter))
	}
}

// sure returns the time from which a review cannot have a lost rival. That is a timeout after the last loss, when the write that followed it has been stored.
func (p *peers) sure(now time.Time) time.Time {
	for name, last := range p.last {
		if silence := now.Sub(last.heard); silence > routedFor {
			p.lose(last.heard.Add(routedFor))
			delete(p.last, name)
		} else if silence > maxSilence {
			p.lose(now)
		}
	}
	return p.lost.Add(timeout)
}
