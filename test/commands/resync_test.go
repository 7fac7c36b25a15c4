package commands

import (
	"slices"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestResync(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS]}, {resource: deploy, namespaces: [NS]}]", 2)
	after := r.put("a", "1").Seq

	has(t, r.run(0, "resync", "cm").Stdout(), "resynced configmaps in "+r.ns+" requested, diff, no gap, 1 object")
	field(t, r.run(0, "resync", "cm", "--full", "-o", "json"), "feeds.#.[source,reason,mode,gap,count]", `[["configmaps","requested","full",false,1]]`)
	// Nothing waits here: the markers must be in the stream when the command returns.
	got := r.stream.Messages(t).After(after).Where(testenv.Sequenced).Strings()
	if want := []string{"begin requested diff", "end requested diff", "begin requested full", "snapshot a", "end requested full"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	has(t, r.run(0, "resync").Stdout(), "resynced configmaps", "resynced deployments.apps")

	r.bridge.Stop(t)
	has(t, r.run(1, "resync").Stderr(), `no bridge listens on KUBEWAKE.k8s.test.resync for cluster "test"`)
}
