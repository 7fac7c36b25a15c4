package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/wait"
)

const (
	acquireEvery = time.Second
	renewEvery   = 2 * time.Second
)

// takeLease and renewLease take the lease table's name as %s, the table's name as $1 and the holder as $2.
// The TTL runs by the database's clock. It decides only how soon another replica takes over, never who may write.
const (
	leaseEnd = `clock_timestamp() + interval '10 seconds'`
	// The first condition keeps a replica that waits from queueing for the row behind the writer.
	takeLease = `INSERT INTO %[1]s AS lease (name, holder, expires) SELECT $1::text, $2::text, ` + leaseEnd + `
WHERE NOT EXISTS (SELECT FROM %[1]s WHERE name = $1 AND expires > now())
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires = excluded.expires WHERE lease.expires <= now()`
	renewLease = `UPDATE %s SET expires = ` + leaseEnd + ` WHERE name = $1 AND holder = $2`
)

// ErrRotated ends a session whose urlFile now holds another URL.
var ErrRotated = errors.New("postgres.urlFile has changed")

// ErrDeposed ends the session of a replica whose lease ran out and went to another.
var ErrDeposed = errors.New("another replica has taken over the table")

// Acquire waits until the table has the current format and this replica has its lease.
func (t *Table) Acquire(ctx context.Context, owner string) error {
	for {
		err := t.use(ctx, connectTimeout, func(ctx context.Context) error {
			// A waiting replica checks the table's comment too, or a second route to the same table would wait for ever with no error.
			if ready, err := t.prepare(ctx, owner); err != nil || !ready {
				return err
			}
			taken, err := t.conn.Exec(ctx, fmt.Sprintf(takeLease, t.leases), t.name, t.holder)
			t.acquired = taken.RowsAffected() == 1
			return err
		})
		if err != nil || t.acquired {
			return err
		}
		if err := t.pause(ctx, acquireEvery); err != nil {
			return err
		}
	}
}

// Keep renews the lease until ctx ends, the lease or the connection is lost, or the URL changes.
func (t *Table) Keep(ctx context.Context) error {
	for {
		if err := t.pause(ctx, renewEvery); err != nil {
			return err
		}
		if err := t.use(ctx, connectTimeout, func(ctx context.Context) error { return t.fenced(ctx, "") }); err != nil {
			return err
		}
	}
}

// fenced renews the lease and makes the changes, which are further WITH queries that each depend on a row in "lease".
// Their arguments start at $3.
//
// The renewal locks the lease's row until the commit, so a takeover comes wholly before the changes, which then do
// nothing, or wholly after them. It is all one statement, so a replica that freezes leaves no transaction open.
func (t *Table) fenced(ctx context.Context, changes string, args ...any) error {
	held, err := t.conn.Exec(ctx, `WITH lease AS (`+fmt.Sprintf(renewLease, t.leases)+` RETURNING 1)`+changes+` SELECT FROM lease`,
		append([]any{t.name, t.holder}, args...)...)
	if err == nil && held.RowsAffected() == 0 {
		return ErrDeposed
	}
	return err
}

// Close gives up the lease and closes the connection.
func (t *Table) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if t.acquired {
		// If this fails, the lease runs out by itself.
		_, _ = t.conn.Exec(ctx, `DELETE FROM `+t.leases+` WHERE name = $1 AND holder = $2`, t.name, t.holder)
	}
	_ = t.conn.Close(ctx) // The socket is closed whatever the error.
}

func (t *Table) pause(ctx context.Context, d time.Duration) error {
	if !wait.Sleep(ctx, d) {
		return ctx.Err()
	}
	if t.url() != t.openedWith {
		return ErrRotated
	}
	return nil
}
