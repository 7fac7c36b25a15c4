package archive

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
)

// Verify checks each file's size and hash, and then that the messages add up to the counts and digests that their feeds state.
func (a *Archive) Verify(ctx context.Context, logger *slog.Logger) (damage []Damage, problems []state.Problem, _ error) {
	m := a.Manifest()
	a.progress = progressTo(logger)
	for _, f := range slices.Concat(m.Snapshots, m.Files) {
		// One byte more shows a file that has grown.
		data, err := a.Range(ctx, a.path(f.Name), 0, f.Size+1)
		switch a.progress(f.From); {
		case errors.Is(err, fs.ErrNotExist):
			// It may have been merged or expired since the manifest was read.
			if err := a.reload(ctx); err != nil {
				return nil, nil, err
			} else if now := a.Manifest(); slices.ContainsFunc(slices.Concat(now.Snapshots, now.Files), func(other File) bool { return other.Name == f.Name }) {
				damage = append(damage, Damage{a.path(f.Name), missing})
			}
		case err != nil:
			return nil, nil, err
		case int64(len(data)) < f.Size:
			damage = append(damage, Damage{a.path(f.Name), cutShort})
		case hashOf(data) != f.SHA256:
			damage = append(damage, Damage{a.path(f.Name), altered})
		}
	}
	if len(damage) > 0 {
		return damage, nil, nil
	}
	problems, err := state.Audit(ctx, log.Reader{Log: a, Selection: log.Selection{Prefix: m.Prefix, Cluster: m.Cluster}, Logger: logger})
	return nil, problems, err
}
