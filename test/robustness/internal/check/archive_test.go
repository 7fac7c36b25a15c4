package check

import (
	"testing"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

func TestArchived(t *testing.T) {
	for name, c := range map[string]struct {
		// rows are the messages that the archive has, by index. A purge takes the first three.
		rows []int
		hole bool
		ok   bool
	}{
		"whole":                     {rows: []int{0, 1, 2, 3, 4, 5}, ok: true},
		"begun after the purge":     {rows: []int{3, 4, 5}, ok: true},
		"begun later than that":     {rows: []int{4, 5}},
		"begun late, before it":     {rows: []int{1, 2, 3, 4, 5}},
		"overtaken, with a hole":    {rows: []int{0, 3, 4, 5}, hole: true, ok: true},
		"overtaken in silence":      {rows: []int{0, 3, 4, 5}},
		"a repeat":                  {rows: []int{0, 1, 2, 3, 3, 4, 5}},
		"without its newest change": {rows: []int{0, 1, 2, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			truth := changes("a 1 web red 1 ok", "b 2 web red 1 ok", "a 1 web blue 1 ok")
			h := script{"claim", "begin initial full", "snapshot 1", "purge", "snapshot 2", "end 2 gap", "modified 3"}.render(truth, history.View{})
			h.Archive = &history.Archive{}
			for n, i := range c.rows {
				h.Archive.Rows = append(h.Archive.Rows, history.Row{Seq: int64(n + 1), Subject: h.Messages[i].Subject, Event: h.Messages[i].Body})
			}
			if c.hole {
				h.Archive.Holes = []history.Hole{{From: h.Messages[0].Stored, To: h.Messages[3].Stored}}
			}
			if found := Run(h).Of(Archived); (len(found) == 0) != c.ok {
				t.Errorf("found %v", found)
			}
		})
	}
}
