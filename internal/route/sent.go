package route

import (
	"context"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	// saveEvery is how much of a ledger a crash can lose. Those events are sent again only if their cluster is then repaired.
	saveEvery = time.Second
	// pruneEvery is how often the records of feeds that have gone are dropped.
	pruneEvery = time.Hour
)

// sentLedger is one turn's [rule.Ledger], safe for concurrent use.
type sentLedger struct {
	mu sync.Mutex
	*rule.Ledger
}

func (d *delivery) loadLedger(ctx context.Context) (*sentLedger, error) {
	stored, err := d.store.Sent(ctx, d.route.Name)
	return &sentLedger{Ledger: rule.NewLedger(d.health.snapshot().identity.From, stored)}, err
}

func (l *sentLedger) skip(e *stream.Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Skip(e)
}

func (l *sentLedger) finish(e *stream.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Finish(e)
}

// keepLedger stores a ledger's progress while its turn lasts.
func (d *delivery) keepLedger(turn context.Context, ledger *sentLedger) {
	pruned := time.Now()
	for sleep(turn, saveEvery) {
		d.saveLedger(turn, ledger)
		if time.Since(pruned) > pruneEvery {
			pruned = time.Now()
			d.pruneLedger(turn)
		}
	}
}

func (d *delivery) saveLedger(ctx context.Context, ledger *sentLedger) {
	ledger.mu.Lock()
	unsaved := ledger.Unsaved()
	ledger.mu.Unlock()
	for source, done := range unsaved {
		if err := d.store.PutSent(ctx, d.route.Name, rule.FeedKey(source), done); err != nil {
			if ctx.Err() == nil {
				d.warn("cannot store what the route has sent, so a repair of the hub may repeat events", "error", err)
			}
			return
		}
		ledger.mu.Lock()
		ledger.Saved(source, done)
		ledger.mu.Unlock()
	}
}

// saveLastLedger stores what the last turn has left. It must follow that turn's handlers, which may outlast the turn itself.
func (d *delivery) saveLastLedger(ctx context.Context) {
	if ledger := d.ledger.Load(); ledger != nil && d.all.Stream.JS.Conn().IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		d.saveLedger(ctx, ledger)
	}
}

// pruneLedger drops the records whose events no cluster's stream can have, since a hub keeps messages for at least as long as those.
func (d *delivery) pruneLedger(ctx context.Context) {
	info, err := d.all.Stream.Info(ctx)
	if err == nil && stream.IsHub(info) && info.Config.MaxAge > 0 {
		err = d.store.DropSent(ctx, d.route.Name, info.TimeStamp.Add(-info.Config.MaxAge-forgetSlack))
	}
	if err != nil && ctx.Err() == nil {
		d.warn("cannot drop the old records of what the route has sent", "error", err)
	}
}
