package postgres

import (
	"context"
	"fmt"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Format is the version of the table's layout that this build writes.
const Format = 2

// ownerComment matches a table's comment, which names its owner and its format. Format 1 has no number.
var ownerComment = regexp.MustCompile(`^kept by kubewake for (.*?)(?: \(format (\d+)\))?$`)

// createTable has a hash for its key, because an index takes about 2,700 bytes and some names have no limit.
// Text cannot hold U+0000, so exact_name has a name in which that was replaced.
const createTable = `CREATE TABLE %[1]s (
	cluster          text NOT NULL,
	source           text NOT NULL,
	namespace        text NOT NULL,
	name             text NOT NULL,
	uid              text NOT NULL,
	resource_version text NOT NULL,
	object           jsonb NOT NULL,
	updated_at       timestamptz NOT NULL,
	id               bytea PRIMARY KEY,
	version          text NOT NULL,
	exact_name       bytea
);
CREATE INDEX ON %[1]s (source, namespace);
`

// migrate turns a table of format 1 into format 2, and may be repeated. It changes no row or column.
//
// A writer of format 1 refuses the new comment, but reads it only as it starts. Behind a pooler its session lock does not
// show that it still runs, so a trigger refuses its three statements, and nobody else's.
const migrate = `CREATE TABLE IF NOT EXISTS %[2]s (name text PRIMARY KEY, holder text NOT NULL, expires timestamptz NOT NULL);
CREATE OR REPLACE FUNCTION %[2]s() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE 'the table has format 2, and this program writes format 1; upgrade it'; END $$;
DROP TRIGGER IF EXISTS kubewake_format ON %[1]s;
CREATE TRIGGER kubewake_format BEFORE INSERT OR DELETE ON %[1]s FOR EACH STATEMENT
WHEN (current_query() ~ '^(INSERT INTO "[^ ]*" [(]id, cluster, source, namespace, name, exact_name,|DELETE FROM "[^ ]*" WHERE (id = [$'']|cluster <> ALL))')
EXECUTE FUNCTION %[2]s();
COMMENT ON TABLE %[1]s IS %[3]s`

// prepare checks the table's comment, and creates or migrates the table if need be.
// It returns false while another replica is doing so, or writes it in format 1.
func (t *Table) prepare(ctx context.Context, owner string) (ready bool, err error) {
	if script, err := t.plan(ctx, owner); err != nil || script == "" {
		return err == nil, err
	}
	// A writer of format 1 holds the same lock for as long as it runs.
	key := fnv.New64a()
	key.Write([]byte("kubewake " + t.name))
	err = pgx.BeginTxFunc(ctx, t.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// The timeouts end with the transaction. They free the lock if this replica freezes, and bound the wait for the table.
		err := tx.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock($1), set_config('idle_in_transaction_session_timeout', '10s', true), set_config('lock_timeout', '5s', true)`,
			int64(key.Sum64())).Scan(&ready, nil, nil)
		if err != nil || !ready {
			return err
		}
		script, err := t.plan(ctx, owner)
		if err == nil && script != "" {
			_, err = tx.Exec(ctx, script)
		}
		return err
	})
	return ready, err
}

// plan returns the statements that bring the table to the current format, or an error if it is not this owner's to write.
func (t *Table) plan(ctx context.Context, owner string) (script string, err error) {
	var exists, hasLeases bool
	var comment, literal string
	err = t.conn.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL, to_regclass($2) IS NOT NULL, coalesce(obj_description(to_regclass($1), 'pg_class'), ''), quote_literal($3::text)`,
		t.name, t.leases, fmt.Sprintf("kept by kubewake for %s (format %d)", owner, Format)).Scan(&exists, &hasLeases, &comment, &literal)
	if err != nil {
		return "", err
	}
	script = fmt.Sprintf(migrate, t.name, t.leases, literal)
	if !exists {
		return fmt.Sprintf(createTable, t.name) + script, nil
	}
	found := ownerComment.FindStringSubmatch(comment)
	if found == nil {
		return "", fmt.Errorf("table %s exists, and kubewake did not make it; name another in postgres.table, or drop it", t.name)
	}
	switch format, _ := strconv.Atoi(found[2]); {
	case format > Format:
		return "", fmt.Errorf("table %s has format %d, and this program reads up to format %d; upgrade it", t.name, format, Format)
	case found[1] != owner:
		// A comment with no format number makes the next start migrate the table, whichever format it has.
		return "", fmt.Errorf("table %s belongs to %s; name another in postgres.table, or hand it over with: COMMENT ON TABLE %[1]s IS '%[3]s'",
			t.name, found[1], "kept by kubewake for "+strings.ReplaceAll(owner, "'", "''"))
	case format == Format && hasLeases:
		return "", nil
	}
	return script, nil
}
