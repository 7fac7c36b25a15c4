package postgres

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

func update(action consumer.Action, cluster, name, version string) consumer.Update {
	return consumer.Update{Action: action, Object: consumer.Object{Key: consumer.Key{Cluster: cluster, Source: "s", Name: name}, Version: version, JSON: []byte(`{}`)}}
}

func TestOnlyTheLeaseHolderWrites(t *testing.T) {
	server := testenv.NeedPostgres(t)
	url := server.StartPgBouncer(t) + "?tcp_user_timeout=60000"
	acquire := func() *Table {
		table, err := Open(t.Context(), config.Postgres{Address: config.Address{URL: url}, Table: "objects"})
		testenv.Must(t, err)
		t.Cleanup(table.Close)
		testenv.Must(t, table.Acquire(t.Context(), "a test"))
		return table
	}
	old := acquire()
	// More than a page, with one key twice.
	updates := []consumer.Update{update(consumer.Added, "west", "a", "1"), update(consumer.Added, "east", "0", "0")}
	for i := range pageRows + 1 {
		updates = append(updates, update(consumer.Added, "east", strconv.Itoa(i), "1"))
	}
	testenv.Must(t, old.Apply(t.Context(), updates))

	server.Exec(t, `UPDATE objects_kubewake_lease SET expires = now()`)
	heir := acquire()
	old.Clusters = []string{"east"}
	_, sweep := old.Versions(t.Context())
	for what, err := range map[string]error{
		"put":     old.Apply(t.Context(), []consumer.Update{update(consumer.Modified, "east", "1", "2"), update(consumer.Added, "east", "new", "2")}),
		"removal": old.Apply(t.Context(), []consumer.Update{update(consumer.Deleted, "east", "1", "")}),
		"sweep":   sweep,
	} {
		if !errors.Is(err, ErrDeposed) {
			t.Errorf("the old writer's %s: %v", what, err)
		}
	}
	old.Close()
	const counts = `SELECT concat_ws(' ', cluster, version, count(*)) FROM objects GROUP BY cluster, version ORDER BY 1`
	server.WaitRows(t, counts, fmt.Sprint("east 1 ", pageRows+1), "west 1 1")

	heir.Clusters = []string{"east"}
	if versions, err := heir.Versions(t.Context()); err != nil || len(versions) != pageRows+1 {
		t.Errorf("read %d versions: %v", len(versions), err)
	}
	server.WaitRows(t, counts, fmt.Sprint("east 1 ", pageRows+1))
}
