// Package preflight asks the API server and NATS whether a config would work. It changes nothing in either, and leaves nothing in an archive's bucket.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/render"
)

// Check writes a line for each finding, and returns an error if anything that the bridge needs is missing.
// It is a [*config.Error] if the config does not fit the cluster.
func Check(ctx context.Context, cfg *config.Config, out io.Writer) error {
	r := &report{out: out}
	planned, err := checkKubernetes(ctx, cfg, r)
	if _, bad := errors.AsType[*config.Error](err); !bad && err != nil {
		r.fail("Kubernetes: %v", err)
		err = nil
	}
	if errNATS := checkNATS(ctx, cfg, planned, r); errNATS != nil {
		r.fail("NATS: %v", errNATS)
	}
	if cfg.Archive.URL != "" {
		checkArchive(ctx, cfg, r)
	}
	if cfg.Attribution.Listen != "" {
		checkAttribution(ctx, cfg, r)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && r.failures > 0:
		return fmt.Errorf("%d of the live checks failed", r.failures)
	}
	return err
}

// CheckOffline writes a line for each warning that holds in any cluster. Its error is a [*config.Error].
func CheckOffline(cfg *config.Config, out io.Writer) error {
	warnings, err := plan.Check(cfg)
	r := &report{out: out}
	for _, text := range warnings {
		r.warn("%s", text)
	}
	return err
}

type report struct {
	out      io.Writer
	failures int
}

func (r *report) ok(format string, args ...any)   { r.line("ok", format, args...) }
func (r *report) warn(format string, args ...any) { r.line("warn", format, args...) }

func (r *report) fail(format string, args ...any) {
	r.failures++
	r.line("FAIL", format, args...)
}

func (r *report) line(verdict, format string, args ...any) {
	fmt.Fprintf(r.out, "%-5s %s\n", verdict, render.Lines(fmt.Sprintf(format, args...)))
}

func checkArchive(ctx context.Context, cfg *config.Config, r *report) {
	var identity string
	if rc, err := kube.RESTConfig(cfg.Kubernetes); err == nil {
		rc.Timeout = requestTimeout
		identity, _ = kube.Identity(ctx, rc) // The check of Kubernetes has reported a failure.
	}
	if err := archive.Check(ctx, cfg, identity); err != nil {
		r.fail("archive: %v", err)
	} else {
		r.ok("archive: %s can be written", cfg.Archive.URL)
	}
}
