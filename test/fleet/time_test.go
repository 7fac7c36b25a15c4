package fleet

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func timeOf(m testenv.Message) string { return m.Time.Format(time.RFC3339Nano) }

func TestTimeIsTheEventsOwn(t *testing.T) {
	r := newRig(t)
	// With so short a maxAge a bridge has a heartbeat every few seconds, by which the hub's readers find a time.
	east, west := r.site("east", r.server, "stream: {maxAge: 100s}"), r.site("west", r.leaf("west"), "")
	west.put("w", "1")
	first := east.put("e", "1")
	second, third := west.put("w", "2"), east.put("e", "2")
	kube.DeleteConfigMap(t, r.ns, "w")
	deleted := west.stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	last := east.put("e", "3")
	west.bridge.Stop(t)
	stopped := west.stream.Last(t)
	west.bridge = west.bridge.Again(t)
	west.stream.Wait(t, stopped, testenv.InState(event.StateWatching))
	late := r.site("late", r.server, "")
	late.put("l", "1")
	r.run(0, "fleet add east")
	r.run(0, "fleet add west --domain west")

	check := func() {
		t.Helper()
		const values = "objects.#.[cluster,object.data.v]"
		field(t, r.run(0, "get cm --all-clusters -o json --at "+timeOf(first)), values, `[["east","1"],["west","1"]]`)
		field(t, r.run(0, "get cm --all-clusters -o json --at "+timeOf(third)), values, `[["east","2"],["west","2"]]`)
		field(t, r.run(0, "get cm --all-clusters -o json --deleted --at "+timeOf(third)), values, `[]`)
		field(t, r.run(0, "get cm --all-clusters -o json --deleted --at "+timeOf(deleted)), values, `[["west","2"]]`)
		window := " --since " + timeOf(second) + " --until " + timeOf(third)
		for _, command := range []string{"history", "tail"} {
			field(t, r.run(0, command+" --all-clusters -o json"+window), "..#.[cluster,data.object.data.v]", `[["west","2"],["east","2"]]`)
		}
		has(t, r.run(0, "history cm w --all-clusters").Stdout(), " west modified configmaps "+r.ns+`/w data.v: "1" → "2"`, " west outage the bridge was stopped")
		field(t, r.run(1, "diff --all-clusters -o json --from "+timeOf(deleted)+" --to "+timeOf(last)), "differences.#.[cluster,action,changes.0.from]",
			`[["east","changed","2"],["west","removed"]]`)
		has(t, r.run(0, "export cm --cluster east --hub FLEET --at "+timeOf(third)).Stdout(), `v: "2"`)
	}
	check()
	r.run(0, "fleet repair west")
	r.run(0, "fleet repair east")
	check()

	t.Log("a hub that has lost its first messages still copies a newcomer's history")
	east.put("e", "4")
	r.run(0, "fleet add late")
	field(t, r.run(0, "get cm l --all-clusters -o json"), "objects.#.cluster", `["late"]`)
	early := r.run(1, "get cm --all-clusters --at "+timeOf(first))
	has(t, early.Log(), "\neast ", "incomplete: late: stream FLEET has no messages from", "it began later")
}

func TestNothingComesTwiceAfterAnAddOrARepair(t *testing.T) {
	r := newRig(t)
	east, west, receiver := r.site("east", r.server, ""), r.site("west", r.leaf("west"), ""), testenv.StartReceiver(t)
	east.put("e", "older")
	west.put("w", "older")
	r.run(0, "fleet add east")
	routes := r.deliver("[{name: hook, webhook: {url: " + receiver.URL + "}}]")
	var want []string
	got := func(more ...string) {
		t.Helper()
		want = append(want, more...)
		var values []string
		testenv.Eventually(t, "the deliveries", func() error {
			values = nil
			for _, d := range receiver.Accepted() {
				values = append(values, gjson.GetBytes(d.Body, "data.object.data.v").Str)
			}
			return differs(true, len(values) >= len(want))
		})
		testenv.Must(t, differs(want, values))
	}
	west.put("w", "before the add")
	r.run(0, "fleet add west --domain west")
	got("before the add")

	var changes atomic.Int32
	m, tail := r.mirror(func(consumer.Change[struct{}]) { changes.Add(1) }), r.start("tail", "--all-clusters", "--since", "1h")
	r.holds(m, "east/e", "west/w")
	tail.WaitLog(t, "before the add")
	r.run(0, "fleet repair west")
	west.put("w", "after a repair")
	got("after a repair")
	tail.WaitLog(t, "after a repair")
	testenv.Must(t, differs(1, strings.Count(tail.Stdout(), `→ "before the add"`)))
	testenv.Eventually(t, "the mirror's one change", func() error { return differs(int32(3), changes.Load()) })

	t.Log("the route is away during a repair, with an event that it has yet to deliver")
	receiver.Fail(http.StatusServiceUnavailable)
	tries := len(receiver.Tries())
	west.put("w", "refused at first")
	testenv.Eventually(t, "a try", func() error { return differs(true, len(receiver.Tries()) > tries) })
	routes.Stop(t)
	receiver.Heal()
	r.run(0, "fleet repair west")
	routes.Again(t)
	west.put("w", "last")
	got("refused at first", "last")
	testenv.Eventually(t, "the mirror's changes", func() error { return differs(int32(5), changes.Load()) })
}
