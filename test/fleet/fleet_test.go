package fleet

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func (r *rig) tableHas(db *testenv.Postgres, want ...string) {
	r.Helper()
	testenv.Eventually(r, "the table", func() error {
		conn, err := pgx.Connect(r.Context(), db.URL())
		if err != nil {
			return err
		}
		defer conn.Close(context.Background())
		rows, _ := conn.Query(r.Context(), `SELECT cluster || '/' || name FROM kubernetes_objects ORDER BY cluster, name`)
		got, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return err
		}
		return differs(want, got)
	})
}

// answer runs a command with something typed at its question.
func (r *rig) answer(status int, line, typed string) *testenv.Process {
	r.Helper()
	cmd := exec.Command(testenv.Binary(r), append(strings.Fields(line), "--nats-url", r.server.URL())...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.TempDir(), []string{}, strings.NewReader(typed)
	return exits(r.T, testenv.StartProcess(r, cmd), status)
}

func TestFromThreeBridgesToATableAndOneRetires(t *testing.T) {
	if testenv.FindPostgres() == "" && os.Getenv("CI") != "true" {
		t.Skip("Postgres is not installed")
	}
	r := newRig(t)
	db := testenv.StartPostgres(t)
	kube.PutConfigMap(t, r.ns, "shared", nil, "site=every")
	east, west, north := r.site("east", r.server, ""), r.site("west", r.leaf("west"), ""), r.site("north", r.leaf("north"), "stream: {maxAge: 48h}")
	for _, s := range []*site{east, west, north} {
		s.put("of-"+s.cluster, "1")
	}
	has(t, r.run(1, "get cm --all-clusters").Stderr(), "no hub stream FLEET", "fleet add")
	has(t, r.run(0, "fleet add east").Stdout(), "made the stream", "added east")
	r.run(0, "fleet add west --domain west")
	has(t, r.run(0, "fleet add north --domain north").Stdout(), "raised its max_age")
	testenv.Must(t, differs(48*time.Hour, r.hubConfig().MaxAge))

	has(t, r.run(0, "get cm --all-clusters").Stdout(), "CLUSTER NAMESPACE NAME", "\nwest "+r.ns+" of-west", "\nnorth "+r.ns+" shared")
	field(t, r.run(0, "get cm shared --all-clusters -o json"), "objects.#.cluster", `["east","north","west"]`)
	has(t, r.run(0, "get cm of-east --all-clusters -o name").Stdout(), "east configmap/of-east\n")
	has(t, r.run(0, "get cm of-east --all-clusters -o yaml").Stdout(), "# cluster: east\n")
	has(t, r.run(1, "get pods --all-clusters").Stderr(), `no source "pods"; it has configmaps`)
	has(t, r.run(0, "status --all-clusters --check").Stdout(), "west running", "CLUSTER SOURCE", "north configmaps "+r.ns+" watching 2")
	field(t, r.run(0, "status --all-clusters -o json"), "clusters.#.cluster", `["east","north","west"]`)
	field(t, r.run(0, "fleet status --check -o json"), "clusters.#.[cluster,writer.state,objects,healthy]",
		`[["east","running",2,true],["north","running",2,true],["west","running",2,true]]`)
	has(t, r.run(1, "get cm --cluster west").Stderr(), "add --hub FLEET")
	field(t, r.run(0, "get cm --cluster west --hub FLEET -o json"), "objects.#.ref.name", `["of-west","shared"]`)

	all := []string{"east/of-east", "east/shared", "north/of-north", "north/shared", "west/of-west", "west/shared"}
	routes, m := r.deliver("[{name: table, postgres: {urlFile: "+testenv.WriteFile(t, "url", db.URL())+"}}]"), r.mirror(nil)
	r.tableHas(db, all...)
	r.holds(m, all...)

	for _, typed := range []string{"", "n\n"} {
		has(t, r.answer(1, "fleet remove west", typed).Stderr(), "Remove west", "nothing was removed")
	}
	testenv.Must(t, differs(3, len(r.hubConfig().Sources)))
	before := west.stream.Messages(t)
	r.answer(0, "fleet remove west", "y\r\n")
	west.put("after-removal", "1")
	east.put("still-followed", "1")
	left := []string{"east/of-east", "east/shared", "east/still-followed", "north/of-north", "north/shared"}
	r.tableHas(db, left...)
	r.holds(m, left...)
	if !routes.Running() {
		t.Errorf("deliver has ended:\n%s", routes.Log())
	}
	field(t, r.run(0, "fleet status --check -o json"), "clusters.#.cluster", `["east","north"]`)
	lacks(t, r.run(0, "get cm --all-clusters").Stdout(), "west")
	has(t, r.run(1, "fleet remove west --yes").Stderr(), `no cluster "west"; it has east, north`)
	js, err := jetstream.NewWithDomain(r.js.Conn(), "west")
	testenv.Must(t, err)
	origin, err := js.Stream(t.Context(), "KUBEWAKE_west")
	testenv.Must(t, err)
	if state := origin.CachedInfo().State; state.FirstSeq != 1 || state.Msgs != state.LastSeq || state.Msgs <= uint64(len(before)) {
		t.Errorf("the origin had %d messages, and now has %+v", len(before), state)
	}
}

func TestALinkThatDrops(t *testing.T) {
	r := newRig(t)
	east, west := r.site("east", r.server, ""), r.site("west", r.leaf("west"), "")
	r.run(0, "fleet add east")
	r.run(0, "fleet add west --domain west")
	tail := r.start("tail", "--all-clusters", "--since", "1h")
	tail.WaitLog(t, "first sync")

	r.link.Refuse()
	testenv.Eventually(t, "the link to be missed", func() error { return differs(1, r.start("fleet", "status", "--check").Wait(t)) })
	during := west.put("during", "1")
	east.put("meanwhile", "1")
	has(t, r.run(0, "fleet status").Stdout(), "KUBEWAKE_west in domain west does not answer", "fix: bring its leaf node or its link back")
	field(t, r.run(0, "fleet status -o json"), "clusters.#.healthy", "[true,false]")
	has(t, r.run(1, "fleet repair west").Stderr(), "nothing was changed")
	has(t, r.run(0, "fleet add west").Stdout(), "has west, from KUBEWAKE_west in domain west")
	has(t, r.run(1, "fleet add south --domain south").Stderr(), "leaf node is connected")
	tail.WaitLog(t, "meanwhile")
	lacks(t, tail.Stdout(), "during")

	r.link.Heal()
	tail.WaitLog(t, "during")
	has(t, tail.Stdout(), " west added configmaps "+r.ns+"/during")
	field(t, r.run(0, "fleet status --check -o json"), "clusters.#.objects", "[1,1]")
	// The hub has the two in the other order.
	field(t, r.run(0, "history --all-clusters -o json"), "..#.[cluster,data.ref.name]", `[["west","during"],["east","meanwhile"]]`)
	field(t, r.run(0, "get cm --all-clusters -o json --at "+timeOf(during)), "objects.#.ref.name", `["during"]`)

	t.Log("a cluster that joins later shows in the running tail, and a bridge that stops in the status")
	south := r.site("south", r.server, "")
	r.run(0, "fleet add south")
	south.put("newcomer", "1")
	tail.WaitLog(t, "newcomer")
	west.bridge.Stop(t)
	testenv.ReadStream(t, r.js.Conn(), "FLEET").Wait(t, 0, testenv.Is(event.TypeHeartbeat), func(m testenv.Message) bool { return m.Heartbeat.Stopped })
	has(t, r.run(1, "fleet status --check").Stdout(), "west: its bridge is stopped")
	r.run(1, "status --all-clusters --check")
}

func TestAddTakesOverAHubThatWasMadeByHand(t *testing.T) {
	r := newRig(t)
	east, west := r.site("east", r.server, ""), r.site("west", r.leaf("west"), "stream: {name: EVENTS}")
	east.put("of-east", "1")
	west.put("of-west", "1")
	for line, says := range map[string]string{
		"fleet add nowhere":                           "check that the bridge of nowhere has run",
		"fleet add north --stream KUBEWAKE_east":      "not the stream of north",
		"fleet add east --hub KUBEWAKE_east":          "is no hub",
		"fleet remove east --hub KUBEWAKE_east --yes": "is no hub",
		"fleet repair east --hub KUBEWAKE_east":       "is no hub",
		"fleet status":                                "no hub stream FLEET",
	} {
		has(t, r.run(1, line).Stderr(), says)
	}

	_, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "FLEET", Description: "ours", Subjects: []string{"extra.>"}, MaxAge: time.Hour, MaxMsgsPerSubject: 100, Compression: jetstream.S2Compression,
		Sources: []*jetstream.StreamSource{
			{Name: "KUBEWAKE_east", SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: "k8s.>", Destination: "moved.>"}}},
			{Name: "EVENTS", Domain: "west"},
		},
	})
	testenv.Must(t, err)
	fleet := testenv.ReadStream(t, r.js.Conn(), "FLEET")
	has(t, r.run(1, "fleet status --check").Stdout(), "FLEET: it has subjects", "max_msgs_per_subject", "east: its source transforms subjects",
		"west: the hub keeps messages for 60m and EVENTS for 24h", "fix: `kubewake fleet add west`")
	r.run(0, "fleet add west")
	has(t, r.run(0, "fleet add east").Stdout(), "replaced the source of east")
	r.run(0, "fleet status --check")
	mended := r.hubConfig()
	testenv.Must(t, differs([]any{"ours", jetstream.S2Compression, 24 * time.Hour, 0}, []any{mended.Description, mended.Compression, mended.MaxAge, len(mended.Subjects)}))
	r.run(0, "fleet add east")
	r.run(0, "fleet add west --domain west --stream EVENTS")
	testenv.Must(t, differs(mended, r.hubConfig()))
	testenv.Must(t, differs(1, len(fleet.Messages(t).Where(testenv.Named("of-west")))))
	field(t, r.run(0, "get cm --all-clusters -o json"), "objects.#.ref.name", `["of-east","of-west"]`)

	t.Log("the last cluster can leave and come back")
	r.run(0, "fleet remove east --yes")
	r.run(0, "fleet remove west --yes")
	has(t, r.run(1, "fleet status --check").Stdout(), "it has no sources")
	r.run(0, "fleet add west --domain west --stream EVENTS")
	field(t, r.run(0, "fleet status --check -o json"), "clusters.#.[cluster,stream,domain,objects]", `[["west","EVENTS","west",1]]`)
}
