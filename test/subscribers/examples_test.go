package subscribers_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestAlertsDoNotRepeat(t *testing.T) {
	t.Parallel()
	binary, ns := example(t, "alerts"), kube.Namespace(t)
	report := func(name, kind string, count int) {
		kube.Apply(t, ns, fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %s}, type: %s, reason: %[1]s, message: text, count: %[3]d,
  involvedObject: {kind: Pod, namespace: %s, name: web}}`, name, kind, count, ns))
	}
	status := func(state string) {
		patch := `{"status":{"containerStatuses":[{"name":"app","state":` + state + `}]}}`
		_, err := kube.Client.CoreV1().Pods(ns).Patch(t.Context(), "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		testenv.Must(t, err)
	}
	const crashing, running = `{"waiting":{"reason":"CrashLoopBackOff"}}`, `{"running":{}}`
	report("old", "Warning", 1)
	kube.Apply(t, ns, fmt.Sprintf(pod, "web"))
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "local", sources(ns, "events", "pods"))
	alerts := start(t, s.url, binary)
	s.waitForReaders(t, 1)

	report("fine", "Normal", 1)
	report("failed", "Warning", 1)
	alerts.WaitLog(t, "failed")
	status(crashing)
	alerts.WaitLog(t, "crash loop")
	report("failed", "Warning", 2)
	testenv.Must(t, kube.Client.CoreV1().Events(ns).Delete(t.Context(), "failed", metav1.DeleteOptions{}))
	status(running)
	status(crashing)
	testenv.Must(t, differs(0, s.bridge.Command(t, "resync", "--full").Wait(t)))
	report("last", "Warning", 1)
	alerts.WaitLog(t, "last")

	want := `warning in NS: "failed": "text"` + "\n" + `crash loop in NS/web: "app"` + "\n" + `warning in NS: "last": "text"` + "\n"
	testenv.Must(t, differs(want, strings.ReplaceAll(alerts.Stdout(), ns, "NS")))
}

func TestWorkersKeepEachObjectsOrder(t *testing.T) {
	t.Parallel()
	binary, ns := example(t, "workers"), kube.Namespace(t)
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "local", sources(ns, "configmaps"))
	workers := start(t, s.url, binary)
	s.waitForReaders(t, 1)

	want := map[string][]string{}
	for i := range 60 {
		written := kube.PutConfigMap(t, ns, fmt.Sprint("c", i%12), map[string]string{"i": fmt.Sprint(i)})
		want[ns+"/"+written.Name] = append(want[ns+"/"+written.Name], written.ResourceVersion)
	}
	ids := map[string]bool{}
	workers.Eventually(t, "every change, once and in order", func() error {
		got := map[string][]string{}
		for line := range strings.Lines(workers.Stdout()) {
			if fields := strings.Fields(line); len(fields) == 3 {
				ids[fields[0]], got[fields[1]] = true, append(got[fields[1]], fields[2])
			}
		}
		return differs(want, got)
	})
	if len(ids) != 60 {
		t.Errorf("60 changes have %d ids", len(ids))
	}
}
