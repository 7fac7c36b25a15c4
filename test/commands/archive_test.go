package commands

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// archived waits until the archive has all that the stream has, and returns what `kubewake archive -o json` prints.
func (r *rig) archived(args ...string) (status *testenv.Process) {
	r.Helper()
	all := r.stream.Messages(r).Where(testenv.Sequenced)
	testenv.Eventually(r, "the archive", func() error {
		status = r.bridge.Command(r, append([]string{"archive", "-o", "json"}, args...)...)
		if status.Wait(r) != 0 || gjson.Get(status.Stdout(), "to").Time().Before(all[len(all)-1].Time) {
			return errors.New(status.Log())
		}
		return nil
	})
	return status
}

func TestTheArchiveOutlivesTheStream(t *testing.T) {
	r, s3 := newRig(t), testenv.StartS3(t, "127.0.0.1")
	const url = "s3://" + testenv.S3Bucket + "/kubewake"
	sources := "sources: [{resource: configmaps, namespaces: [NS], changes: true}, {resource: secrets, namespaces: [NS], secretData: true, changes: true, previous: true}]"
	r.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Config: r.config("archive: {url: " + url + ", every: 1s}\n" + sources), Kubeconfig: r.kubeconfig, NATS: r.url, Env: testenv.S3Env(s3.Addr)})
	r.stream.Until(t, "the feeds watch", func(ms testenv.Messages) bool { return len(ms.Where(testenv.InState(event.StateWatching))) >= 2 })
	has(t, r.run(0, "validate", "--live").Stdout(), "ok archive: "+url)
	began := now()
	r.put("flags", "first")
	r.put("large", strings.Repeat("\"", 900_000))
	for _, password := range []string{"hunter2", "hunter3"} {
		version := kube.Apply(t, r.ns, "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "+password+"}}")[0].GetResourceVersion()
		r.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
	}
	then := now()
	r.put("flags", "second")
	r.remove("large")
	end := now()
	r.put("later", "1")
	r.archived()
	questions := [][]string{
		{"get", "cm", "--at", then, "-o", "json"}, {"history", "cm", "--since", began, "--until", end}, {"export", "cm", "--at", then}, {"blame", "cm", r.ns + "/flags", "--at", end},
	}
	var want []string
	for _, args := range questions {
		want = append(want, r.run(0, args...).Stdout())
	}
	same := func(where string, more ...string) {
		t.Helper()
		for i, args := range questions {
			if got := r.run(0, append(args, more...)...).Stdout(); got != want[i] {
				t.Errorf("%s, %s gives\n%.2000s\nwant\n%.2000s", where, args[0], got, want[i])
			}
		}
		has(t, r.run(0, slices.Concat([]string{"serve", "--at", then}, more, []string{"--", testenv.Client(t, "kubectl"), "get", "cm", "flags", "-n", r.ns, "-o", "yaml"})...).Stdout(), "v: first")
	}
	has(t, r.run(0, "export", "secrets", "--at", then).Stdout(), "aHVudGVyMw==")

	testenv.Must(t, testenv.JetStream(t, r.broker.Connect(t)).DeleteStream(t.Context(), streamName))
	r.stream = testenv.ReadStream(t, r.broker.Connect(t), streamName)
	r.stream.Wait(t, 0, testenv.Named("later"))
	r.put("flags", "third")
	same("beside a recreated stream")
	has(t, r.run(0, "history", "cm", r.ns+"/flags").Stdout(), `"first" → "second"`, "the archive has a hole", `"second" → "third"`)
	field(t, r.archived(), "holes.#", "1")

	r.put("flags", "last")
	r.bridge.Stop(t)
	r.broker.Kill()
	same("alone", "--archive", url)
	has(t, r.run(0, "get", "cm", "flags", "--archive", url, "-o", "yaml").Log(), "v: last", "the archive ends at")
	has(t, r.run(1, "get", "cm", "--archive", url, "--at", now()).Stderr(), "incomplete")
	has(t, r.run(1, "export", "secrets", "--at", then, "--archive", url).Stderr(), "redaction")
	lacks(t, r.run(0, "history", "secrets", "--since", began, "--all", "-o", "json", "--archive", url).Stdout(), "aHVudGVy")
	has(t, r.run(0, "archive", "verify").Stdout(), "The archive is sound")
	t.Log("\n" + r.run(0, "archive").Stdout())
	wrong := testenv.BridgeOptions{Config: r.config(""), Env: append(testenv.S3Env(s3.Addr), "AWS_SECRET_ACCESS_KEY=wrong-secret")}
	refusal := r.runWith(wrong, 1, "archive", "--archive", url).Stderr()
	has(t, refusal, "check the AWS credentials")
	lacks(t, refusal+r.bridge.Log(), "wrong-secret", testenv.S3Secret)
}

// The queries run while the files that a merge has superseded are still there.
func TestTheManualsSQL(t *testing.T) {
	a, dir := newAttributed(t, "{resource: deployments.apps, namespaces: [NS], changes: true}", 1), t.TempDir()
	kube.Apply(t, a.ns, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: "web:0"}]}}}}`)
	deliver := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"deliver"}, NATS: a.rig.url, Config: "cluster: test\narchive: {url: file://" + dir + ", every: 1s}"})
	for i := range 14 {
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d,"template":{"spec":{"containers":[{"name":"web","image":"web:%d"}]}}}}`, i+2, i+1)
		stored, err := a.alice.AppsV1().Deployments(a.ns).Patch(t.Context(), "web", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		testenv.Must(t, err)
		a.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == stored.ResourceVersion })
		a.archived("--archive", "file://"+dir)
	}
	deliver.Stop(t)
	if files, _ := filepath.Glob(dir + "/*/day=*/*.parquet"); int64(len(files)) <= gjson.Get(a.archived("--archive", "file://"+dir).Stdout(), "files").Int() {
		t.Fatal("no superseded file is there")
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "archive.md"))
	testenv.Must(t, err)
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	here := strings.NewReplacer("s3://bucket/kubewake/cluster=prod", dir+"/cluster=test", "'shop'", "'"+a.ns+"'")
	for i, want := range []struct{ path, value string }{
		{`#(name=="web").changes`, "15"}, {`[#,0.user,13.images]`, `[14,"alice",["web:14"]]`}, {`[#,0.replicas,14.replicas]`, `[15,"1","15"]`},
	} {
		duckdb := exec.Command(testenv.Tool(t, "duckdb"), "-json", "-init", os.DevNull, "-c", here.Replace(blocks[0][1]+blocks[i+1][1]))
		if out := testenv.Output(t, duckdb); gjson.Get(out, want.path+"|@ugly").Raw != want.value {
			t.Errorf("%s gave %s, want %s", blocks[i+1][1], out, want)
		}
	}
}
