package fleet

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/cli/render"
)

func printStatus(screen render.Screen, s *Status) error {
	rows := [][]render.Cell{render.Cells("CLUSTER", "DOMAIN", "BRIDGE", "WRITER", "HEARTBEAT", "FEEDS", "FAILING", "OBJECTS", "LAG", "STATE")}
	notes := problemRows(s.Hub, s.Problems)
	for _, c := range s.Clusters {
		lag, beat, state := "?", "-", render.Cell{Text: "ok", Color: render.Green}
		if c.Lag != nil {
			lag = strconv.FormatUint(*c.Lag, 10)
		}
		if !c.Writer.Heartbeat.IsZero() {
			beat = duration.HumanDuration(max(0, s.Time.Sub(c.Writer.Heartbeat))) + " ago"
		}
		if !c.Healthy {
			state = render.Cell{Text: cli.Counted(len(c.Problems), "problem"), Color: render.Red}
		}
		rows = append(rows, append(render.Cells(c.Cluster, cmp.Or(c.Domain, "-"), string(c.Writer.State), cmp.Or(c.Writer.Instance, "-"), beat,
			strconv.Itoa(c.Feeds), strconv.Itoa(len(c.Failing)), strconv.Itoa(c.Objects), lag), state))
		notes = append(notes, problemRows(c.Cluster, c.Problems)...)
	}
	if len(notes) > 0 {
		rows = append(rows, nil)
	}
	return cmp.Or(screen.Table(rows), screen.Table(notes))
}

func problemRows(owner string, problems []Problem) (rows [][]render.Cell) {
	for _, p := range problems {
		rows = append(rows, []render.Cell{{Text: owner + ":"}, {Text: p.Problem, Color: render.Red}}, render.Cells("", "fix: "+p.Fix))
	}
	return rows
}
