package deploy

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTheDocsStreamOfYourOwnIsUsedUnchanged(t *testing.T) {
	t.Parallel()
	broker, release, watched := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t)
	documented := regexp.MustCompile("nats (stream add [^`]+)").FindStringSubmatch(read(t, "docs/operations.md"))
	if documented == nil {
		t.Fatal("docs/operations.md does not show how to add the stream")
	}
	args := strings.Fields(strings.NewReplacer(`\`, "", "'", "", "--replicas 3", "--replicas 1").Replace(documented[1]))
	add := exec.CommandContext(t.Context(), testenv.Tool(t, "nats"), append(args, "--server", broker.URL())...)
	add.Env = []string{"HOME=" + t.TempDir()}
	output(t, add)
	conn := broker.Connect(t)
	settings := func() jetstream.StreamConfig {
		stream, err := testenv.JetStream(t, conn).Stream(t.Context(), "KUBEWAKE_prod")
		testenv.Must(t, err)
		return stream.CachedInfo().Config
	}
	before := settings()

	install(t, kube.Kubeconfig(t), release, watching(broker, watched), "config: {nats: {stream: {manage: false}}}")
	startPod(t, release)
	publishes(t, testenv.ReadStream(t, conn, "KUBEWAKE_prod"), watched, "a")
	if diff := cmp.Diff(before, settings()); diff != "" {
		t.Errorf("the bridge changed the stream:\n%s", diff)
	}
}
