package robustness

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/check"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// subscriber keeps a copy through a whole run, and must end equal to the cluster.
type subscriber struct {
	name string
	// namespace, unless empty, is the only one that it reads.
	namespace string
	read      func(*testing.T) check.Copy
}

func startMirror(t *testing.T, r *rig.Rig, name, namespace string) subscriber {
	t.Helper()
	selection := consumer.Selection{Cluster: rig.Cluster, Log: slog.New(slog.NewTextHandler(t.Output(), nil)).With("subscriber", name)}
	if namespace != "" {
		selection.Namespaces = []string{namespace}
	}
	mirror := consumer.NewMirror[struct{}](testenv.JetStream(t, r.NATS.Connect(t)), selection, nil)
	r.Background(func(ctx context.Context) {
		if err := mirror.Run(ctx); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	})
	return subscriber{name, namespace, func(*testing.T) check.Copy {
		have := check.Copy{}
		for _, item := range mirror.List() {
			place := check.Place{Source: item.Key.Source, Namespace: item.Key.Namespace, Name: item.Key.Name}
			have[place] = check.Item{UID: item.Ref.UID, ResourceVersion: item.Ref.ResourceVersion, JSON: item.JSON}
		}
		return have
	}}
}

// buildInventory builds the SQLite example, which is a module of its own.
func buildInventory(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "inventory")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", filepath.Join(testenv.Root(t), "examples", "inventory"), "-buildvcs=false", "-o", path)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the inventory: %v\n%s", err, out)
	}
	return path
}

// startInventory runs the SQLite example, and kills it at random moments until calm is called.
func startInventory(t *testing.T, r *rig.Rig, binary string) (s subscriber, calm func()) {
	t.Helper()
	db := filepath.Join(t.TempDir(), "inventory.db")
	calm = r.Supervise(rig.Program{Name: "inventory", Life: 30 * time.Second, Command: func() *exec.Cmd {
		return exec.CommandContext(t.Context(), binary, "-server", r.NATS.URL(), "-cluster", rig.Cluster, "-db", db)
	}})
	return subscriber{name: "Inventory", read: func(t *testing.T) check.Copy {
		t.Helper()
		rows, err := exec.CommandContext(t.Context(), binary, "-db", db, "-list").Output()
		testenv.Must(t, err)
		have := check.Copy{}
		for row := range strings.Lines(string(rows)) {
			f := strings.Fields(row)
			have[check.Place{Source: f[1], Namespace: f[2], Name: f[3]}] = check.Item{UID: f[4], ResourceVersion: f[5]}
		}
		return have
	}}, calm
}

// mustEqual waits for a subscriber to hold the cluster's last state. The wait is too short
// for a retention resync to be counted on to mend a copy.
func (s subscriber) mustEqual(t *testing.T, final check.Cluster) {
	t.Helper()
	want := check.Cluster{}
	for place, object := range final {
		if s.namespace == "" || s.namespace == place.Namespace {
			want[place] = object
		}
	}
	t.Run(s.name, func(t *testing.T) {
		testenv.Within(t, min(*maxAge/3, 40*time.Second), "the copy to equal the cluster", func() error { return want.Compare(s.read(t)) })
	})
}
