package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// follow puts today's bridge through a first list, changes, a full resync and a crash, while a released
// reader follows its ConfigMaps. changes turns the reader's output into lines of "action name size".
func follow(t *testing.T, start func(*site) *testenv.Process, changes func(stdout string) []string) *testenv.Process {
	t.Helper()
	s := newSite(t)
	s.put(t, "large", largeSize)
	s.put(t, "small", 1)
	bridge := s.startFirstBridge(t, today, 1)
	reader := start(s)
	var want []string
	expect := func(more ...string) {
		t.Helper()
		want = append(want, more...)
		reader.Eventually(t, "the changes", func() error { return differs(want, changes(reader.Stdout())) })
	}
	expect(fmt.Sprint("added large ", largeSize), "added small 1")

	s.put(t, "large", largeSize+1)
	s.put(t, "new", 2)
	kube.DeleteConfigMap(t, s.namespace, "small")
	expect(fmt.Sprint("modified large ", largeSize+1), "added new 2", "deleted small")

	s.run(t, today, asAdmin, "resync", "--full")
	bridge.Kill()
	s.put(t, "last", 3)
	bridge.Again(t)
	expect("added last 3")
	return reader
}

func TestReleasedGoMirrorFollowsTodaysBridge(t *testing.T) {
	t.Parallel()
	for _, user := range []string{asReader, asTenant} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			mirror := follow(t, func(s *site) *testenv.Process { return s.subscribe(t, released, user) }, func(stdout string) []string {
				return matches(`(?m)^(deleted \S+|.+).*\n`, stdout)
			})
			// A wrong count, digest or sequence shows only here, since a rebuild mends it.
			if log := mirror.Stderr(); log != "" {
				t.Errorf("the mirror complains:\n%s", log)
			}
		})
	}
}

func TestReleasedJavaScriptMirrorFollowsTodaysBridge(t *testing.T) {
	t.Parallel()
	node, dir := testenv.Client(t, "node"), testenv.NodePackage(t, filepath.Join(released.tree, "examples/tenant"))

	mirror := follow(t, func(s *site) *testenv.Process {
		cmd := exec.Command(node, filepath.Join(dir, "main.js"), "local", s.namespace)
		cmd.Env = []string{"NATS_URL=" + s.broker.URL(), "NATS_USER=" + asTenant, "NATS_PASSWORD=" + asTenant}
		return testenv.StartProcess(t, cmd)
	}, func(stdout string) (changes []string) {
		for line := range strings.Lines(stdout) {
			change := gjson.Get(line, "action").Str + " " + gjson.Get(line, "ref.name").Str
			if text := gjson.Get(line, "object.data.text"); text.Exists() {
				change += fmt.Sprint(" ", len(text.Str))
			}
			changes = append(changes, change)
		}
		return changes
	})
	if log := mirror.Stderr(); log != "caught up\n" {
		t.Errorf("the mirror complains:\n%s", log)
	}
}

func TestReleasedExampleReadsTodaysStream(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addSource("resource: pods")
	kube.Apply(t, s.namespace, fmt.Sprintf(pod, "old"))
	s.startFirstBridge(t, today, 2)

	cmd := exec.Command(released.build(t, "./examples/subscriber"))
	cmd.Env = []string{fmt.Sprintf("NATS_URL=nats://%s:%[1]s@%s", asExample, s.broker.Addr)}
	example := testenv.StartProcess(t, cmd)
	example.WaitLog(t, s.namespace+"/old")
	kube.Apply(t, s.namespace, fmt.Sprintf(pod, "new"))
	example.WaitLog(t, s.namespace+"/new")
	testenv.Must(t, differs(
		[]string{"io.kubewake.object.snapshot " + s.namespace + "/old", "io.kubewake.object.added " + s.namespace + "/new"},
		matches(`(?m)^(\S+\.object\..*)$`, example.Stdout())))
}

func TestTodaysGetReadsTheReleasedStream(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(t, "large", largeSize)
	s.put(t, "gone", 1)
	s.startFirstBridge(t, released, 1)
	get := func(flags ...string) (objects []string) {
		answer := s.run(t, today, asReader, append([]string{"get", "configmaps", "-o", "json"}, flags...)...)
		for _, object := range gjson.Get(answer, "objects").Array() {
			objects = append(objects, fmt.Sprint(object.Get("ref.name").Str, " ", len(object.Get("object.data.text").Str)))
		}
		return objects
	}
	before := gjson.Get(s.run(t, today, asReader, "status", "--check", "-o", "json"), "time").Str
	s.put(t, "large", largeSize+1)
	kube.DeleteConfigMap(t, s.namespace, "gone")
	s.stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	testenv.Must(t, differs([]string{fmt.Sprint("large ", largeSize+1)}, get()))
	testenv.Must(t, differs([]string{"gone 1", fmt.Sprint("large ", largeSize)}, get("--at", before)))
}
