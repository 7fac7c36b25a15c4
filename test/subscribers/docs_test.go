package subscribers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: app}]}}`

func TestReadmeSubscriberRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	program := blocks(t, "README.md", "go")[0]
	testenv.Must(t, differs(read(t, "examples/subscriber/main.go"), program))
	dir := t.TempDir()
	for name, text := range map[string]string{
		"main.go": program,
		"go.sum":  read(t, "go.sum"),
		"go.mod": fmt.Sprintf("module example.com/hello\ngo 1.26.0\nrequire github.com/kubewake/kubewake v0.0.0\nreplace github.com/kubewake/kubewake => %q\n",
			testenv.Root(t)),
	} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	binary := build(t, dir, "-mod=mod")
	if needs, err := os.ReadFile(filepath.Join(dir, "go.mod")); err != nil || strings.Contains(string(needs), "k8s.io") {
		t.Errorf("a subscriber must not need Kubernetes' libraries: %v\n%s", err, needs)
	}

	ns := kube.Namespace(t)
	kube.Apply(t, ns, fmt.Sprintf(pod, "before"))
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "local", sources(ns, "pods"))
	subscriber := start(t, s.url, binary)
	subscriber.WaitLog(t, "io.kubewake.object.snapshot "+ns+"/before\n")
	kube.Apply(t, ns, fmt.Sprintf(pod, "after"))
	subscriber.WaitLog(t, "io.kubewake.object.added "+ns+"/after\n")
}

// Each Go block of the guide is quoted from code that is run. "// ..." stands for what it leaves out.
func TestGuideQuotesWorkingCode(t *testing.T) {
	t.Parallel()
	var code []string
	for _, file := range []string{"consumer/example_test.go", "consumer/store.go", "examples/alerts/main.go", "examples/workers/main.go"} {
		code = append(code, strings.Fields(read(t, file))...)
	}
	for _, block := range blocks(t, "docs/subscribing.md", "go") {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(block), " ")), ` // \.\.\. `, ` .{0,400}`)
		if !regexp.MustCompile(pattern).MatchString(strings.Join(code, " ")) {
			t.Errorf("no example has:\n%s", block)
		}
	}
}

func TestNATSOneLiners(t *testing.T) {
	t.Parallel()
	lines := regexp.MustCompile(`(?m)^nats .*`).FindAllString(read(t, "docs/subscribing.md"), -1)
	if len(lines) != 3 {
		t.Fatalf("want three commands, got %q", lines)
	}
	ns, other := kube.Namespace(t), kube.Namespace(t)
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "prod", sources(ns+", "+other, "configmaps"))
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], ".shop.", "."+ns+".")
	}
	versions := func(text string) []string { return regexp.MustCompile(`release-\w+`).FindAllString(text, -1) }

	kube.PutConfigMap(t, ns, "web", map[string]string{"v": "release-1"})
	s.stream.Wait(t, 0, testenv.Named("web"))
	follow := testenv.StartProcess(t, natsCommand(t, s.url, t.TempDir(), lines[0]))
	s.waitForReaders(t, 1)
	kube.PutConfigMap(t, other, "web", map[string]string{"v": "release-other"})
	s.stream.Wait(t, 0, testenv.Named("web"), func(m testenv.Message) bool { return m.Tokens.Namespace == other })
	kube.PutConfigMap(t, ns, "web", map[string]string{"v": "release-2"})
	s.stream.Wait(t, 0, testenv.Is(event.TypeModified))
	follow.Eventually(t, "the change", func() error { return differs([]string{"release-2"}, versions(follow.Stdout())) })

	for i, want := range [][]string{{"release-2"}, {"release-1", "release-2"}} {
		command := testenv.StartProcess(t, natsCommand(t, s.url, t.TempDir(), lines[i+1]))
		testenv.Must(t, differs(0, command.Wait(t)))
		testenv.Must(t, differs(want, versions(command.Stdout())))
	}

}
