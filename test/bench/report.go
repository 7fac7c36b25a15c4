package main

import (
	"fmt"
	"html"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/internal/testenv"
)

// report is the results.
type report struct {
	rows   []row
	panels []panel
	// podBytes is a pod's mean size as JSON.
	podBytes int
}

type row struct {
	work, ours, theirs, ratio, target, verdict string
	// rounds has what was judged.
	rounds series
}

// compare adds a row whose target is on our ratio to another contender in the same round.
func (r *report) compare(work, unit string, ours series, other string, theirs series, g target) {
	ratio := ours.over(theirs)
	words, verdict := g.judge(ratio, "×")
	r.rows = append(r.rows, row{work, figure(ours.median()) + unit, other + ": " + figure(theirs.median()) + unit, ratio.show("×"), words, verdict, ratio})
}

// bound adds a row whose target is on our median itself.
func (r *report) bound(work, unit string, ours series, g target) {
	words, verdict := g.judge(ours, unit)
	r.rows = append(r.rows, row{work: work, ours: ours.show(unit), target: words, verdict: verdict, rounds: ours})
}

func (r row) String() string {
	return "| " + strings.Join([]string{r.work, r.ours, r.theirs, r.ratio, r.target, r.verdict}, " | ") + " |"
}

func (r *report) table() string {
	lines := []string{row{"work", "kubewake", "beside", "ratio", "target", "result", nil}.String(), "|" + strings.Repeat(" --- |", 6)}
	for _, row := range r.rows {
		lines = append(lines, row.String())
	}
	return strings.Join(lines, "\n") + "\n"
}

// caption says how and where the figures were measured.
func (b *bench) caption(t testenv.TB) string {
	kube, err := b.kube.Client.Discovery().ServerVersion()
	testenv.Must(t, err)
	cpus, _ := os.ReadFile("/proc/cpuinfo") // the model is left out where it is not told
	model := ""
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); m != nil {
		model = " of " + string(m[1])
	}
	memory, err := os.ReadFile("/proc/meminfo")
	testenv.Must(t, err)
	text := "Each figure is the median of its rounds, and a ratio that of the rounds' own ratios. Brackets hold its 90% interval. "
	if b.podBytes > 0 {
		text += fmt.Sprintf("A pod has %s bytes as JSON; kubewake, like the informers, publishes all of them (`managedFields: true`). ", whole(b.podBytes))
	}
	text += fmt.Sprintf("All processes shared %d cores%s (%s) and %.0f GiB: kube-apiserver %s, nats-server %s, %s.",
		runtime.NumCPU(), model, runtime.GOARCH, number(t, string(memory), `MemTotal:\s*(\d+)`)/(1<<20),
		kube.GitVersion, b.nats.js.Conn().ConnectedServerVersion(), runtime.Version())
	if len(b.env) > 0 {
		text += " The bridge ran with `" + strings.Join(b.env, " ") + "`."
	}
	if b.scale != 1 || b.fixedRuns > 0 && b.fixedRuns < leastRuns || b.cpuProfiles+b.heapProfiles != "" {
		text += " **The targets hold for full size, five rounds or more and no profiling, which this was not.**"
	}
	return text + "\n"
}

const (
	beginMarker = "<!-- bench:begin -->"
	endMarker   = "<!-- bench:end -->"
)

// splice puts text between the page's markers.
func splice(page, text string) (string, error) {
	before, rest, _ := strings.Cut(page, beginMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return "", fmt.Errorf("the page needs the lines %s and %s, in that order", beginMarker, endMarker)
	}
	return before + beginMarker + "\n\n" + text + "\n" + endMarker + after, nil
}

// panel is one bar chart, with a value for each of chartBars.
type panel struct {
	title  string
	values [len(chartBars)]float64
}

var chartBars = [...]struct{ name, fill string }{{"kubewake", "#0969da"}, {"tuned informer", "#8c959f"}, {"usual informer", "#c4cbd3"}}

// chart draws the panels as SVG, on linear scales from zero.
func (r *report) chart() string {
	const width, left, longest, step = 660, 116, 460, 24
	height := len(r.panels)*step*(len(chartBars)+2) + step/2
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n", width, height)
	svg.WriteString("<title>A first sync by kubewake and by two informers</title>\n" + `<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	y := step / 4
	for _, p := range r.panels {
		y += step
		fmt.Fprintf(&svg, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.title))
		for i, bar := range chartBars {
			y += step
			length := p.values[i] / slices.Max(p.values[:]) * longest
			fmt.Fprintf(&svg, `<text x="16" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="17" fill="%s"/><text x="%.1f" y="%[1]d">%[8]s</text>`+"\n",
				y, bar.name, left, y-13, length, bar.fill, left+length+6, figure(p.values[i]))
		}
		y += step
	}
	return svg.String() + "</svg>\n"
}
