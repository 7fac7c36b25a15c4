package main

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestValidate(t *testing.T) {
	good := testenv.WriteFile(t, "good.yaml", "nats: {token: hunter2}\nsources: [pods]\n")
	bad := testenv.WriteFile(t, "bad.yaml", "maxFeed: 1\nsources:\n  - resource: pods\n    resync: {interval: 6}\n")
	many := testenv.WriteFile(t, "many.yaml", "maxFeeds: 2\nsources: [{resource: pods, namespaces: [a, b, c]}]\n")
	taken := testenv.WriteFile(t, "taken.yaml", "sources: ['*', {name: mine, resource: pods}]\n")
	for name, tc := range map[string]struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		"shipped file": {[]string{"--config", "../../config.yaml"}, exitOK, "config.yaml is valid", ""},
		"print":        {[]string{"--config", good, "--print", "--context", "staging"}, exitOK, "context: staging", "is valid"},
		"bad file":     {[]string{"--config", bad}, exitUsage, "", "did you mean maxFeeds?\n  " + bad + `:4: sources[0].resync.interval: "6" has no unit`},
		"bad and live": {[]string{"--config", bad, "--live"}, exitUsage, "", "2 problems"},
		"many feeds":   {[]string{"--config", many}, exitUsage, "", "they need 3"},
		"warning":      {[]string{"--config", taken}, exitOK, "is valid", "takes pods away"},
		"no file":      {nil, exitUsage, "", "config.yaml: no such file"},
		"argument":     {[]string{good}, exitUsage, "", "name the file with --config"},
	} {
		var stdout, stderr strings.Builder
		status := execute(t.Context(), append([]string{"validate"}, tc.args...), &stdout, &stderr)
		if status != tc.status || !strings.Contains(stdout.String(), tc.stdout) || !strings.Contains(stderr.String(), tc.stderr) ||
			strings.Contains(stdout.String()+stderr.String(), "hunter2") {
			t.Errorf("%s: status %d, want %d\nstdout: %s\nstderr: %s", name, status, tc.status, &stdout, &stderr)
		}
	}
}
