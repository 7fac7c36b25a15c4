package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/export"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/restore"
	"github.com/kubewake/kubewake/internal/words"
)

// RestoreOptions say what to restore, and where.
type RestoreOptions struct {
	ExportOptions
	Cluster *restore.Cluster
	// KubectlFlags lead kubectl to that cluster.
	KubectlFlags       []string
	DryRun, AnyCluster bool
	// Confirm asks before the first write, and returns nil for a yes. It is nil if nobody is to be asked.
	Confirm func(question string) error
}

// restoreReport is the output of `kubewake restore`.
type restoreReport struct {
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	DryRun  bool      `json:"dryRun"`
	// OK means that no step is blocked, has failed or was cut off by an interrupt.
	OK         bool          `json:"ok"`
	Steps      []restoreStep `json:"steps"`
	Warnings   []string      `json:"warnings,omitempty"`
	Incomplete []string      `json:"incomplete,omitempty"`
}

type restoreStep struct {
	*restore.Step
	// Delete is a command for a shell.
	Delete string `json:"delete,omitempty"`
	// notesShown counts the notes that were printed with the plan.
	notesShown int
}

// Restore shows a plan, writes it, and says what is back. It fails unless all is back that could be expected to.
func (s *Session) Restore(ctx context.Context, options RestoreOptions) error {
	plan, report, err := s.planRestore(ctx, options)
	if err != nil {
		return err
	}
	writes := plan.Count(restore.Create, restore.Update)
	applies := writes > 0 && !options.DryRun
	if s.Format == Text {
		err = report.printPlan(s.Out, plan)
	} else if applies && options.Confirm != nil {
		err = report.printPlan(s.Err, plan)
	}
	if err == nil && applies && options.Confirm != nil {
		err = options.Confirm(fmt.Sprintf("Write %s to cluster %s?", words.Counted(writes, "object"), report.Cluster))
	}
	if err != nil {
		return err
	}
	if applies {
		progress, begun := render.Progress{Screen: s.Err}, 0
		options.Cluster.Apply(ctx, plan, func(step *restore.Step) {
			begun++
			progress.Show(fmt.Sprintf("%d of %d: %s %s", begun, writes, step.Action, step.Name()), false)
		})
		progress.Clear()
	}
	if report.OK = plan.OK(options.DryRun); s.Format == JSON {
		err = render.JSON(s.Out, report)
	} else {
		err = report.printOutcome(s.Out, plan)
	}
	if err == nil && !report.OK {
		return ErrReported
	}
	return err
}

func (s *Session) planRestore(ctx context.Context, options RestoreOptions) (*restore.Plan, *restoreReport, error) {
	if why, err := options.Cluster.Mismatch(ctx, s.Whole.Bridge(ctx).ClusterID); err != nil {
		return nil, nil, err
	} else if why != "" && !options.AnyCluster {
		return nil, nil, errors.New(why + "; check --kubeconfig and --context, or pass --any-cluster to write there all the same")
	}
	then, holes, err := s.readExport(ctx, &options.ExportOptions)
	switch {
	case err != nil:
		return nil, nil, err
	case len(holes) > 0 && !options.Incomplete:
		s.Notice("nothing is written, since restoring an incomplete state can undo or lose changes; --incomplete restores what there is")
		return nil, nil, incomplete(holes)
	case len(then) == 0:
		return nil, nil, options.nothingTo("restore")
	}
	now, err := export.Present(ctx, s.Whole, options.Selection)
	if err != nil {
		return nil, nil, err
	}
	plan, err := options.Cluster.Plan(ctx, restore.Input{At: options.At, Then: then, Now: now.Objects}, options.DryRun)
	if err != nil {
		return nil, nil, err
	}
	report := &restoreReport{Cluster: s.Whole.Cluster, At: options.At, DryRun: options.DryRun, Steps: []restoreStep{}, Warnings: plan.Warnings, Incomplete: holes}
	if len(now.Problems) > 0 {
		report.Warnings = append(report.Warnings, "objects that were made since may not all be listed: "+now.Problems[0].Error())
	}
	for _, step := range plan.Steps {
		shown := restoreStep{Step: step}
		if step.Deletable {
			shown.Delete = deleteCommand(options.KubectlFlags, options.Cluster.Resource(step), step.Ref)
		}
		report.Steps = append(report.Steps, shown)
	}
	return plan, report, nil
}
