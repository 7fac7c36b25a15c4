// Package subscribers_test runs the library, the examples and the docs' commands against real servers and the real bridge.
package subscribers_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// kube is shared. It has no watch cache, so that a compaction gives a real 410.
var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t, "--watch-cache=false") })
}

// site is a bridge with its stream.
type site struct {
	kube    *testenv.Kube
	cluster string
	url     string
	js      jetstream.JetStream
	stream  *testenv.Stream
	bridge  *testenv.Bridge
}

// startSite starts a bridge and waits until each source, one to a line of the config, is watching.
func startSite(t *testing.T, k *testenv.Kube, url, cluster, config string) *site {
	t.Helper()
	conn := testenv.Connect(t, url)
	s := &site{kube: k, cluster: cluster, url: url, js: testenv.JetStream(t, conn), stream: testenv.ReadStream(t, conn, "KUBEWAKE_"+cluster)}
	s.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: k.Kubeconfig(t), NATS: url, Config: "cluster: " + cluster + "\n" + config})
	s.stream.Until(t, "every feed to watch", func(messages testenv.Messages) bool {
		return len(messages.Where(testenv.InState(event.StateWatching))) >= strings.Count(config, "resource:")
	})
	return s
}

func sources(namespace string, resources ...string) string {
	config := "sources:\n"
	for _, resource := range resources {
		config += "- {resource: " + resource + ", namespaces: [" + namespace + "]}\n"
	}
	return config
}

// loseStream deletes the stream, and makes changes of which no bridge will ever know.
func (s *site) loseStream(t *testing.T, change func()) {
	t.Helper()
	s.bridge.Kill()
	testenv.Must(t, s.js.DeleteStream(t.Context(), "KUBEWAKE_"+s.cluster))
	change()
	s.bridge = s.bridge.Again(t)
}

// waitForReaders waits until n consumers are being read from now on.
func (s *site) waitForReaders(t *testing.T, n int) {
	t.Helper()
	stream, err := s.js.Stream(t.Context(), "KUBEWAKE_"+s.cluster)
	testenv.Must(t, err)
	testenv.Eventually(t, "the subscribers", func() error {
		found := 0
		for info := range stream.ListConsumers(t.Context()).Info() {
			if info.Config.DeliverPolicy == jetstream.DeliverNewPolicy {
				found++
			}
		}
		return differs(n, found)
	})
}

// state holds "uid/resourceVersion" by "cluster/name".
type state map[string]string

// configMaps adds what the API server has in a namespace.
func (s *site) configMaps(t *testing.T, namespace string, to state) state {
	t.Helper()
	list, err := s.kube.Client.CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	for _, item := range list.Items {
		to[s.cluster+"/"+item.Name] = string(item.UID) + "/" + item.ResourceVersion
	}
	return to
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return errors.New("-want +got:\n" + diff)
	}
	return nil
}

func background(t *testing.T, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
	testenv.Must(t, err)
	return string(text)
}

// blocks returns a page's code blocks in one language.
func blocks(t *testing.T, page, language string) []string {
	t.Helper()
	var found []string
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(read(t, page), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", page, language)
	}
	return found
}

// build compiles the program in a directory.
func build(t *testing.T, dir string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program")
	cmd := exec.CommandContext(t.Context(), "go", append(append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary}, flags...), ".")...)
	cmd.Dir = dir
	output(t, cmd)
	return binary
}

func example(t *testing.T, name string) string {
	t.Helper()
	return build(t, filepath.Join(testenv.Root(t), "examples", name))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}

func start(t *testing.T, url, program string, args ...string) *testenv.Process {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"NATS_URL=" + url}
	return testenv.StartProcess(t, cmd)
}

// natsCommand returns a line from the docs as a command that runs in dir.
func natsCommand(t *testing.T, url, dir, line string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = dir, []string{"NATS_URL=" + url, "HOME=" + dir, "PATH=" + filepath.Dir(testenv.Tool(t, "nats"))}
	return cmd
}

// large is too much for one message of a server with the default limit.
func large(fill string) map[string]string {
	return map[string]string{"text": fmt.Sprint(fill, strings.Repeat(`"`, 700_000), fill)}
}
