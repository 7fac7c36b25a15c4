package cli

import (
	"cmp"
	"context"
	"strconv"

	"github.com/kubewake/kubewake/internal/fleet"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/words"
)

// FleetStatus prints a row for each cluster of a hub, and each problem with its fix. With check, it fails if there is one.
func FleetStatus(ctx context.Context, f *fleet.Fleet, console Console, check bool) error {
	status, err := f.Status(ctx)
	switch {
	case err != nil:
	case console.Format == JSON:
		err = render.JSON(console.Out, status)
	default:
		err = printFleet(console.Out, status)
	}
	if err == nil && check && !status.Healthy {
		return ErrReported
	}
	return err
}

func printFleet(screen render.Screen, s *fleet.Status) error {
	rows := [][]render.Cell{render.Cells("CLUSTER", "DOMAIN", "BRIDGE", "WRITER", "HEARTBEAT", "FEEDS", "FAILING", "OBJECTS", "LAG", "STATE")}
	notes := problemRows(s.Hub, s.Problems)
	for _, c := range s.Clusters {
		lag, beat, state := "?", "-", render.Cell{Text: "ok", Color: render.Green}
		if c.Lag != nil {
			lag = strconv.FormatUint(*c.Lag, 10)
		}
		if !c.Writer.Heartbeat.IsZero() {
			beat = Ago(s.Time, c.Writer.Heartbeat)
		}
		if !c.Healthy {
			state = render.Cell{Text: words.Counted(len(c.Problems), "problem"), Color: render.Red}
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

func problemRows(owner string, problems []fleet.Problem) (rows [][]render.Cell) {
	for _, p := range problems {
		rows = append(rows, []render.Cell{{Text: owner + ":"}, {Text: p.Problem, Color: render.Red}}, render.Cells("", "fix: "+p.Fix))
	}
	return rows
}
