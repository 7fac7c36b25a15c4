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

// applyUpdates removes the ids in $3, and puts the rows whose columns are the arrays from $4 on.
const applyUpdates = `,
removed AS (DELETE FROM %[1]s WHERE id = ANY ($3::bytea[]) AND EXISTS (SELECT FROM lease)),
put AS (INSERT INTO %[1]s AS stored (id, cluster, source, namespace, name, exact_name, uid, resource_version, version, object, updated_at)
	SELECT id, cluster, source, namespace, name, exact_name, uid, resource_version, version, %[2]s, now()
	FROM unnest($4::bytea[], $5::text[], $6::text[], $7::text[], $8::text[], $9::bytea[], $10::text[], $11::text[], $12::text[], $13::text[])
		AS updates (id, cluster, source, namespace, name, exact_name, uid, resource_version, version, object)
	WHERE EXISTS (SELECT FROM lease)
	ON CONFLICT (id) DO UPDATE SET (uid, resource_version, version, object, updated_at) = (excluded.uid, excluded.resource_version, excluded.version, excluded.object,
		CASE WHEN stored.object = excluded.object THEN stored.updated_at ELSE excluded.updated_at END))`

// These bound one statement, since the lease cannot be renewed while one runs.
const (
	pageRows   = 10_000
	batchRows  = 500
	batchBytes = 4 << 20
)

// Versions implements [consumer.Store]. It first removes the rows of clusters that are no longer selected.
func (t *Table) Versions(ctx context.Context) (map[consumer.Key]string, error) {
	versions := map[consumer.Key]string{}
	var unselected []consumer.Update
	id := []byte{}
	for read := int64(pageRows); read == pageRows; {
		err := t.use(ctx, workTimeout, func(ctx context.Context) error {
			rows, err := t.conn.Query(ctx, `SELECT id, cluster, source, namespace, name, exact_name, version FROM `+t.name+` WHERE id > $1 ORDER BY id LIMIT $2`, id, pageRows)
			if err != nil {
				return err
			}
			var key consumer.Key
			var exact []byte
			var version string
			tag, err := pgx.ForEachRow(rows, []any{&id, &key.Cluster, &key.Source, &key.Namespace, &key.Name, &exact, &version}, func() error {
				if exact != nil {
					key.Name = string(exact)
				}
				if t.selects(key) {
					versions[key] = version
				} else {
					unselected = append(unselected, consumer.Update{Action: consumer.Swept, Object: consumer.Object{Key: key}})
				}
				return nil
			})
			read = tag.RowsAffected()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return versions, t.writeAll(ctx, unselected)
}

func (t *Table) selects(key consumer.Key) bool {
	return len(t.Clusters) == 0 || slices.Contains(t.Clusters, key.Cluster)
}

// Apply implements [consumer.Store].
func (t *Table) Apply(ctx context.Context, updates []consumer.Update) error {
	return t.writeAll(ctx, slices.DeleteFunc(slices.Clone(updates), func(u consumer.Update) bool { return !t.selects(u.Key) }))
}

// writeAll writes updates in order. A batch ends before a key that it has already, since a statement can change a row only once.
func (t *Table) writeAll(ctx context.Context, updates []consumer.Update) error {
	for len(updates) > 0 {
		keys, size := map[consumer.Key]bool{}, 0
		for _, u := range updates {
			if keys[u.Key] || len(keys) == batchRows || size >= batchBytes {
				break
			}
			keys[u.Key], size = true, size+len(u.JSON)
		}
		if err := t.use(ctx, workTimeout, func(ctx context.Context) error { return t.write(ctx, updates[:len(keys)]) }); err != nil {
			return err
		}
		t.Wrote(len(keys))
		updates = updates[len(keys):]
	}
	return nil
}

// The ways to store an object's JSON.
const (
	asValue  = "object::jsonb"
	asString = "to_jsonb(object)"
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

// send makes the updates in one statement.
func (t *Table) send(ctx context.Context, updates []consumer.Update, object string) error {
	var removed, ids, exactNames [][]byte
	var clusters, sources, namespaces, names, uids, resourceVersions, versions, objects []string
	for _, u := range updates {
		key := u.Key
		id := sha256.Sum256(fmt.Appendf(nil, "%+q", []string{key.Cluster, key.Source, key.Namespace, key.Name}))
		if u.Action.Removes() {
			removed = append(removed, id[:])
			continue
		}
		var exact []byte
		if storableText(key.Name) != key.Name {
			exact = []byte(key.Name)
		}
		ids, exactNames, names = append(ids, id[:]), append(exactNames, exact), append(names, storableText(key.Name))
		clusters, sources, namespaces = append(clusters, key.Cluster), append(sources, key.Source), append(namespaces, key.Namespace)
		uids, resourceVersions = append(uids, storableText(u.Ref.UID)), append(resourceVersions, storableText(u.Ref.ResourceVersion))
		versions, objects = append(versions, u.Version), append(objects, storableJSON(string(u.JSON)))
	}
	return t.fenced(ctx, fmt.Sprintf(applyUpdates, t.name, object),
		removed, ids, clusters, sources, namespaces, names, exactNames, uids, resourceVersions, versions, objects)
}
