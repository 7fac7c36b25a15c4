package subscribers_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestInventoryStaysEqualToTheCluster(t *testing.T) {
	t.Parallel()
	binary, ns, db := example(t, "inventory"), kube.Namespace(t), filepath.Join(t.TempDir(), "inventory #1.db")
	put := func(name string, version int) {
		kube.PutConfigMap(t, ns, name, map[string]string{"v": fmt.Sprint(version)})
	}
	for _, name := range []string{"quiet", "gone-in-gap", "gone-offline", "reborn"} {
		put(name, 0)
	}
	kube.PutConfigMap(t, ns, "large", large("a"))
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "prod", sources(ns, "configmaps"))
	run := func() *testenv.Process {
		return start(t, "", binary, "-server", s.url, "-cluster", "prod", "-db", db, "configmaps")
	}
	inventory := run()
	equal := func(after string) {
		t.Helper()
		want := s.configMaps(t, ns, state{})
		inventory.Eventually(t, "the table to be right after "+after, func() error {
			text, err := exec.Command(binary, "-db", db, "-list").Output()
			if err != nil {
				return err
			}
			got := state{}
			for line := range strings.Lines(string(text)) {
				row := strings.Fields(line)
				got[row[0]+"/"+row[3]] = row[4] + "/" + row[5]
			}
			return differs(want, got)
		})
	}
	equal("its start")

	for i := range 60 {
		if put(fmt.Sprint("busy-", i%7), i); i%15 == 14 {
			inventory.Kill()
			kube.DeleteConfigMap(t, ns, fmt.Sprint("busy-", i%7))
			inventory = run()
		}
	}
	equal("crashes")

	s.bridge.Stop(t)
	kube.DeleteConfigMap(t, ns, "gone-in-gap")
	put("new-in-gap", 0)
	kube.Etcd.Compact(t)
	s.bridge = s.bridge.Again(t)
	s.stream.Wait(t, 0, testenv.Is(event.TypeResyncEnd), func(m testenv.Message) bool { return m.Marker.Reason == event.ReasonExpired })
	equal("a 410")

	inventory.Kill()
	kube.DeleteConfigMap(t, ns, "gone-offline")
	kube.DeleteConfigMap(t, ns, "reborn")
	put("reborn", 1)
	missed := s.stream.Wait(t, 0, testenv.Is(event.TypeDeleted), testenv.Named("reborn"))
	s.bridge.Stop(t)
	s.bridge.WriteConfig(t, "cluster: prod\nnats: {stream: {maxAge: 10s}}\n"+sources(ns, "configmaps"))
	s.bridge = s.bridge.Again(t)
	s.bridge.Eventually(t, "the deletes to age out", func() error {
		stream, err := s.js.Stream(t.Context(), "KUBEWAKE_prod")
		if err != nil {
			return err
		}
		return differs(true, stream.CachedInfo().State.FirstSeq > missed.Seq)
	})
	inventory = run()
	equal("being away for longer than the retention")
	testenv.Must(t, differs(0, inventory.Stop(t)))
}
