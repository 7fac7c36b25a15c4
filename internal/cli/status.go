package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
)

// StatusOptions are the flags of status.
type StatusOptions struct {
	// All shows closed feeds too.
	All bool
	// Check fails unless the status is healthy. Strict also fails on whatever waits, was warned of or was rejected.
	Check, Strict bool
}

// Status prints each cluster's writer and feeds.
func (s *Session) Status(ctx context.Context, options StatusOptions) error {
	statuses, err := s.Whole.Statuses(ctx, s.Clusters, options.All)
	switch {
	case err != nil:
		return err
	case s.Format == JSON && s.allClusters():
		err = render.JSON(s.Out, struct {
			Healthy  bool           `json:"healthy"`
			Clusters []state.Status `json:"clusters"`
		}{allHealthy(statuses), statuses})
	case s.Format == JSON:
		err = render.JSON(s.Out, statuses[0])
	case s.allClusters():
		err = printStatuses(s.Out, statuses)
	default:
		err = printStatus(s.Out, statuses[0])
	}
	return cmp.Or(err, options.verdict(s.Console, statuses))
}

func allHealthy(statuses []state.Status) bool {
	return !slices.ContainsFunc(statuses, func(s state.Status) bool { return !s.Healthy })
}

// verdict fails if a check was asked for, and does not pass.
func (o StatusOptions) verdict(console Console, statuses []state.Status) error {
	healthy := allHealthy(statuses)
	unsettled := slices.ContainsFunc(statuses, func(s state.Status) bool {
		return len(s.Writer.Waiting) > 0 || len(s.Writer.Warnings) > 0 || s.Writer.ReloadError != ""
	})
	if o.Check && !o.Strict && healthy && unsettled {
		console.Notice("the check passes, but not all of the config is in effect; --strict fails on that")
	}
	if (o.Check || o.Strict) && !healthy || o.Strict && unsettled {
		return ErrReported
	}
	return nil
}
