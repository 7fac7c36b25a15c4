package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestGoAPIHasNoIncompatibleChange(t *testing.T) {
	t.Parallel()
	apidiff := testenv.Tool(t, "apidiff")
	for _, name := range []string{"consumer", "event"} {
		path, export := "github.com/kubewake/kubewake/"+name, filepath.Join(t.TempDir(), "export")
		output(t, released.tree, apidiff, "-w", export, path)
		// apidiff exits with 0 whatever it finds.
		for change := range strings.Lines(output(t, today.tree, apidiff, "-incompatible", export, path)) {
			if change = strings.TrimSpace(change); !deliberate(t, name, change) {
				t.Errorf("%s: %s", name, change)
			}
		}
	}
}

// offline runs a command that needs no server.
func (v version) offline(t *testing.T, config string, env []string, args ...string) (stdout string, status int) {
	t.Helper()
	cmd := exec.Command(v.bridge, args...)
	cmd.Dir = filepath.Dir(testenv.WriteFile(t, "config.yaml", config))
	cmd.Env = append([]string{"HOME=" + cmd.Dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, env...)
	text, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

// addCommand adds a command's flags with their short forms, defaults and output formats, and those of the commands below it.
func (v version) addCommand(t *testing.T, f facts, command ...string) {
	help, _ := v.offline(t, "", nil, append(command, "--help")...)
	name := strings.Join(append([]string{"kubewake"}, command...), " ")
	f[name] = true
	for _, line := range matches(`(?m)^ +((?:-\w, )?--[\w-]+ .*)$`, help) {
		flag := name + " " + matches(`(--[\w-]+)`, line)[0]
		f[flag] = true
		for _, detail := range append(matches(`^(-\w),`, line), matches(`\((default .*)\)$`, line)...) {
			f[flag+" "+detail] = true
		}
		if strings.HasSuffix(flag, " --output") {
			formats, _ := v.offline(t, "", nil, append(append([]string{"__complete"}, command...), "--output", "")...)
			for _, format := range matches(`(?m)^(\w+)`, formats) {
				f[flag+" "+format] = true
			}
		}
	}
	// Help leaves out hidden flags, so the released source names them.
	source := released.readAll(t, "cmd/bridge/*.go")
	for _, hidden := range matches(`MarkHidden\("([\w-]+)"\)`, source) {
		flags := []string{"--" + hidden}
		for _, short := range matches(`P\("`+hidden+`", "(\w)"`, source) {
			flags = append(flags, "-"+short)
		}
		if _, status := v.offline(t, "", nil, append(append(command, flags...), "--help")...); status == 0 {
			f[name+" "+strings.Join(flags, " ")] = true
		}
	}
	_, usage, _ := strings.Cut(help, "Usage:")
	// Commands stand under several headings, each with a sentence after it.
	for _, sub := range matches(`(?m)^  ([a-z]+) +[A-Z]`, usage) {
		v.addCommand(t, f, append(command[:len(command):len(command)], sub)...)
	}
}

func TestCommandsAndFlagsAreKept(t *testing.T) {
	t.Parallel()
	kept(t, "the command line", func(v version) facts {
		f := facts{}
		v.addCommand(t, f)
		// The help's layout is cobra's. If that changed, too little would be compared.
		var documented []string
		for _, command := range matches("(?m)^\\| \\[`(\\w+)`\\]", released.read(t, "docs/commands.md")) {
			documented = append(documented, "kubewake "+command+" --config -c")
		}
		testenv.Must(t, missing(factsOf(documented), f))
		return f
	})
}

func TestChartValuesAreKept(t *testing.T) {
	t.Parallel()
	const chart = "deploy/helm/kubewake/"
	kept(t, "the values' schema", func(v version) facts { return allowed(v.read(t, chart+"values.schema.json")) })
	kept(t, "the default values", func(v version) facts { return values(t, v.read(t, chart+"values.yaml")) })
	kept(t, "the values that templates read", func(v version) facts {
		return factsOf(matches(`(\.Values\.\w+)`, v.readAll(t, chart+"templates/*")))
	})

	args := []string{"--values", filepath.Join(released.tree, chart, "values.yaml"), "--set", "config.cluster=prod,config.nats.url=nats://nats:4222"}
	args = append(args, "--set", "serve.tlsSecret=tls,serve.tokenSecret.name=token,serve.tokenSecret.key=token")
	walkSchema(released.read(t, chart+"values.schema.json"), func(path string, _ gjson.Result) {
		if strings.HasSuffix(path, ".enabled") && path != ".embedded.enabled" && !strings.HasPrefix(path, ".config.") {
			args = append(args, "--set", path[1:]+"=true")
		}
	})
	kept(t, "what the released values install", func(v version) facts {
		command := append([]string{"template", "kubewake", chart, "--kubeconfig", filepath.Join(t.TempDir(), "none")}, args...)
		return factsOf(matches(`(?m)^(kind: .*)$`, output(t, v.tree, testenv.Tool(t, "helm"), command...)))
	})
}
