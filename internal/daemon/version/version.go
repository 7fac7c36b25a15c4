// Package version says which build this is.
package version

import (
	"runtime/debug"
	"sync"
)

// Set by the linker in release builds.
var version, commit string

// buildInfo is parsed once, since each of a route's requests names the version.
var buildInfo = sync.OnceValues(debug.ReadBuildInfo)

// Version returns the release, or the module version that `go install` recorded, or "dev".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := buildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// Commit returns the commit that was built, or "unknown".
func Commit() string {
	if commit != "" {
		return commit
	}
	if info, ok := buildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return s.Value
			}
		}
	}
	return "unknown"
}
