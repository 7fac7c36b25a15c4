package routes

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// named sends each event as ["name", "value"].
const named = `webhook: {url: $URL/, body: ["{{ .event.name }}", "{{ .object.data.v }}"]}`

// failWhere answers the requests whose body holds a text with a status, and takes the others.
func (r *rig) failWhere(text string, status int) {
	r.receiver.SetAnswer(func(d testenv.Delivery, _ http.Header) int {
		if strings.Contains(string(d.Body), text) {
			return status
		}
		return http.StatusOK
	})
}

// count puts the values 0 to n-1 into an object, and returns them.
func (r *rig) count(name string, n int) (values []string) {
	for i := range n {
		values = append(values, strconv.Itoa(i))
		r.put(name, values[i])
	}
	return values
}

// valuesOf returns the values of one object in bodies of the form [named].
func valuesOf(deliveries []testenv.Delivery, name string) []string {
	return fields(slices.DeleteFunc(slices.Clone(deliveries), func(d testenv.Delivery) bool { return gjson.GetBytes(d.Body, "0").Str != name }), "1")
}

func TestObjectsThatFailStopNoOthers(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	deliver := r.deliver(`routes: [{name: all, ` + named + `}]`)
	r.failWhere("bad", http.StatusInternalServerError)
	// More events than a durable has in flight, and more objects than there are handlers.
	const busy, objects = 1100, 40
	want := r.count("bad", busy)
	r.put("good", "1")
	r.accepted("/", 1)
	for i := range objects {
		r.put(fmt.Sprint("bad", i), "1")
	}
	r.put("good", "2")
	r.accepted("/", 2)
	r.shows(deliver, "routes.0.[state,backlog,failing.0.object]", fmt.Sprintf(`["failing",%d,"prod/configmaps %s/bad"]`, busy+objects, r.ns))
	has(t, r.command(deliver, 0, "routes"), "prod/configmaps "+r.ns+"/bad, first ")

	deliver.Kill()
	r.put("bad", "last")
	r.put("good", "3")
	r.receiver.Heal()
	deliver = deliver.Again(t)
	got := r.accepted("/", busy+objects+4)
	equal(t, append(want, "last"), valuesOf(got, "bad"))
	r.shows(deliver, "routes.0.[state,backlog,setAside.#,failing]", `["running",0,0]`)

	// A changed config frees a route of an object that will never be taken.
	r.failWhere("bad", http.StatusInternalServerError)
	r.count("bad", 2)
	r.shows(deliver, "routes.0.[state,backlog]", `["failing",2]`)
	deliver.WriteConfig(t, r.config(`routes: [{name: all, when: event.name != "bad", `+named+`}]`))
	r.shows(deliver, "routes.0.[state,backlog]", `["running",0]`)
}

func TestARunOfRejectionsMakesTheRouteWait(t *testing.T) {
	t.Parallel()
	for _, objects := range []int{1, 12} {
		t.Run(fmt.Sprint(objects, " objects"), func(t *testing.T) {
			r := newRig(t)
			r.run(configMaps, 1)
			const routes = `routes: [{name: all, ` + named + `}]`
			deliver := r.deliver(routes)
			equal(t, 0, deliver.Stop(t))
			var want []string
			for i := range objects {
				want = r.count(fmt.Sprint("o", i), 8)
			}
			r.published(r.put("o0", "last"))
			r.receiver.Fail(http.StatusBadRequest)
			deliver = deliver.Again(t)
			// Each object's first event has now been tried more often than one that is set aside ever is.
			testenv.Eventually(t, "six tries of an event", func() error {
				if tries := slices.DeleteFunc(valuesOf(r.receiver.Tries(), "o0"), func(v string) bool { return v != "0" }); len(tries) < 6 {
					return fmt.Errorf("there were %d", len(tries))
				}
				return nil
			})
			r.shows(deliver, "routes.0.[state,backlog,setAside.#]", fmt.Sprintf(`["failing",%d,0]`, 8*objects+1))
			has(t, r.command(deliver, 0, "routes"), "answered 400 Bad Request; several events in a row were rejected")

			equal(t, 0, deliver.Stop(t))
			r.receiver.Heal()
			deliver = deliver.Again(t)
			got := r.accepted("/", 8*objects+1)
			equal(t, append(want, "last"), valuesOf(got, "o0"))
			for i := 1; i < objects; i++ {
				equal(t, want, valuesOf(got, fmt.Sprint("o", i)))
			}
			r.shows(deliver, "routes.0.[state,backlog,setAside.#]", `["running",0,0]`)
		})
	}
}

func TestBadEventsDoNotBlockAQuietRoute(t *testing.T) {
	r := newRig(t)
	r.failWhere("bad", http.StatusUnprocessableEntity)
	r.run(configMaps+`routes: [{name: all, `+named+`}]`, 1)
	r.put("a", "bad")
	r.shows(r.bridge, "routes.0.[state,setAside.#]", `["running",1]`)

	// These make a run, and only the object's own next event can show that the receiver works.
	for i := range 5 {
		r.put("a", fmt.Sprint("bad", i))
	}
	r.put("a", "good")
	equal(t, []string{"good"}, valuesOf(r.accepted("/", 1), "a"))
	r.shows(r.bridge, "routes.0.[state,backlog,setAside.#]", `["running",0,6]`)
}

func TestAPowerCutLosesNoEventThatWasHeldOrSetAside(t *testing.T) {
	t.Parallel()
	for status, setAside := range map[int]string{http.StatusInternalServerError: "0", http.StatusUnprocessableEntity: "1"} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			r := newRig(t)
			r.run(configMaps, 1)
			deliver := r.deliver(`routes: [{name: all, ` + named + `}]`)
			r.put("good", "1")
			r.accepted("/", 1)
			equal(t, 0, deliver.Stop(t))
			r.published(r.put("bad", "1"))
			r.bridge.Kill()

			// What reached the disk has the event, and nothing of what the route then does with it.
			disk := r.broker.Snapshot(t)
			r.failWhere("bad", status)
			deliver = deliver.Again(t)
			r.acknowledged()
			r.shows(deliver, "routes.0.setAside.#", setAside)

			r.broker.Restore(t, disk)
			r.acknowledged()
			r.shows(deliver, "routes.0.setAside.#", setAside)
			if setAside == "0" {
				r.receiver.Heal()
				equal(t, []string{"1"}, valuesOf(r.accepted("/", 2), "bad"))
			}
		})
	}
}

// acknowledged waits until the durable of the one route has nothing left.
func (r *rig) acknowledged() {
	r.Helper()
	js := r.jetStream()
	testenv.Eventually(r, "the route's acknowledgements", func() error {
		events, err := js.Stream(r.Context(), streamName)
		if err != nil {
			return err
		}
		left := errors.New("there is no durable with nothing left")
		for info := range events.ListConsumers(r.Context()).Info() {
			if strings.HasPrefix(info.Name, "route-") && info.NumPending == 0 && info.NumAckPending == 0 {
				left = nil
			}
		}
		return left
	})
}

func TestABacklogIsThrottledAsRoutesTestSays(t *testing.T) {
	t.Parallel()
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash ", crash), func(t *testing.T) {
			r := newRig(t)
			r.run(configMaps, 1)
			deliver := r.deliver(`routes: [{name: few, throttle: {for: 1s, by: '"one key"'}, ` + named + `}]`)
			r.receiver.Kill()
			// Most of a's events wait behind its first, while each later object gets a handler at once.
			var want []string
			for round := 0; len(want) < 4; round++ {
				r.count("a", 5)
				r.published(r.put(fmt.Sprint("b", round), "1"))
				tested := deliver.Command(t, "routes", "test", "few", "-o", "json")
				equal(t, 0, tested.Wait(t))
				want = nil
				for _, id := range gjson.Get(tested.Stdout(), "..#.id").Array() {
					want = append(want, id.Str)
				}
			}
			if crash {
				r.shows(deliver, "routes.0.state", "failing")
				deliver.Kill()
				deliver = deliver.Again(t)
			}
			r.receiver.Start(t)
			r.shows(deliver, "routes.0.backlog", "0")
			var got []string
			for _, d := range r.accepted("/", 0) {
				got = append(got, d.ID())
			}
			equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
		})
	}
}
