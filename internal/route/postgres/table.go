package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kubewake/kubewake/consumer"
)

// schema has a hash for its key, because an index takes about 2,700 bytes and some names have no limit.
// Text cannot hold U+0000, so exact_name has a name in which that was replaced.
const schema = `CREATE TABLE %[1]s (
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
COMMENT ON TABLE %[1]s IS %[2]s`

const upsert = `INSERT INTO %s (id, cluster, source, namespace, name, exact_name, uid, resource_version, version, object, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, %s, now())
ON CONFLICT (id) DO UPDATE SET (uid, resource_version, version, object, updated_at) = (excluded.uid, excluded.resource_version, excluded.version, excluded.object,
	CASE WHEN %[1]s.object = excluded.object THEN %[1]s.updated_at ELSE excluded.updated_at END)`

// claim checks the table's mark. If the table is missing and create is set, it makes it.
func (t *Table) claim(ctx context.Context, owner string, create bool) error {
	mark := "kept by kubewake for " + owner
	var exists bool
	var found, literal string
	err := t.conn.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL, coalesce(obj_description(to_regclass($1), 'pg_class'), ''), quote_literal($2::text)`,
		t.name, mark).Scan(&exists, &found, &literal)
	switch other, marked := strings.CutPrefix(found, "kept by kubewake for "); {
	case err != nil:
		return err
	case !exists && create:
		// Statements that are sent together are one transaction, so no table is left without its mark.
		_, err = t.conn.Exec(ctx, fmt.Sprintf(schema, t.name, literal))
		return err
	case !exists || found == mark:
		return nil
	case marked:
		return fmt.Errorf("table %s belongs to %s; name another in postgres.table, or hand it over with: COMMENT ON TABLE %[1]s IS %[3]s", t.name, other, literal)
	}
	return fmt.Errorf("table %s exists, and kubewake did not make it; name another in postgres.table, or drop it", t.name)
}

// Versions implements [consumer.Store]. It first removes the rows of clusters that are no longer selected.
func (t *Table) Versions(ctx context.Context) (map[consumer.Key]string, error) {
	versions := map[consumer.Key]string{}
	return versions, t.use(ctx, workTimeout, func(ctx context.Context) error {
		if len(t.Clusters) > 0 {
			if _, err := t.conn.Exec(ctx, `DELETE FROM `+t.name+` WHERE cluster <> ALL ($1)`, t.Clusters); err != nil {
				return err
			}
		}
		rows, err := t.conn.Query(ctx, `SELECT cluster, source, namespace, name, exact_name, version FROM `+t.name)
		if err != nil {
			return err
		}
		var key consumer.Key
		var exact []byte
		var version string
		_, err = pgx.ForEachRow(rows, []any{&key.Cluster, &key.Source, &key.Namespace, &key.Name, &exact, &version}, func() error {
			if exact != nil {
				key.Name = string(exact)
			}
			versions[key] = version
			return nil
		})
		return err
	})
}

// batchRows bounds a transaction, so that the sweep of a large table stays within workTimeout.
const batchRows = 500

// Apply implements [consumer.Store].
func (t *Table) Apply(ctx context.Context, updates []consumer.Update) error {
	updates = slices.DeleteFunc(slices.Clone(updates), func(u consumer.Update) bool {
		return len(t.Clusters) > 0 && !slices.Contains(t.Clusters, u.Key.Cluster)
	})
	for batch := range slices.Chunk(updates, batchRows) {
		if err := t.use(ctx, workTimeout, func(ctx context.Context) error { return t.write(ctx, batch) }); err != nil {
			return err
		}
		t.Wrote(len(batch))
	}
	return nil
}

// The ways to store $10, an object's JSON.
const (
	asValue  = "$10::text::jsonb"
	asString = "to_jsonb($10::text)"
)

// write stores an object that jsonb refuses, such as one nested thousands deep, as a string that holds its JSON.
func (t *Table) write(ctx context.Context, updates []consumer.Update) error {
	err := t.send(ctx, updates, asValue)
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	// The classes are those of bad data, and of a limit that was passed.
	if !ok || !strings.HasPrefix(refusal.Code, "22") && !strings.HasPrefix(refusal.Code, "54") {
		return err
	}
	if len(updates) == 1 {
		return t.send(ctx, updates, asString)
	}
	if err := t.write(ctx, updates[:len(updates)/2]); err != nil {
		return err
	}
	return t.write(ctx, updates[len(updates)/2:])
}

// send makes the updates in one transaction and one round trip.
func (t *Table) send(ctx context.Context, updates []consumer.Update, object string) error {
	put, remove := fmt.Sprintf(upsert, t.name, object), `DELETE FROM `+t.name+` WHERE id = $1`
	var batch pgx.Batch
	for _, u := range updates {
		key := u.Key
		id := sha256.Sum256(fmt.Appendf(nil, "%+q", []string{key.Cluster, key.Source, key.Namespace, key.Name}))
		if u.Action.Removes() {
			batch.Queue(remove, id[:])
			continue
		}
		var exact []byte
		if storableText(key.Name) != key.Name {
			exact = []byte(key.Name)
		}
		batch.Queue(put, id[:], key.Cluster, key.Source, key.Namespace, storableText(key.Name), exact,
			storableText(u.Ref.UID), storableText(u.Ref.ResourceVersion), u.Version, storableJSON(string(u.JSON)))
	}
	return t.conn.SendBatch(ctx, &batch).Close()
}
