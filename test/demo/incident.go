package main

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1.4"}]}
`

// playIncident breaks the shop, and finds and undoes the changes with the commands of docs/incidents.md.
func playIncident(t testenv.TB, kube *testenv.Kube, bridge *testenv.Bridge, stream *testenv.Stream) {
	awaitVersion := func(object metav1.Object, err error) {
		testenv.Must(t, err)
		stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == object.GetResourceVersion() })
	}
	run := func(status int, args ...string) *testenv.Process {
		fmt.Printf("  $ kubewake %s\n", strings.Join(args, " "))
		p := bridge.Command(t, args...)
		if got := p.Wait(t); got != status {
			t.Fatalf("kubewake %s exited with status %d:\n%s", args[0], got, p.Log())
		}
		return p
	}
	show := func(p *testenv.Process) {
		for line := range strings.Lines(p.Stdout() + p.Stderr()) {
			fmt.Print("  ", line)
		}
	}
	step("A Deployment joins the shop, and the bridge's config gains a source for it")
	bridge.WriteConfig(t, config+"  - {resource: deployments.apps, namespaces: [shop], changes: true}\n")
	stream.Wait(t, 0, testenv.From("deployments_apps"), testenv.InState(event.StateWatching))
	awaitVersion(kube.Apply(t, namespace, web)[0], nil)
	// The time is typed to the microsecond, since the whole incident takes a moment.
	before := time.Now().Format("15:04:05.000000")

	step("The shop breaks: one tool sets an image, another edits a ConfigMap, and a ConfigMap is deleted")
	ctx, deployments := t.Context(), kube.Client.AppsV1().Deployments(namespace)
	by := func(tool string) metav1.PatchOptions { return metav1.PatchOptions{FieldManager: tool} }
	image := `{"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:1.5"}]}}}}`
	awaitVersion(deployments.Patch(ctx, "web", types.StrategicMergePatchType, []byte(image), by("deploy-bot")))
	awaitVersion(deployments.Patch(ctx, "web", types.MergePatchType, []byte(`{"status": {"unavailableReplicas": 3}}`), by("controller"), "status"))
	awaitVersion(kube.Client.CoreV1().ConfigMaps(namespace).Patch(ctx, "banner", types.MergePatchType, []byte(`{"data": {"colour": "white"}}`), by("theme-editor")))
	kube.DeleteConfigMap(t, namespace, "search")
	stream.Wait(t, 0, testenv.Is(event.TypeDeleted), testenv.Named("search"))

	step("What changed, and by what tool")
	show(run(0, "history", "-n", namespace, "--since", before))
	step("The net difference")
	show(run(1, "diff", "-n", namespace, "--from", before))

	step("The old state is put back")
	show(run(0, "restore", "-n", namespace, "--at", before, "--yes"))
	awaitVersion(deployments.Get(ctx, "web", metav1.GetOptions{}))
	awaitVersion(kube.Client.CoreV1().ConfigMaps(namespace).Get(ctx, "search", metav1.GetOptions{}))
	show(run(0, "diff", "-n", namespace, "--from", before))
}
