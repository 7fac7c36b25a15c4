// Package transcript tests a pure core by files that anyone can read. A line that starts with "> " is a command,
// the indented lines below it are what the core must answer, and any other line is a comment.
package transcript

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the expected output of the transcripts")

const indent = "    "

// Run plays each file that matches the pattern into a player of its own, which start makes.
func Run(t *testing.T, pattern string, start func(*testing.T) (play func(command string) []string)) {
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var got strings.Builder
			play := start(t)
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, indent) {
					got.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, "> "); ok {
					for _, out := range play(strings.TrimSpace(command)) {
						got.WriteString(indent + out + "\n")
					}
				}
			}
			if *update {
				if err := os.WriteFile(file, []byte(got.String()), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(want), got.String()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
