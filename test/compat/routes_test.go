package compat

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// deliver starts a version's `kubewake deliver` with the site's routes.
func (s *site) deliver(t *testing.T, v version) *testenv.Bridge {
	t.Helper()
	b := s.start(t, v, asRoutes, "deliver")
	b.WaitReady(t)
	return b
}

// waitRoutes waits until a gjson path of `routes -o json` has a value.
func (s *site) waitRoutes(t *testing.T, v version, path, want string) {
	t.Helper()
	testenv.Eventually(t, path, func() error {
		return differs(want, gjson.Get(s.run(t, v, asRoutes, "routes", "-o", "json"), path).String())
	})
}

// pickyReceiver rejects the ConfigMap "rejected" at /hook, and fails everything at /down.
func pickyReceiver(t *testing.T) *testenv.Receiver {
	receiver := testenv.StartReceiver(t)
	receiver.SetAnswer(func(d testenv.Delivery, _ http.Header) int {
		switch {
		case d.Path == "/down":
			return http.StatusServiceUnavailable
		case d.Path == "/hook" && gjson.GetBytes(d.Body, "data.ref.name").Str == "rejected":
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	return receiver
}

// received waits until a receiver has accepted exactly these events at /hook, each as "name size".
func received(t *testing.T, receiver *testenv.Receiver, want ...string) {
	t.Helper()
	testenv.Eventually(t, "the deliveries", func() error {
		var got []string
		for _, d := range receiver.Accepted() {
			if data := gjson.GetBytes(d.Body, "data"); d.Path == "/hook" {
				got = append(got, fmt.Sprint(data.Get("ref.name").Str, " ", len(data.Get("object.data.text").Str)))
			}
		}
		return differs(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	})
}

// recordRoutes adds what the routes commands print, and the headers and fields that receivers get.
func (r *transcript) recordRoutes(t *testing.T, writer version) {
	receiver := pickyReceiver(t)
	r.routes = strings.NewReplacer("$URL", receiver.URL, "$KEY", testenv.WriteFile(t, "key", "whsec_"+strings.Repeat("A", 44))).Replace(`routes:
- {name: hook, sources: [configmaps], webhook: {url: '$URL/hook', secretFile: $KEY, tokenFile: $KEY, headers: {X-Team: shop}}}
- {name: down, sources: [configmaps], webhook: {url: '$URL/down'}}
- {name: chat, sources: [configmaps], when: 'changed("data.text") && event.name == "stale"', slack: {url: '$URL/chat'}}
- {name: waiting, clusters: [absent], webhook: {url: '$URL/waiting'}}
- {name: broken, sources: [configmaps], when: 'event.name == "missing"', webhook: {url: '$URL/broken', body: {a: '{{ index .event.name 99 }}'}}}`)
	deliverer := r.deliver(t, writer)
	r.put(t, "stale", 3)
	received(t, receiver, "stale 3")
	r.put(t, "rejected", 1)
	r.put(t, "taken", 1)
	r.waitRoutes(t, writer, "routes.0.setAside.#", "1")
	r.waitRoutes(t, writer, `routes.#(lastSuccess)#.name`, `["hook","chat"]`)
	r.waitRoutes(t, writer, `routes.#(failingSince)#.name`, `["down"]`)
	r.waitRoutes(t, writer, `routes.#(warning)#.name`, `["waiting"]`)
	r.record(t, "delivering", asRoutes, "routes -o json", "routes test hook -o json", "routes test broken -o json", "routes test absent", "routes forget hook")
	stop(t, deliverer.Process)
	r.record(t, "delivered", asRoutes, "routes retry hook", "routes discard hook")

	for _, d := range receiver.Accepted() {
		f := fields(string(d.Body))
		for name := range d.Header {
			f["header "+name] = true
		}
		f["content type "+d.Header.Get("Content-Type")] = true
		for fact := range f {
			for _, all := range r.facts {
				all["request to "+d.Path+": "+fact] = true
			}
		}
	}
}

func TestReleasedRouteGoesOn(t *testing.T) {
	t.Parallel()
	s, receiver := newSite(t), pickyReceiver(t)
	s.routes = "routes: [{name: hook, throttle: {for: 1h}, webhook: {url: '" + receiver.URL + "/hook'}}]"
	s.startFirstBridge(t, released, 1)
	deliverer := s.deliver(t, released)
	s.put(t, "throttled", 1)
	received(t, receiver, "throttled 1")
	s.put(t, "rejected", largeSize)
	s.waitRoutes(t, released, "routes.0.[backlog,setAside.#]", "[0,1]")
	stop(t, deliverer.Process)

	s.put(t, "throttled", 2)
	s.put(t, "missed", 1)
	s.deliver(t, today)
	received(t, receiver, "throttled 1", "missed 1")
	s.waitRoutes(t, today, "routes.0.[backlog,setAside.#]", "[0,1]")
	receiver.Heal()
	s.run(t, today, asRoutes, "routes", "retry", "hook")
	received(t, receiver, "throttled 1", "missed 1", fmt.Sprint("rejected ", largeSize))
}
