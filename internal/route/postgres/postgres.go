// Package postgres keeps a table equal to a selection of the stream, as a [consumer.Store].
//
// It writes only a table whose comment names its route, and only while it holds that table's lease, which the database checks in each write.
// It keeps nothing in a session, so it works behind a pooler in transaction mode.
// Its errors show no more of the URL than the host, and nothing of an object.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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
	// workTimeout bounds a batch, or the reading of a page of versions, on a connection that may have gone silent.
	workTimeout = 2 * time.Minute
	// leasesSuffix ends the name of the lease table. maxName is the longest name that Postgres keeps whole.
	leasesSuffix = "_kubewake_lease"
	maxName      = 63
)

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
	// name and leases, the lease table's name, have their schema and are quoted for SQL.
	name, leases string
	// holder names this session in the lease. It is random, so unlike a counter it cannot come again after a database restore.
	holder   string
	acquired bool

	mu   sync.Mutex
	conn *pgx.Conn
}

// Open connects to a route's database.
func Open(ctx context.Context, cfg config.Postgres) (*Table, error) {
	content, err := natsconn.Secret("postgres.urlFile", cfg.URL, cfg.URLFile)
	if err != nil {
		return nil, err
	}
	t := &Table{url: func() string { return strings.TrimSpace(content()) }, Wrote: func(int) {}, holder: rand.Text()}
	t.openedWith = t.url()
	options, err := connConfig(t.openedWith)
	if err != nil {
		return nil, err
	}
	t.host = fmt.Sprintf("%s:%d", options.Host, options.Port)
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
	t.leases = pgx.Identifier{parts[0], fmt.Sprintf("%.*s%s", maxName-len(leasesSuffix), parts[1], leasesSuffix)}.Sanitize()
	return nil
}

// use runs a call with the connection locked, and under a timeout.
func (t *Table) use(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(ctx)
	if err != nil && !errors.Is(err, ErrDeposed) {
		return t.describe(err)
	}
	return err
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
