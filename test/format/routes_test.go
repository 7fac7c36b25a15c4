package format

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/route/postgres"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/testenv"
)

// A fixture of routes is a directory with the NATS server's store, which keeps each message's time and each durable's
// position, and a dump of the database. It was recorded with the routes stopped and these changes still to come:
// "throttled" and "changed" modified, "gone" deleted, and "missed" added.

// routesRig is the servers around `kubewake deliver`.
type routesRig struct {
	*testing.T
	broker   *testenv.NATS
	db       *testenv.Postgres
	receiver *testenv.Receiver
}

func newRoutesRig(t *testing.T) routesRig {
	return routesRig{t, testenv.StartNATS(t), testenv.NeedPostgres(t), testenv.StartReceiver(t)}
}

func restoreRoutes(t *testing.T, dir string) routesRig {
	r := newRoutesRig(t)
	r.broker.Wipe(t)
	testenv.Must(t, os.CopyFS(r.broker.Dir, os.DirFS(filepath.Join(dir, "nats"))))
	r.broker.Start(t)
	dump, err := os.ReadFile(filepath.Join(dir, "database.sql"))
	testenv.Must(t, err)
	r.db.Exec(t, string(dump))
	return r
}

func (r routesRig) start(args ...string) *testenv.Bridge {
	return testenv.StartBridge(r, testenv.BridgeOptions{NATS: r.broker.URL(), Args: args, Config: `cluster: fixture
routes:
  - {name: hook, throttle: {for: 5000w, by: event.name + event.type}, webhook: {url: '` + r.receiver.URL + `'}}
  - {name: inventory, postgres: {url: '` + r.db.URL() + `'}}`})
}

// shows waits until a gjson path of `routes -o json` has a value.
func (r routesRig) shows(path, want string) {
	r.Helper()
	testenv.Eventually(r, path+" to be "+want, func() error {
		if p := r.start("routes", "-o", "json"); p.Wait(r) != 0 || gjson.Get(p.Stdout(), path).String() != want {
			return errors.New(p.Log())
		}
		return nil
	})
}

// received waits until the receiver has accepted exactly these events.
func (r routesRig) received(want ...string) {
	r.Helper()
	testenv.Eventually(r, "the deliveries", func() error {
		var got []string
		for _, d := range r.receiver.Accepted() {
			e := gjson.ParseBytes(d.Body)
			got = append(got, fmt.Sprint(strings.TrimPrefix(e.Get("type").Str, "io.kubewake.object."), " ", e.Get("data.ref.name").Str, "=", e.Get("data.object.data.v").Str))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

const tableRows = `SELECT name || '=' || (object #>> '{data,v}') FROM kubernetes_objects ORDER BY 1`

func TestTheseRouteFormatsHaveAFixture(t *testing.T) {
	dir := fmt.Sprintf("testdata/routes-%d-table-%d", store.Format, postgres.Format)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && *record {
		recordRoutes(t, dir)
	} else if err != nil {
		t.Fatalf("%v: run `go test ./test/format -record`", err)
	}
}

func recordRoutes(t *testing.T, dir string) {
	r, kube := newRoutesRig(t), testenv.StartKube(t)
	put := func(name, value string) { kube.PutConfigMap(t, "default", name, map[string]string{"v": value}) }
	r.receiver.SetAnswer(func(d testenv.Delivery, _ http.Header) int {
		if gjson.GetBytes(d.Body, "data.ref.name").Str == "rejected" {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	for _, name := range []string{"quiet", "throttled", "changed", "gone"} {
		put(name, "1")
	}
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Config: config + "nats: {stream: {maxAge: never}}", Kubeconfig: kube.Kubeconfig(t), NATS: r.broker.URL()})
	stream := testenv.ReadStream(t, r.broker.Connect(t), streamName)
	stream.Wait(t, 0, testenv.Named("throttled"))
	deliver := r.start("deliver")
	deliver.WaitReady(t)
	put("throttled", "2")
	r.received("modified throttled=2")
	put("rejected", "1")
	r.shows("routes.0.[backlog,setAside.#]", "[0,1]")
	r.db.WaitRows(t, tableRows, "changed=1", "gone=1", "quiet=1", "rejected=1", "throttled=2")
	deliver.Stop(t)
	r.db.Exec(t, `ALTER TABLE kubernetes_objects ADD note text DEFAULT ''; UPDATE kubernetes_objects SET note = 'added by a user'`)

	put("throttled", "3")
	put("changed", "2")
	kube.DeleteConfigMap(t, "default", "gone")
	put("missed", "1")
	stream.Wait(t, 0, testenv.Named("missed"))
	bridge.Stop(t)
	r.broker.Stop(t)
	testenv.Must(t, os.CopyFS(filepath.Join(dir, "nats"), os.DirFS(r.broker.Dir)))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "database.sql"), []byte(r.db.Dump(t)), 0o600))
}

func TestStoredRoutesGoOn(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("testdata/routes-*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			r := restoreRoutes(t, dir)
			const untouched = `SELECT concat(o.xmin, o) FROM kubernetes_objects o WHERE name IN ('quiet', 'rejected') ORDER BY name`
			before, err := r.db.Query(t, untouched)
			testenv.Must(t, err)
			r.shows("routes.0.setAside.#.event", `["added fixture/configmaps default/rejected"]`)

			r.start("deliver")
			r.db.WaitRows(t, tableRows, "changed=2", "missed=1", "quiet=1", "rejected=1", "throttled=3")
			r.db.WaitRows(t, untouched, before[0], before[1])
			r.db.WaitRows(t, `SELECT note FROM kubernetes_objects WHERE name = 'changed'`, "added by a user")

			// Nothing from before the position comes again, and the throttle still holds its key.
			r.received("added missed=1", "deleted gone=1", "modified changed=2")
			r.shows("routes.0.backlog", "0")
			if retry := r.start("routes", "retry", "hook"); retry.Wait(t) != 0 {
				t.Fatal(retry.Log())
			}
			r.received("added missed=1", "added rejected=1", "deleted gone=1", "modified changed=2")
		})
	}
}

func TestNewerTableIsRefused(t *testing.T) {
	t.Parallel()
	r := restoreRoutes(t, "testdata/routes-1-table-1")
	r.db.Exec(t, `COMMENT ON TABLE kubernetes_objects IS 'kept by kubewake for route inventory of stream `+streamName+` (format 99)'`)
	before := r.db.Dump(t)
	r.start("deliver").WaitLog(t, fmt.Sprintf("has format 99, and this program reads up to format %d; upgrade it", postgres.Format))
	if after := r.db.Dump(t); after != before {
		t.Errorf("the database has changed to:\n%s", after)
	}
}

func TestNewerRouteStateIsRefused(t *testing.T) {
	t.Parallel()
	r := restoreRoutes(t, "testdata/routes-1-table-1")
	js := testenv.JetStream(t, r.broker.Connect(t))
	marked, err := js.Publish(t.Context(), "KUBEWAKE_ROUTES."+streamName+".format", []byte("99"))
	testenv.Must(t, err)
	refusal := fmt.Sprintf("has format 99, and this program reads up to format %d; upgrade it", store.Format)
	deliver := r.start("deliver")
	deliver.WaitLog(t, refusal)
	for _, args := range [][]string{{"routes"}, {"routes", "retry", "hook"}, {"routes", "discard", "hook"}, {"routes", "forget", "hook"}} {
		if p := r.start(args...); p.Wait(t) != 1 || !strings.Contains(p.Log(), refusal) {
			t.Errorf("%v: %s", args, p.Log())
		}
	}
	deliver.Stop(t)
	own, err := js.Stream(t.Context(), marked.Stream)
	testenv.Must(t, err)
	if last := own.CachedInfo().State.LastSeq; last != marked.Sequence || len(r.receiver.Tries()) > 0 {
		t.Errorf("%d records were stored, and %d requests made", last-marked.Sequence, len(r.receiver.Tries()))
	}
}
