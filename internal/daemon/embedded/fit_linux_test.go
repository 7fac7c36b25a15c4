package embedded

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestAStoreThatFilledItsVolumeTakesMessagesAgain(t *testing.T) {
	testenv.NeedRoot(t)
	const size = 128 * mebibyte
	cfg := at("127.0.0.1:0", t.TempDir())
	testenv.Must(t, unix.Mount("tmpfs", cfg.Embedded.Dir, "tmpfs", 0, "size=128m"))
	t.Cleanup(func() { testenv.Must(t, unix.Unmount(cfg.Embedded.Dir, unix.MNT_DETACH)) })
	body := make([]byte, mebibyte/4)
	// run does as the bridge does, and publishes more than the volume holds.
	run := func() (found *jetstream.StreamInfo, refusal error) {
		s := start(t, cfg)
		defer s.Stop()
		js := testenv.JetStream(t, testenv.Connect(t, s.URL()))
		defer js.Conn().Close()
		events, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "s", MaxBytes: s.MaxBytes()})
		testenv.Must(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "routes", MaxBytes: 4 * mebibyte})
		testenv.Must(t, err)
		for sent := 0; sent <= size && refusal == nil; sent += len(body) {
			_, refusal = js.Publish(t.Context(), "s", body)
		}
		return events.CachedInfo(), refusal
	}
	if _, refusal := run(); refusal == nil {
		t.Fatal("with no limit, publishing did not stop")
	}

	cfg.Stream = config.Stream{Name: "s", MaxBytes: config.FitVolume, Manage: true}
	upgraded, refusal := run()
	if refusal != nil || upgraded.State.FirstSeq != 1 || upgraded.State.Bytes < size/2 {
		t.Fatalf("the upgrade left %+v, and publishing gave %v", upgraded.State, refusal)
	}
	if again, refusal := run(); refusal != nil || again.Config.MaxBytes != upgraded.Config.MaxBytes {
		t.Errorf("a restart took the limit from %d to %d, and publishing gave %v", upgraded.Config.MaxBytes, again.Config.MaxBytes, refusal)
	}
}

func TestALimitBeyondTheVolumeIsLowered(t *testing.T) {
	testenv.NeedRoot(t)
	cfg := at("127.0.0.1:0", t.TempDir())
	cfg.Stream = config.Stream{Name: "s", MaxBytes: config.FitVolume, Manage: true}
	testenv.Must(t, unix.Mount("tmpfs", cfg.Embedded.Dir, "tmpfs", 0, "size=4g"))
	t.Cleanup(func() { testenv.Must(t, unix.Unmount(cfg.Embedded.Dir, unix.MNT_DETACH)) })
	// The last two volumes are as if other files had filled the first.
	for _, c := range []struct {
		size string
		want int64
	}{{"4g", 1844}, {"1g", 461}, {"100m", 45}} {
		testenv.Must(t, unix.Mount("", cfg.Embedded.Dir, "", unix.MS_REMOUNT, "size="+c.size))
		s := start(t, cfg)
		js := testenv.JetStream(t, testenv.Connect(t, s.URL()))
		_, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "s", MaxBytes: s.MaxBytes()})
		testenv.Must(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "routes", MaxBytes: routesRoom})
		testenv.Must(t, err)
		if got := s.MaxBytes() / mebibyte; got != c.want {
			t.Errorf("on %s the limit is %d MiB, want %d", c.size, got, c.want)
		}
		js.Conn().Close()
		s.Stop()
	}
}
