// Package postgres keeps a table equal to a selection of the stream, as a [consumer.Store].
//
// It writes only a table that bears its route's mark, and only through the session that holds that table's advisory lock.
// So a replica that has lost the lock cannot write. Its errors show no more of the URL than the host, and nothing of an object.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

const (
	connectTimeout = 10 * time.Second
	// workTimeout bounds a batch, or the reading of all versions, on a connection that may have gone silent.
	workTimeout = 2 * time.Minute
	lockPoll    = time.Second
	pingEvery   = 2 * time.Second
)

// takeOver has the server end the session of a replica that froze or was cut off, which frees the lock.
// A server before 14 lacks the first setting, and notices only a replica that is cut off.
const takeOver = `SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
	('idle_session_timeout', '30s'), ('idle_in_transaction_session_timeout', '30s'),
	('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3')) AS settings (name, wanted) USING (name)`

// Table is one session with the database. After any error, close it and open another.
type Table struct {
	// Clusters, unless empty, are the only ones whose objects the table holds.
	Clusters []string
	// Wrote is told how many rows each transaction has put or removed.
	Wrote func(rows int)

	// url gives the URL as it is now, and openedWith is the one that conn was made with.
	url        func() string
	openedWith string
	host       string
	// name has its schema, and is quoted for SQL.
	name string

	mu   sync.Mutex
	conn *pgx.Conn
}

// Open connects to a route's database.
func Open(ctx context.Context, cfg config.Postgres) (*Table, error) {
	content, err := natsconn.Secret("postgres.urlFile", cfg.URL, cfg.URLFile)
	if err != nil {
		return nil, err
	}
	t := &Table{url: func() string { return strings.TrimSpace(content()) }, Wrote: func(int) {}}
	t.openedWith = t.url()
	if _, err := config.ParsePostgresURL(t.openedWith); err != nil {
		return nil, fmt.Errorf("what postgres.urlFile holds %w", err)
	}
	options, err := pgx.ParseConfig(t.openedWith)
	if err != nil {
		// pgx's own words quote the URL.
		return nil, errors.New("the Postgres URL cannot be used; check its port and its options, and the files that those name")
	}
	t.host = fmt.Sprintf("%s:%d", options.Host, options.Port)
	options.RuntimeParams["client_encoding"] = "UTF8"
	if options.RuntimeParams["application_name"] == "" {
		options.RuntimeParams["application_name"] = "kubewake"
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if t.conn, err = pgx.ConnectConfig(ctx, options); err != nil {
		return nil, t.describe(err)
	}
	if err := t.setUp(ctx, cfg.Table); err != nil {
		t.Close()
		return nil, t.describe(err)
	}
	return t, nil
}

func (t *Table) setUp(ctx context.Context, table string) error {
	if encoding := t.conn.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
		return fmt.Errorf("the database has the encoding %s, which cannot hold every object; make one with ENCODING 'UTF8'", encoding)
	}
	if _, err := t.conn.Exec(ctx, takeOver); err != nil {
		return err
	}
	parts := strings.Split(table, ".")
	if len(parts) == 1 {
		var schema *string
		if err := t.conn.QueryRow(ctx, `SELECT current_schema()`).Scan(&schema); err != nil {
			return err
		} else if schema == nil {
			return errors.New("the user's search_path has no schema; write the table as schema.name")
		}
		parts = []string{*schema, table}
	}
	t.name = pgx.Identifier(parts).Sanitize()
	return nil
}

// Close ends the session, and so gives up the lock.
func (t *Table) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = t.conn.Close(ctx) // The socket is closed whatever the error.
}

// use lends the connection to one caller at a time.
func (t *Table) use(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := call(ctx); err != nil {
		return t.describe(err)
	}
	return nil
}

// Acquire waits until no other replica writes the table. Then it creates the table, or checks that it bears the owner's mark.
func (t *Table) Acquire(ctx context.Context, owner string) error {
	key := fnv.New64a()
	key.Write([]byte("kubewake " + t.name))
	for {
		locked := false
		err := t.use(ctx, connectTimeout, func(ctx context.Context) error {
			if err := t.conn.QueryRow(ctx, `SELECT pg_try_advisory_lock($1)`, int64(key.Sum64())).Scan(&locked); err != nil {
				return err
			}
			// One that waits checks too, or a second route to the same table would wait for ever with no word.
			return t.claim(ctx, owner, locked)
		})
		if err != nil || locked {
			return err
		}
		if err := t.pause(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// Keep shows the server that this replica is alive, until ctx ends, the session is lost or the URL changes.
func (t *Table) Keep(ctx context.Context) error {
	for {
		if err := t.pause(ctx, pingEvery); err != nil {
			return err
		}
		if err := t.use(ctx, connectTimeout, t.conn.Ping); err != nil {
			return err
		}
	}
}

// ErrRotated ends a session whose urlFile has come to hold another URL.
var ErrRotated = errors.New("postgres.urlFile has changed")

func (t *Table) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
	}
	if t.url() != t.openedWith {
		return ErrRotated
	}
	return nil
}

// describe leaves out the user and the database, which pgx and some of the server's messages name.
func (t *Table) describe(err error) error {
	cause := err.Error()
	if outer, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		// It has a line for each address and each way to use TLS.
		cause = outer.Unwrap().Error()
		cause = cause[strings.LastIndexByte(cause, '\n')+1:]
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch class := refusal.Code[:min(2, len(refusal.Code))]; class {
		case "28":
			cause = "the login was refused; check the URL's user and password, and pg_hba.conf"
		case "3D":
			cause = "the URL's database does not exist; create it"
		case "22":
			cause = "a value was refused"
		default:
			cause = refusal.Message
		}
		cause += " (SQLSTATE " + refusal.Code + ")"
	}
	return fmt.Errorf("the database at %s: %s", t.host, cause)
}
