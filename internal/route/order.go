package route

import "time"

// A Slack channel should read in the stream's order, also after an outage. Only a later event can show whether a failure
// is an outage or one object's. So the held object stays ahead: each of its failures lets one later event try, at once,
// and only that one's success frees the others. A message is out of order only if an outage ends between those two requests.

// holdInOrderAfter is how many tries fail before a Slack route holds an event. By then tries are far apart, and such luck is rare.
const holdInOrderAfter = 6

// keepsOrder reports whether a message's last failure may be an outage of a receiver that wants the stream's order.
func (d *delivery) keepsOrder(p *message) bool {
	return d.route.Slack != nil && p.failure != nil && !p.failure.Rejected
}

// putAhead makes later events wait for a held object, or with nil for none.
func (d *delivery) putAhead(o *heldObject) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ahead, d.overtakeUntil = o, time.Time{}
}

// allowOvertaking notes that a try of a held object has just failed.
func (d *delivery) allowOvertaking(o *heldObject) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ahead == o {
		d.overtakeUntil = time.Now().Add(d.sender.Interval * 3 / 2)
	}
}

// behindHeld reports whether a held object is ahead of the events that are read now, and if so whether one may try all the same.
func (d *delivery) behindHeld() (behind, mayTry bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ahead != nil, time.Now().Before(d.overtakeUntil)
}
