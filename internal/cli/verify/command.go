package verify

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

// Run compares the stream of a config with its cluster, prints the outcome, and fails unless they agree.
// source is as the user typed it, or empty for all. wait is how long a running bridge gets to publish a change.
func Run(ctx context.Context, input config.Input, source string, wait time.Duration, console cli.Console) error {
	cfg, err := config.Load(input)
	if err != nil {
		return err
	}
	rest, err := kube.RESTConfig(cfg.Kubernetes)
	if err != nil {
		return err
	}
	return cli.With(ctx, cfg, cli.Reach{}, console, func(session *cli.Session) error {
		progress := render.Progress{Screen: console.Err}
		v := &verifier{session: session, config: cfg, rest: rest, typed: source, wait: wait, progress: progress.Show}
		// A bridge that was started as `run RESOURCE...` has no file.
		if len(cfg.Sources) == 0 {
			console.Notice("the config has no sources, so the stream's are taken as plain resources")
			input.Resources, input.NeedSources, v.guessed = session.Whole.SourceNames(false), true, true
			if v.config, err = config.Load(input); err != nil {
				return err
			}
		}
		report, err := v.run(ctx)
		progress.Clear()
		if err != nil {
			return err
		}
		if console.Format == cli.JSON {
			err = render.JSON(console.Out, report)
		} else {
			err = printReport(console.Out, report)
		}
		if err == nil && !report.Agree {
			return cli.ErrReported
		}
		return err
	})
}

func printReport(screen render.Screen, r Report) error {
	var rows [][]render.Cell
	for _, d := range r.Differences {
		problem := render.Cell{Text: string(d.Problem), Color: render.Red}
		rows = append(rows, []render.Cell{problem, {Text: d.Source}, {Text: words.ObjectName(d.Namespace, d.Name)}, {Text: differenceDetail(d)}})
	}
	if err := screen.Table(rows); err != nil {
		return err
	}
	rows = nil
	objects, failed := 0, false
	for _, s := range r.Sources {
		objects += s.Objects
		for _, problem := range s.Errors {
			rows, failed = append(rows, []render.Cell{{Text: s.Source + " was not verified: " + problem, Color: render.Red}}), true
		}
	}
	for _, w := range r.Waiting {
		rows = append(rows, []render.Cell{{Text: cmp.Or(w.Name, w.Resource) + " has no feed yet: " + w.Reason, Color: render.Yellow}})
	}
	extent := fmt.Sprintf("%s in %s", words.Counted(objects, "object"), words.Counted(len(r.Sources), "source"))
	verdict := render.Cell{Text: "The stream agrees with the cluster: " + extent + ".", Color: render.Green}
	if len(r.Differences) > 0 {
		verdict = render.Cell{Text: fmt.Sprintf("The stream differs from the cluster: %s among %s.", words.Counted(len(r.Differences), "difference"), extent), Color: render.Red}
	} else if failed {
		verdict = render.Cell{Text: "No difference in what could be compared: " + extent + ".", Color: render.Yellow}
	}
	if r.Writer != state.WriterRunning {
		verdict.Text += fmt.Sprintf(" The bridge is %s.", r.Writer)
	}
	return screen.Table(append(rows, []render.Cell{verdict}))
}

func differenceDetail(d Difference) string {
	switch {
	case d.Stream == nil:
		return "not in the stream"
	case d.Unconfigured:
		return "in the stream, but no feed of this config covers it"
	case d.Cluster == nil:
		return "in the stream, but gone from the cluster or no longer selected"
	case d.Stream.UID != d.Cluster.UID:
		return fmt.Sprintf("uid %s in the stream, %s in the cluster", d.Stream.UID, d.Cluster.UID)
	case d.Stream.ResourceVersion == d.Cluster.ResourceVersion:
		return "the same resourceVersion, but other content: a default in its schema has changed, or this is not the bridge's config"
	}
	return fmt.Sprintf("resourceVersion %s in the stream, %s in the cluster", d.Stream.ResourceVersion, d.Cluster.ResourceVersion)
}
