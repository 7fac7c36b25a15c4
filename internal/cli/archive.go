package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/words"
)

// archiveStatus is the output of archive -o json.
type archiveStatus struct {
	URL        string         `json:"url"`
	Cluster    string         `json:"cluster"`
	Format     int            `json:"format"`
	From       time.Time      `json:"from,omitzero"`
	To         time.Time      `json:"to,omitzero"`
	LagSeconds int            `json:"lagSeconds"`
	Events     int            `json:"events"`
	Files      int            `json:"files"`
	Snapshots  int            `json:"snapshots"`
	Bytes      int64          `json:"bytes"`
	Holes      []archive.Hole `json:"holes"`
}

func statusOf(a *archive.Archive) archiveStatus {
	m := a.Manifest()
	s := archiveStatus{URL: a.Name(), Cluster: m.Cluster, Format: m.Format, Files: len(m.Files), Snapshots: len(m.Snapshots), Holes: m.Holes}
	if s.From, s.To = m.Span(); !s.To.IsZero() {
		s.LagSeconds = int(time.Since(s.To).Seconds())
	}
	for _, f := range m.Files {
		s.Events, s.Bytes = s.Events+f.Rows, s.Bytes+f.Size
	}
	for _, f := range m.Snapshots {
		s.Bytes += f.Size
	}
	return s
}

// Archive prints what an archive has.
func Archive(_ context.Context, a *archive.Archive, console Console) error {
	s := statusOf(a)
	if console.Format == JSON {
		return render.JSON(console.Out, s)
	}
	rows := [][]render.Cell{render.Cells("Archive:", fmt.Sprintf("%s, cluster %s, format %d", s.URL, s.Cluster, s.Format)), render.Cells("Span:", "nothing yet")}
	if !s.To.IsZero() {
		rows[1][1].Text = s.From.Local().Format(time.DateTime) + " to " + s.To.Local().Format(time.DateTime)
		rows = append(rows, render.Cells("Lag:", words.Lasting(time.Since(s.To))))
	}
	rows = append(rows, render.Cells("Size:", fmt.Sprintf("%s in %s and %s, %s",
		words.Counted(s.Events, "event"), words.Counted(s.Files, "file"), words.Counted(s.Snapshots, "snapshot"), byteSize(uint64(s.Bytes)))))
	for _, h := range s.Holes {
		rows = append(rows, []render.Cell{{Text: "Hole:"}, {Text: words.Clock(h.From) + " to " + words.Clock(h.To) + ": " + h.Reason, Color: render.Red}})
	}
	if len(s.Holes) == 0 {
		rows = append(rows, render.Cells("Holes:", "none"))
	}
	return console.Out.Table(rows)
}

// VerifyArchive names each damaged file and each feed that does not add up, and fails if there is one. A hole that is recorded is no damage.
func VerifyArchive(ctx context.Context, a *archive.Archive, console Console) error {
	damage, problems, err := a.Verify(ctx, console.Logger())
	if err != nil {
		return err
	}
	found := []string{}
	for _, d := range damage {
		found = append(found, d.File+" "+d.What)
	}
	for _, p := range problems {
		found = append(found, p.Error())
	}
	switch s := statusOf(a); {
	case console.Format == JSON:
		err = render.JSON(console.Out, struct {
			OK     bool     `json:"ok"`
			Damage []string `json:"damage"`
			archiveStatus
		}{len(found) == 0, found, s})
	case len(found) > 0:
		err = console.Out.Lines("", render.Cells(found...))
	default:
		console.Out.Say(fmt.Sprintf("The archive is sound: %s, %s, %s.", words.Counted(s.Files+s.Snapshots, "file"), words.Counted(s.Events, "event"), words.Counted(len(s.Holes), "recorded hole")))
	}
	if err == nil && len(found) > 0 {
		return ErrReported
	}
	return err
}
