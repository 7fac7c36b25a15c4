package integration

import (
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestEmbeddedStreamFitsItsVolumeUnlessTold(t *testing.T) {
	t.Parallel()
	sources, dir := "sources: [{resource: configmaps, namespaces: ["+calm.Namespace(t)+"]}]\n", t.TempDir()
	limitWith := func(nats string) int64 {
		b := testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: calm.Kubeconfig(t), Dir: dir, Config: sources + "nats: {" + nats + "}"})
		defer b.Stop(t)
		b.WaitLog(t, "claimed the stream")
		events, err := testenv.JetStream(t, testenv.Connect(t, b.NATS)).Stream(t.Context(), "KUBEWAKE_local")
		testenv.Must(t, err)
		return events.CachedInfo().Config.MaxBytes
	}
	fitted := limitWith("")
	if fitted <= 0 {
		t.Fatalf("by default the limit is %d", fitted)
	}
	for _, c := range []struct {
		nats string
		want int64
	}{
		{"", fitted},
		{"stream: {maxBytes: 0}", -1},
		{"embedded: {size: 100Mi}", 46 << 20},
		{"embedded: {size: 100Mi}, stream: {maxBytes: 70Mi}", 70 << 20},
	} {
		if got := limitWith(c.nats); got != c.want {
			t.Errorf("with {%s} the limit is %d, want %d", c.nats, got, c.want)
		}
	}
}
