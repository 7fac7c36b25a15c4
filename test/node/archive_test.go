//go:build node

package node

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestANamespaceIsRestoredFromTheArchiveAlone(t *testing.T) {
	t.Parallel()
	s, broker, s3 := &shop{T: t, ns: node.Namespace(t)}, testenv.StartNATSWith(t, testenv.NATSOptions{Host: testenv.HostIP}), testenv.StartS3(t, testenv.HostIP)
	const url = "s3://" + testenv.S3Bucket + "/kubewake"
	in := installChart(t, fmt.Sprintf(`
archive: {credentialsSecret: bucket}
config:
  cluster: test
  nats: {url: %q}
  archive: {url: %q, endpoint: "http://%s", region: us-east-1, every: 1s}
  sources: [{resource: namespaces, fieldSelector: metadata.name=%[4]s}, {resource: cm, namespaces: [%[4]s]}, {resource: deploy, namespaces: [%[4]s]}]
`, broker.URL(), url, s3.Addr, s.ns), "bucket", "--from-literal=AWS_ACCESS_KEY_ID="+testenv.S3Key, "--from-literal=AWS_SECRET_ACCESS_KEY="+testenv.S3Secret)
	s.deploy("web", 1)
	s.kubectl("create", "cm", "flags", "--from-literal=timeout=30")
	in.exec("verify", "--wait", "30s")
	before := time.Now()
	s.kubectl("delete", "namespace", s.ns, "--timeout="+testenv.Patience.String())
	testenv.Eventually(t, "the archive to have the deletion", func() error {
		out, err := in.command("get", "namespaces", "--deleted", "--archive", url).Output()
		if !strings.Contains(string(out), s.ns) {
			return cmp.Or(err, errors.New("it has not"))
		}
		return nil
	})
	t.Log("\n" + in.exec("archive") + in.exec("archive", "verify"))
	node.Helm(t, "uninstall", "kubewake", "-n", in.ns, "--wait")
	testenv.Must(t, testenv.JetStream(t, broker.Connect(t)).DeleteStream(t.Context(), "KUBEWAKE_test"))
	broker.Kill()

	restore, status := testenv.RunBridge(t, testenv.BridgeOptions{
		Args: []string{"restore", "-n", s.ns, "--at", before.Format(time.RFC3339Nano), "--archive", url, "--yes"}, Kubeconfig: node.Kubeconfig(t), Env: testenv.S3Env(s3.Addr),
	})
	if t.Log("\n" + restore.Log()); status != 0 || s.kubectl("get", "cm", "flags", "-o", "jsonpath={.data.timeout}") != "30" {
		t.Fatalf("the restore ended with %d", status)
	}
	s.kubectl("rollout", "status", "deploy/web", "--timeout="+testenv.Patience.String())
}

// TestRecordTraffic makes the sample from which the benchmark builds its month: a namespace's life, with a rollout, a crash and a Job.
func TestRecordTraffic(t *testing.T) {
	if os.Getenv("KUBEWAKE_RECORD") == "" {
		t.Skip("set KUBEWAKE_RECORD=1 to record test/bench/traffic.jsonl.gz anew")
	}
	s := openShop(t, "")
	s.deploy("web", 3)
	s.kubectl("rollout", "restart", "deploy/web")
	s.kubectl("rollout", "status", "deploy/web")
	s.kubectl("exec", "deploy/web", "--", "touch", "/tmp/oom")
	node.Apply(t, s.ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: report}, spec: {completions: 3, template: {spec: {restartPolicy: Never, dnsPolicy: Default,
  containers: [{name: run, image: "busybox:test", command: ["true"]}]}}}}`)
	s.tells("OOMKilled")
	s.kubectl("wait", "--for=condition=Complete", "job/report", "--timeout="+testenv.Patience.String())
	s.kubectl("delete", "namespace", s.ns)
	p := s.bridge.Command(t, "tail", "--since", "1h", "--no-follow", "--no-snapshots", "-o", "json")
	p.Wait(t)
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	for line := range strings.Lines(strings.ReplaceAll(p.Stdout(), s.ns, "team-xxxxx")) {
		if strings.Contains(line, `"type":"io.kubewake.object.`) {
			fmt.Fprint(out, line)
		}
	}
	testenv.Must(t, cmp.Or(out.Close(), os.WriteFile("../bench/traffic.jsonl.gz", packed.Bytes(), 0o644)))
}
