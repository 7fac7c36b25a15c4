// Package telemetry is how the bridge shows what it is doing: logs, metrics and health checks.
package telemetry

import (
	"io"
	"log/slog"

	"k8s.io/klog/v2"

	"github.com/kubewake/kubewake/internal/config"
)

// NewLogger returns the process's logger, and sends client-go's and the standard library's logs to it.
// Call it before starting any goroutine that logs.
func NewLogger(cfg config.Log, w io.Writer) *slog.Logger {
	// The lowest level is debug, which is client-go's verbosity 4. It logs bodies from 8.
	level := map[string]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}[cfg.Level]
	opts := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(w, opts))
	if cfg.Format == "json" {
		log = slog.New(slog.NewJSONHandler(w, opts))
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log.With("component", "client-go"))
	return log
}
