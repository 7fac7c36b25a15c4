package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// recipe makes a table, and returns a function that runs the guide's statement on it and reports whether that changed a row.
// The guide's SQL is tested here, since only this module has a database.
func recipe(t *testing.T, table, columns string) func(args ...any) bool {
	guide, err := os.ReadFile("../../docs/subscribing.md")
	if err != nil {
		t.Fatal(err)
	}
	_, query, _ := strings.Cut(string(guide), "```sql\nINSERT INTO "+table)
	query, _, _ = strings.Cut(query, "```")

	store, err := openTable(t.Context(), filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.db.Close() })
	if _, err := store.db.Exec("CREATE TABLE " + table + columns); err != nil {
		t.Fatal(err)
	}
	return func(args ...any) bool {
		result, err := store.db.Exec("INSERT INTO "+table+query, args...)
		if err != nil {
			t.Fatal(err)
		}
		rows, err := result.RowsAffected()
		if err != nil {
			t.Fatal(err)
		}
		return rows == 1
	}
}

func TestGuidesChangeQueryAcceptsEachChangeOnce(t *testing.T) {
	accepts := recipe(t, "changes", "(id TEXT PRIMARY KEY, at TEXT)")
	if !accepts("a") || !accepts("b") || accepts("a") {
		t.Error("want a and b once each")
	}
}

func TestGuidesPositionQueryAcceptsEachEventOnce(t *testing.T) {
	accepts := recipe(t, "positions", "(source TEXT, subject TEXT, sequence TEXT, PRIMARY KEY (source, subject))")
	for _, step := range []struct {
		source, subject, sequence string
		accepted                  bool
	}{
		{"/prod/pods/_all", "shop/web", "1798192800123-000000000000042", true},
		{"/prod/pods/_all", "shop/web", "1798192800123-000000000000042", false},
		{"/prod/pods/_all", "shop/web", "1798192800123-000000000000041", false},
		{"/prod/pods/_all", "shop/db", "1798192800123-000000000000040", true}, // another worker was slower
		{"/prod/nodes/_all", "shop/web", "1798192800123-000000000000007", true},
		{"/prod/pods/_all", "shop/web", "1798192800999-000000000000001", true},
	} {
		if accepts(step.source, step.subject, step.sequence) != step.accepted {
			t.Errorf("%+v: got the opposite", step)
		}
	}
}
