package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/route"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/words"
)

// routesCommand prints what `kubewake routes` finds. That is done here because route and cli do not import each other.
type routesCommand struct {
	*route.Admin
	cli.Console
}

// shownAside is how many of a route's events that are set aside the text shows.
const shownAside = 5

var routeColors = map[string]render.Color{route.Running: render.Green, route.Syncing: render.Yellow, route.Failing: render.Red, route.Stopped: render.Yellow}

func routeAge(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return cli.Ago(time.Now(), t)
}

func (d routesCommand) show(ctx context.Context, _ string) error {
	statuses, err := d.Statuses(ctx)
	switch {
	case err != nil:
		return err
	case d.Format == cli.JSON:
		return render.JSON(d.Out, map[string][]route.Status{"routes": statuses})
	case len(statuses) == 0:
		d.Notice("there are no routes; add one under `routes:` in the config")
		return nil
	}
	rows := [][]render.Cell{render.Cells("ROUTE", "TO", "STATE", "BACKLOG", "LAST SUCCESS", "SET ASIDE")}
	var notes []string
	for _, s := range statuses {
		backlog := "-"
		if s.Backlog != nil {
			backlog = strconv.FormatUint(*s.Backlog, 10)
		}
		row := render.Cells(s.Name, s.Destination+" "+s.Host, s.State, backlog, routeAge(s.LastSuccess), strconv.Itoa(len(s.SetAside)))
		row[2].Color = routeColors[s.State]
		rows, notes = append(rows, row), append(notes, routeNotes(s)...)
	}
	if len(notes) > 0 {
		rows = append(rows, nil)
	}
	err = d.Out.Table(rows)
	for _, note := range notes {
		d.Out.Say(note)
	}
	return err
}

func routeNotes(s route.Status) (notes []string) {
	note := func(due bool, format string, args ...any) {
		if due {
			notes = append(notes, s.Name+": "+fmt.Sprintf(format, args...))
		}
	}
	note(s.Error != "" && s.FailingSince.IsZero(), "%s", s.Error)
	note(s.Error != "" && !s.FailingSince.IsZero(), "%s (first failure %s)", s.Error, routeAge(s.FailingSince))
	for _, f := range s.Failing {
		notes = append(notes, fmt.Sprintf("  %s, first %s: %s", f.Object, routeAge(f.Since), f.Error))
	}
	note(s.Warning != "", "%s", s.Warning)
	note(!s.Behind.IsZero(), "fell behind the stream's retention %s, and missed events", routeAge(s.Behind))
	note(s.State == route.Stopped && s.Configured, "no process runs it; `kubewake run` and `kubewake deliver` do")
	note(s.State == route.Stopped && !s.Configured, "is not in this config; if it is gone for good, use `kubewake routes forget %s`", s.Name)
	note(len(s.SetAside) > 0, "%s set aside; `kubewake routes retry %s` tries again", words.Counted(len(s.SetAside), "event"), s.Name)
	for _, aside := range s.SetAside[max(0, len(s.SetAside)-shownAside):] {
		notes = append(notes, fmt.Sprintf("  %s  %s: %s", aside.Time.Local().Format(time.DateTime), aside.Title, aside.Error))
	}
	if more := len(s.SetAside) - shownAside; more > 0 {
		notes = append(notes, fmt.Sprintf("  and %d earlier, which -o json lists", more))
	}
	return notes
}

func (d routesCommand) retry(ctx context.Context, name string) error {
	sent, rejected := 0, 0
	err := d.Retry(ctx, name, func(aside store.Aside, rejection string) {
		if rejection != "" {
			rejected++
			d.Out.Say("rejected  " + aside.Title + ": " + rejection)
			return
		}
		sent++
		d.Out.Say("sent      " + aside.Title)
	})
	switch {
	case err != nil:
		return err
	case rejected > 0:
		return fmt.Errorf("%d sent, and %d rejected again and still set aside; `kubewake routes discard %s` drops those", sent, rejected, name)
	case sent == 0:
		d.Notice("route " + name + " has set nothing aside")
	}
	return nil
}

func (d routesCommand) discard(ctx context.Context, name string) error {
	count, err := d.Discard(ctx, name)
	if err == nil {
		d.Out.Say("discarded " + words.Counted(count, "event"))
	}
	return err
}

func (d routesCommand) forget(ctx context.Context, name string) error {
	err := d.Forget(ctx, name)
	if err == nil {
		d.Out.Say("forgot route " + name)
	}
	return err
}

// trialLine is a line of `routes test -o json`.
type trialLine struct {
	ID    string          `json:"id"`
	Time  time.Time       `json:"time"`
	Event string          `json:"event"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error string          `json:"error,omitempty"`
}

func (d routesCommand) test(ctx context.Context, name string, since time.Time) error {
	failed := 0
	tally, err := d.Test(ctx, name, since, d.Notice, func(t route.Trial) error {
		line := trialLine{ID: t.ID, Time: t.Time, Event: t.Title, Body: t.Body}
		if t.Err != nil {
			failed++
			line.Error = t.Err.Error()
		}
		if d.Format == cli.JSON {
			return render.JSONLine(d.Out, line)
		}
		d.Out.Say(t.Time.Local().Format(time.DateTime) + "  " + t.Title)
		if t.Err != nil {
			d.Out.Say("would be set aside: " + line.Error)
			return nil
		}
		return render.JSONLine(d.Out, line.Body)
	})
	if err != nil {
		return err
	}
	d.Notice(fmt.Sprintf("%d of %s would have been sent; %d did not match, and %d were throttled",
		tally.Sent-failed, words.Counted(tally.Selected, "event"), tally.Selected-tally.Sent-tally.Throttled, tally.Throttled))
	if failed > 0 {
		return fmt.Errorf("a template failed on %s", words.Counted(failed, "event"))
	}
	return nil
}
