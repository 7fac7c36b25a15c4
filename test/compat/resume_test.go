package compat

import (
	"fmt"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// A source whose settings the versions fingerprint differently would resync, so the sources use every kind of setting.
func TestTodaysBridgeResumesTheReleasedStream(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *testenv.Process){
		"after a stop":  stop,
		"after a crash": func(_ *testing.T, p *testenv.Process) { p.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testResume(t, end)
		})
	}
}

func testResume(t *testing.T, end func(*testing.T, *testenv.Process)) {
	s := newSite(t)
	s.addSource(`resource: configmaps, name: shaped, labelSelector: in=yes, fieldSelector: metadata.name!=none,
  filter: 'object.metadata.name != "none"', drop: [binaryData], previous: true, skipUnchanged: true, resync: {mode: full}`)
	s.addSource("resource: configmaps, name: kept, labelSelector: in=yes, keep: [data], changes: true, managedFields: true, lastApplied: true")
	s.addSource("resource: pods, metadataOnly: true")
	s.addSource("resource: secrets, name: revealed, secretData: true")
	s.addSource("resource: secrets")
	kube.Apply(t, s.namespace, fmt.Sprintf(pod, "web")+"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}")
	s.put(t, "quiet", largeSize)
	s.put(t, "changing", 1, "in=yes")
	s.put(t, "doomed", 1)
	bridge := s.startFirstBridge(t, released, 6)
	start := s.stream.Last(t)

	end(t, bridge.Process)
	kube.DeleteConfigMap(t, s.namespace, "doomed")
	s.put(t, "changing", largeSize, "in=yes")
	bridge = s.start(t, today, asBridge, "run")
	bridge.WaitReady(t)
	s.put(t, "new", 1)
	s.stream.Until(t, "today's bridge to publish the changes", func(all testenv.Messages) bool {
		news := all.After(start).Where(testenv.Sequenced)
		return len(news.Where(testenv.Named("new"))) > 0 && len(news.Where(testenv.Named("changing"))) >= 3
	})
	s.run(t, today, asReader, "verify")
	stop(t, bridge.Process)

	got, last := map[string][]string{}, map[string]event.Sequence{}
	for _, m := range s.stream.Messages(t).Where(testenv.Sequenced) {
		if m.Seq > start {
			got[m.Tokens.Source] = append(got[m.Tokens.Source], m.String())
		}
		// Each writer has a higher epoch, and the counter runs on.
		_, before, _ := last[m.Source].Split()
		if _, counter, _ := m.Sequence.Split(); counter != before+1 || m.Sequence <= last[m.Source] {
			t.Errorf("%s: %s has the sequence %s, after %s", m.Source, m, m.Sequence, last[m.Source])
		}
		last[m.Source] = m.Sequence
	}
	testenv.Must(t, differs(map[string][]string{
		"configmaps": {"deleted doomed", "modified changing", "added new"},
		"shaped":     {"modified changing"},
		"kept":       {"modified changing"},
	}, got))
}

// The owner's own NATS client reads the embedded server with no login, before and after.
func TestEmbeddedServerKeepsTheReleasedStore(t *testing.T) {
	t.Parallel()
	namespace := kube.Namespace(t)
	options := testenv.BridgeOptions{
		Config: "sources: [{resource: configmaps, namespaces: [" + namespace + "]}]", Kubeconfig: kube.Kubeconfig(t), Dir: t.TempDir(),
	}
	kube.PutConfigMap(t, namespace, "first", nil)
	var got []string
	for _, v := range []version{released, today} {
		options.Binary = v.bridge
		bridge := testenv.StartBridge(t, options)
		bridge.WaitReady(t)
		conn := testenv.Connect(t, bridge.NATS)
		stream := testenv.ReadStream(t, conn, "KUBEWAKE_local")
		stream.Wait(t, 0, testenv.Is(event.TypeResyncEnd))
		kube.PutConfigMap(t, namespace, v.name, nil)
		stream.Wait(t, 0, testenv.Named(v.name))
		got = stream.Messages(t).Where(testenv.Sequenced).Strings()
		conn.Close()
		stop(t, bridge.Process)
	}
	testenv.Must(t, differs([]string{"begin initial full", "snapshot first", "end initial full gap", "added released", "added today"}, got))
}
