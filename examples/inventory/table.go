package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	_ "modernc.org/sqlite"

	"github.com/kubewake/kubewake/consumer"
)

const schema = `CREATE TABLE IF NOT EXISTS objects (
	cluster          TEXT NOT NULL,
	source           TEXT NOT NULL,
	namespace        TEXT NOT NULL,
	name             TEXT NOT NULL,
	uid              TEXT NOT NULL,
	resource_version TEXT NOT NULL,
	version          TEXT NOT NULL,
	object           TEXT NOT NULL,
	PRIMARY KEY (cluster, source, namespace, name)
)`

// table is a [consumer.Store].
type table struct{ db *sql.DB }

func openTable(ctx context.Context, path string) (*table, error) {
	// A power cut may lose the last commits, which the next start makes again.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &table{db: db}, nil
}

func (t *table) Versions(ctx context.Context) (map[consumer.Key]string, error) {
	rows, err := t.db.QueryContext(ctx, `SELECT cluster, source, namespace, name, version FROM objects`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	versions := map[consumer.Key]string{}
	for rows.Next() {
		var key consumer.Key
		var version string
		if err := rows.Scan(&key.Cluster, &key.Source, &key.Namespace, &key.Name, &version); err != nil {
			return nil, err
		}
		versions[key] = version
	}
	return versions, rows.Err()
}

func (t *table) Apply(ctx context.Context, updates []consumer.Update) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, u := range updates {
		key := u.Key
		if u.Action.Removes() {
			_, err = tx.ExecContext(ctx, `DELETE FROM objects WHERE (cluster, source, namespace, name) = (?, ?, ?, ?)`,
				key.Cluster, key.Source, key.Namespace, key.Name)
		} else {
			_, err = tx.ExecContext(ctx, `REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
				key.Cluster, key.Source, key.Namespace, key.Name, u.Ref.UID, u.Ref.ResourceVersion, u.Version, string(u.JSON))
		}
		if err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func (t *table) print(ctx context.Context, out io.Writer) error {
	rows, err := t.db.QueryContext(ctx, `SELECT cluster, source, namespace, name, uid, resource_version FROM objects ORDER BY 1, 2, 3, 4`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		fields := make([]string, 6)
		if err := rows.Scan(&fields[0], &fields[1], &fields[2], &fields[3], &fields[4], &fields[5]); err != nil {
			return err
		}
		for i, field := range fields {
			// Some names can hold tabs, line breaks and terminal escapes.
			quoted := strconv.Quote(field)
			fields[i] = quoted[1 : len(quoted)-1]
		}
		if _, err := fmt.Fprintln(out, strings.Join(fields, "\t")); err != nil {
			return err
		}
	}
	return rows.Err()
}
