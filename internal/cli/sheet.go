package cli

import (
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/cli/render"
)

// sheet is the output that the timelines of a command's clusters share. It is safe for concurrent use.
type sheet struct {
	// layout is that of each line's time.
	layout string
	// maxChanges is how many of a modification's changes a line has.
	maxChanges int

	mu      sync.Mutex
	columns render.Columns
	// holding keeps lines in held until release, since a hub has its clusters in no order among each other.
	holding bool
	held    []heldLine
}

type heldLine struct {
	at    time.Time
	print func() error
}

// newSheet starts wide enough for most lines, so that they do not shift as they come. source is empty for all.
func newSheet(clusters []*Session, source string, since time.Time, maxChanges int) *sheet {
	sourceWidth, clusterWidth, first := len(source), 0, time.Now()
	for _, s := range clusters {
		clusterWidth = max(clusterWidth, len(s.Cluster))
		if s.First.Before(first) {
			first = s.First
		}
		if source != "" {
			continue
		}
		for _, name := range s.Sources(true) {
			sourceWidth = min(max(sourceWidth, len(name)), 24)
		}
	}
	if since.Before(first) {
		since = first
	}
	columns := render.Columns{0, len("resync.begin"), sourceWidth, 28}
	if clusterWidth > 0 {
		columns = slices.Insert(columns, 1, clusterWidth)
	}
	return &sheet{layout: dated(since, "15:04:05.000"), maxChanges: maxChanges, columns: columns, holding: len(clusters) > 1}
}

// write calls print, now or on release, while no other does.
func (s *sheet) write(at time.Time, print func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holding {
		s.held = append(s.held, heldLine{at, print})
		return nil
	}
	return print()
}

// release prints what is held in the order of time, and lets later lines through as they come.
func (s *sheet) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held
	s.holding, s.held = false, nil
	slices.SortStableFunc(held, func(a, b heldLine) int { return a.at.Compare(b.at) })
	for _, line := range held {
		if err := line.print(); err != nil {
			return err
		}
	}
	return nil
}
