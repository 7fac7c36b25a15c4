//go:build release

package deploy

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/event"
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

// doesEveryJob runs a program in an empty directory, with its embedded server: `run` with a route, `history` and
// `serve`. It returns what `version` prints.
func doesEveryJob(t *testing.T, program string) string {
	t.Helper()
	namespace, receiver := kube.Namespace(t), testenv.StartReceiver(t)
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Binary: program, Kubeconfig: kube.Kubeconfig(t), Config: fmt.Sprintf(
		"{sources: [{resource: configmaps, namespaces: [%s]}], routes: [{name: all, webhook: {url: %q}}]}", namespace, receiver.URL)})
	bridge.WaitReady(t)
	stream := testenv.ReadStream(t, testenv.Connect(t, bridge.NATS), "KUBEWAKE_local")
	publishes(t, stream, namespace, "settings")
	delivers(t, bridge.Process, receiver, namespace)
	tellsHistory(t, stream, namespace, "settings", func(args ...string) *testenv.Process { return bridge.Command(t, args...) })

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	server := bridge.Command(t, "serve", "--listen", testenv.FreeAddr(t), "--write-kubeconfig", kubeconfig)
	server.Eventually(t, "serve's kubeconfig", func() error {
		_, err := os.Stat(kubeconfig)
		return err
	})
	client, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	serves(t, server, *client, namespace, "settings")

	for _, process := range []*testenv.Process{server, bridge.Process} {
		if status := process.Stop(t); status != 0 {
			t.Errorf("exit status %d after SIGTERM, want 0", status)
		}
	}
	return run(t, t.TempDir(), nil, program, "version")
}

// tellsHistory changes a ConfigMap, and expects `history` to show the change.
func tellsHistory(t *testing.T, stream *testenv.Stream, namespace, name string, start func(args ...string) *testenv.Process) {
	t.Helper()
	kube.PutConfigMap(t, namespace, name, map[string]string{"colour": "teal"})
	stream.Wait(t, 0, testenv.Is(event.TypeModified), testenv.Named(name))
	history := start("history", "configmaps", name, "-n", namespace)
	if status := history.Wait(t); status != 0 || !strings.Contains(history.Stdout(), "teal") {
		t.Errorf("history exited with %d, and does not show the change:\n%s", status, history.Log())
	}
}

func mustNameTheRelease(t *testing.T, said, commit string) {
	t.Helper()
	if !strings.Contains(said, testTag) || !strings.Contains(said, commit[:7]) {
		t.Errorf("version prints %q, want %s and commit %s", said, testTag, commit)
	}
}

func mustBeAStaticRelease(t *testing.T, program, commit string) {
	t.Helper()
	mustNameTheRelease(t, doesEveryJob(t, program), commit)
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
		// These let all the builds here share compiled packages.
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
	}, "go", "install", module+"/cmd/bridge@"+testTag)
	if said := doesEveryJob(t, filepath.Join(bin, "bridge")); !strings.Contains(said, testTag) {
		t.Errorf("version prints %q, want %s", said, testTag)
	}
}

func TestReleaseArchive(t *testing.T) {
	clone, commit := taggedClone(t)
	// `goreleaser release` has no flag for one target.
	target := runtime.GOOS + "_" + runtime.GOARCH
	oneTarget := regexp.MustCompile(`(?m)^ +- (linux|darwin)_\w+\n`).ReplaceAllStringFunc(read(t, ".goreleaser.yaml"), func(line string) string {
		if strings.Contains(line, target) {
			return line
		}
		return ""
	})
	run(t, clone, nil, "git", "remote", "set-url", "origin", "https://"+module)
	run(t, clone, nil, testenv.Tool(t, "goreleaser"), "release", "--skip=publish,announce", "--config", testenv.WriteFile(t, "goreleaser.yaml", oneTarget))

	unpacked := t.TempDir()
	run(t, unpacked, nil, "tar", "-xzf", filepath.Join(clone, "dist", "kubewake_"+testTag[1:]+"_"+target+".tar.gz"))
	mustBeAStaticRelease(t, filepath.Join(unpacked, "kubewake"), commit)
	run(t, unpacked, nil, "./kubewake", "validate")
	for doc := range strings.FieldsSeq(run(t, clone, nil, "git", "ls-files", "README.md", "docs")) {
		if _, err := os.Stat(filepath.Join(unpacked, doc)); err != nil {
			t.Errorf("the archive lacks %s", doc)
		}
	}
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
