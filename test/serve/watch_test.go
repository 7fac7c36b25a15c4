package serve

import "testing"

func (r *rig) watchFrom(version string) string {
	return r.expand("/api/v1/namespaces/NS/configmaps?watch=1&allowWatchBookmarks=1&resourceVersion=") + version
}

func TestWatchResumesAfterARestart(t *testing.T) {
	r := newRig(t)
	kube.PutConfigMap(t, r.ns, "old", nil, "app=web")
	r.start(configMaps, 1)
	s := r.serve()
	listed := s.get(r.expand("/api/v1/namespaces/NS/configmaps")).body.Get("metadata.resourceVersion").Str
	w := s.watch(r.watchFrom(listed))
	r.put("a", "1", "app=web")
	seen := w.expect("ADDED a")

	s.process.Kill()
	r.put("a", "2", "app=db")
	r.put("old", "2", "app=web")
	last := r.put("b", "1", "app=db")
	s = r.serve()
	all, selected, current := s.watch(r.watchFrom(listed)), s.watch(r.watchFrom(seen)+"&labelSelector=app=web"), s.watch(r.watchFrom(last))
	r.put("c", "1", "app=web")
	all.expect("ADDED a", "MODIFIED a", "MODIFIED old", "ADDED b", "ADDED c")
	selected.expect("DELETED a", "MODIFIED old", "ADDED c")
	current.expect("ADDED c")
	s.watch(r.watchFrom("1")).expect("ERROR 410", "END")
}
