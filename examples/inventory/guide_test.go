package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The guide's SQL is tested here, since only this module has a database.
func TestGuidesPositionQueryAcceptsEachEventOnce(t *testing.T) {
	guide, err := os.ReadFile("../../docs/subscribing.md")
	if err != nil {
		t.Fatal(err)
	}
	_, query, _ := strings.Cut(string(guide), "```sql\n")
	query, _, _ = strings.Cut(query, "```")

	store, err := openTable(t.Context(), filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.db.Close()
	if _, err := store.db.Exec(`CREATE TABLE positions (source TEXT PRIMARY KEY, sequence TEXT)`); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		source, sequence string
		rows             int64
	}{
		{"/prod/pods/_all", "1798192800123-000000000000042", 1},
		{"/prod/pods/_all", "1798192800123-000000000000042", 0},
		{"/prod/pods/_all", "1798192800123-000000000000041", 0},
		{"/prod/nodes/_all", "1798192800123-000000000000007", 1},
		{"/prod/pods/_all", "1798192800999-000000000000001", 1},
	} {
		result, err := store.db.Exec(query, step.source, step.sequence)
		if err != nil {
			t.Fatal(err)
		}
		if rows, err := result.RowsAffected(); err != nil || rows != step.rows {
			t.Errorf("%+v changed %d rows: %v", step, rows, err)
		}
	}
}
