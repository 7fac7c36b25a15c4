package compat

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

// The release writes under a session's advisory lock, and today's program under a lease. Never may both write.
func TestTableHasOneWriterThroughAnUpgrade(t *testing.T) {
	t.Parallel()
	s, db := newSite(t), testenv.NeedPostgres(t)
	pooled := db.StartPgBouncer(t)
	start := func(v version, url, table string) *testenv.Bridge {
		s.routes = "routes: [{name: " + table + ", postgres: {url: '" + url + "', table: " + table + "}}]"
		return s.deliver(t, v)
	}
	size := 0
	change := func(table string) {
		t.Helper()
		size++
		s.put(t, "a", size)
		db.WaitRows(t, `SELECT object #>> '{data,text}' FROM `+table+` WHERE name = 'a'`, strings.Repeat("x", size))
	}
	const writes = "this replica writes the table"
	s.put(t, "quiet", 1)
	s.startFirstBridge(t, released, 1)

	old := start(released, db.URL(), "direct")
	change("direct")
	const quiet = `SELECT d::text FROM direct d WHERE name = 'quiet'`
	before, err := db.Query(t, quiet)
	testenv.Must(t, err)
	next := start(today, db.URL()+"?application_name=next", "direct")
	db.WaitRows(t, `SELECT 'tried' FROM pg_stat_activity WHERE application_name = 'next' AND query = 'commit'`, "tried")
	change("direct")
	if strings.Contains(next.Log(), writes) {
		t.Fatal("today's program writes beside the release")
	}
	stop(t, old.Process)
	change("direct")
	db.WaitRows(t, quiet, before[0])

	// The release may not start on a table that has been migrated, even with no other writer.
	stop(t, next.Process)
	old = old.Again(t)
	old.WaitLog(t, "(format 2)")
	if strings.Contains(old.Log(), writes) {
		t.Error("the release writes a table of a newer format")
	}

	// Behind a pooler, the release can be made to run, but its lock does not last. The table itself must refuse it.
	old = start(released, pooled+"?default_query_exec_mode=exec", "pooled")
	change("pooled")
	next = start(today, pooled, "pooled")
	next.WaitLog(t, writes)
	change("pooled")
	old.WaitLog(t, "the table has format 2")
	stop(t, next.Process)
	db.Exec(t, `DELETE FROM pooled WHERE name = 'a'`)
	for _, statement := range []string{`DELETE FROM "public"."pooled" WHERE id = ''`, `DELETE FROM "public"."pooled" WHERE cluster <> ALL ('{}')`} {
		if _, err := db.Query(t, statement); err == nil || !strings.Contains(err.Error(), "the table has format 2") {
			t.Errorf("the release's %s: %v", statement, err)
		}
	}
}
