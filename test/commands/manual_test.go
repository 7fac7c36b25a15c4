package commands

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

// manualLines returns the arguments of each kubewake command in the manual's shell examples, once.
func manualLines(t *testing.T) (lines []string) {
	pages, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	testenv.Must(t, err)
	for _, path := range append(pages, filepath.Join(testenv.Root(t), "README.md")) {
		page, err := os.ReadFile(path)
		testenv.Must(t, err)
		for _, block := range regexp.MustCompile("(?ms)^```(?:sh|console)\n.*?^```").FindAllString(string(page), -1) {
			for _, found := range regexp.MustCompile(`(?m)^(?:\$ )?(?:\w+=\S+ )*kubewake ([^#|>\\\n]+)`).FindAllStringSubmatch(block, -1) {
				lines = append(lines, strings.TrimSpace(found[1]))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// TestTheManualsCommands runs each example that one bridge can answer, on the shop that the examples speak of.
// The others keep running or need a hub, a route, an archive or a file, and have tests of their own: here their flags must exist.
func TestTheManualsCommands(t *testing.T) {
	o := newOperator(t)
	o.rig.start(shopConfig(), 11)
	o.kubectl(shop, "apply", "-f", "-")
	o.settle()
	answered := regexp.MustCompile(`^(history|diff|blame|export|restore|get|status|verify|validate|rbac|resync|version)\b`)
	elsewhere := regexp.MustCompile(`--(config|cluster|all-clusters|nats-url|nats-context|archive)\b`)
	moment := regexp.MustCompile(`(--(?:at|since|until|from|to)) \S+`)
	ran := 0
	for _, line := range manualLines(t) {
		if !answered.MatchString(line) || elsewhere.MatchString(line) {
			flags, _, _ := strings.Cut(line, " -- ")
			args := strings.Fields(flags)
			has(t, o.run(0, append(args, "--help")...).Stdout(), "kubewake "+args[0])
			continue
		}
		args := strings.Fields(moment.ReplaceAllString(strings.ReplaceAll(line, "shop", o.ns), "$1 "+now()))
		o.run(0, args...)
		if args[0] == "resync" {
			o.settle()
		}
		ran++
	}
	if ran < 15 {
		t.Errorf("only %d examples were found", ran)
	}
}
