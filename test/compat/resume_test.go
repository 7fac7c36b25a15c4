package compat

import (
	"fmt"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// The versions take turns as the writer, after clean stops and after crashes. A source whose settings they
// fingerprint differently would resync, so the sources use every kind of setting.
func TestEachVersionResumesTheOthersStream(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second version) {
		s := newSite(t)
		s.addSource(`resource: configmaps, name: shaped, labelSelector: in=yes, fieldSelector: metadata.name!=none,
  filter: 'object.metadata.name != "none"', drop: [binaryData], previous: true, skipUnchanged: true, resync: {mode: full}`)
		s.addSource("resource: configmaps, name: kept, labelSelector: in=yes, keep: [data], managedFields: true, lastApplied: true")
		s.addSource("resource: pods, metadataOnly: true")
		s.addSource("resource: secrets, name: revealed, secretData: true")
		s.addSource("resource: secrets")
		kube.Apply(t, s.namespace, fmt.Sprintf(pod, "web")+"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}")
		s.put(t, "quiet", largeSize)
		s.put(t, "changing", 1, "in=yes")
		s.put(t, "doomed-0", 1)
		bridge := s.startFirstBridge(t, first, 6)
		start := s.stream.Last(t)

		want := map[string][]string{}
		for turn, next := range []version{second, first, second, first} {
			if turn < 2 {
				stop(t, bridge.Process)
			}
			bridge.Kill()
			doomed, heir := fmt.Sprint("doomed-", turn), fmt.Sprint("doomed-", turn+1)
			kube.DeleteConfigMap(t, s.namespace, doomed)
			s.put(t, "changing", largeSize+turn, "in=yes")
			bridge = s.start(t, next, asBridge, "run")
			bridge.WaitReady(t)
			s.put(t, heir, 1)

			want["configmaps"] = append(want["configmaps"], "deleted "+doomed, "modified changing", "added "+heir)
			want["shaped"] = append(want["shaped"], "modified changing")
			want["kept"] = append(want["kept"], "modified changing")
			// The one exception, on purpose: the release publishes annotations that can hold a Secret's values.
			// Today's bridge hides them, so a source that hides values replaces its messages.
			want["secrets"] = append(want["secrets"], "begin config full", "snapshot key", "end config full gap")
			s.stream.Until(t, next.name+" to publish the changes", func(all testenv.Messages) bool {
				news := all.After(start).Where(testenv.Sequenced)
				return len(news.Where(testenv.Named(heir))) > 0 && len(news.Where(testenv.Named("changing"))) >= 3*(turn+1) &&
					len(news.Where(testenv.From("secrets"))) >= len(want["secrets"])
			})
		}
		for _, v := range []version{released, today} {
			s.run(t, v, asReader, "verify")
		}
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
		testenv.Must(t, differs(want, got))
	})
}
