//go:build release

package deploy

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	module  = "github.com/kubewake/kubewake"
	testTag = "v0.99.0"
)

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return strings.TrimSpace(output(t, cmd))
}

// taggedClone returns a clone of the last commit, tagged as a release, and that commit.
func taggedClone(t *testing.T) (dir, commit string) {
	t.Helper()
	dir = t.TempDir()
	run(t, dir, nil, "git", "clone", "--quiet", "--no-tags", testenv.Root(t), ".")
	run(t, dir, nil, "git", "tag", "--no-sign", testTag)
	return dir, run(t, dir, nil, "git", "rev-parse", "HEAD")
}

// doesTheMainJob runs a program in an empty directory, with its embedded server, and returns what `version` prints.
func doesTheMainJob(t *testing.T, program string) string {
	t.Helper()
	t.Setenv("KUBEWAKE_TEST_BINARY", program)
	namespace := kube.Namespace(t)
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), Args: []string{"run", "configmaps"}})
	bridge.WaitReady(t)
	publishes(t, testenv.ReadStream(t, testenv.Connect(t, bridge.NATS), "KUBEWAKE_local"), namespace, "in-"+namespace)
	if status := bridge.Stop(t); status != 0 {
		t.Errorf("exit status %d after SIGTERM, want 0", status)
	}
	return run(t, t.TempDir(), nil, program, "version")
}

func mustBeAStaticRelease(t *testing.T, program, commit string) {
	t.Helper()
	if said := doesTheMainJob(t, program); !strings.Contains(said, testTag) || !strings.Contains(said, commit[:7]) {
		t.Errorf("version prints %q, want %s and commit %s", said, testTag, commit)
	}
	if runtime.GOOS != "linux" {
		return
	}
	file, err := elf.Open(program)
	testenv.Must(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("the program needs a dynamic loader")
	}
}

func TestReleaseByGoInstall(t *testing.T) {
	clone, _ := taggedClone(t)
	run(t, clone, nil, "go", "mod", "download")
	bin := t.TempDir()
	// The module comes from the clone, and its dependencies from the local cache. It goes into a cache
	// of its own, where the made-up version harms nothing.
	run(t, t.TempDir(), []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file", "GONOPROXY=" + module, "GOSUMDB=off",
		"GOPROXY=file://" + run(t, clone, nil, "go", "env", "GOMODCACHE") + "/cache/download",
		"GOMODCACHE=" + t.TempDir(), "GOBIN=" + bin,
		// These let the three builds here share compiled packages.
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
	}, "go", "install", module+"/cmd/bridge@"+testTag)
	if said := doesTheMainJob(t, filepath.Join(bin, "bridge")); !strings.Contains(said, testTag) {
		t.Errorf("version prints %q, want %s", said, testTag)
	}
}

func TestReleaseArchive(t *testing.T) {
	clone, commit := taggedClone(t)
	goreleaser, err := exec.LookPath("goreleaser")
	if err != nil {
		goreleaser = testenv.Tool(t, "goreleaser")
	}
	// `goreleaser release` has no flag for one target.
	target := runtime.GOOS + "_" + runtime.GOARCH
	oneTarget := regexp.MustCompile(`(?m)^ +- (linux|darwin)_\w+\n`).ReplaceAllStringFunc(read(t, ".goreleaser.yaml"), func(line string) string {
		if strings.Contains(line, target) {
			return line
		}
		return ""
	})
	run(t, clone, nil, "git", "remote", "set-url", "origin", "https://"+module)
	run(t, clone, nil, goreleaser, "release", "--skip=publish,announce", "--config", testenv.WriteFile(t, "goreleaser.yaml", oneTarget))

	unpacked := t.TempDir()
	run(t, unpacked, nil, "tar", "-xzf", filepath.Join(clone, "dist", "kubewake_"+testTag[1:]+"_"+target+".tar.gz"))
	mustBeAStaticRelease(t, filepath.Join(unpacked, "kubewake"), commit)
	run(t, unpacked, nil, "./kubewake", "validate")
}

// No container engine is needed, and none is tested: this runs the Dockerfile's build command on its build context.
func TestReleaseByTheDockerfilesCommand(t *testing.T) {
	clone, commit := taggedClone(t)
	for ignored := range strings.FieldsSeq(read(t, ".dockerignore")) {
		testenv.Must(t, os.RemoveAll(filepath.Join(clone, ignored)))
	}
	dockerfile := strings.ReplaceAll(read(t, "Dockerfile"), "\\\n", "")
	for _, step := range regexp.MustCompile(`(?m)^RUN (.*)$`).FindAllStringSubmatch(dockerfile, -1) {
		run(t, clone, []string{"TARGETOS=" + runtime.GOOS, "TARGETARCH=" + runtime.GOARCH, "VERSION=" + testTag, "COMMIT=" + commit}, "sh", "-c", step[1])
	}
	copied := regexp.MustCompile(`(?m)^COPY --from=build /src/(\S+) `).FindStringSubmatch(dockerfile)
	if copied == nil {
		t.Fatal("the Dockerfile copies no program")
	}
	mustBeAStaticRelease(t, filepath.Join(clone, copied[1]), commit)
}
