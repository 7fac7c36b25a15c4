package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// troubled returns a site with a running bridge that has something of everything to report:
// a healthy feed, a failing one, a source that waits, and a filter that fails.
func troubled(t *testing.T, writer version) (*site, *testenv.Bridge) {
	t.Helper()
	s := newSite(t)
	s.addSource("resource: configmaps, name: filtered, filter: object.data.absent == 'x'")
	s.addSource("resource: configmaps, name: failing, fieldSelector: absent=x")
	s.addSource("resource: later.example.com")
	s.config += "http: {pprof: true}\n"
	s.put(t, "stale", 1)
	s.put(t, "extra", 1)
	bridge := s.startFirstBridge(t, writer, 2)
	s.stream.Wait(t, 0, testenv.InState(event.StateFailing))
	s.stream.Wait(t, 0, func(m testenv.Message) bool { return len(m.Heartbeat.Waiting) > 0 })
	return s, bridge
}

// Both versions run the same command lines on one stream. Today's must exit alike, and print every field that the release prints.
func TestJSONFieldsAndExitStatusesAreKept(t *testing.T) {
	bothWays(t, func(t *testing.T, writer, _ version) {
		s, bridge := troubled(t, writer)
		printed, statuses := facts{}, facts{}
		compare := func(user string, lines ...string) {
			t.Helper()
			for _, line := range lines {
				kept(t, line, func(v version) facts {
					command := s.start(t, v, user, strings.Fields(line)...)
					status, f := fmt.Sprint("exit status ", command.Wait(t)), facts{}
					if strings.HasSuffix(line, "-o json") {
						f = fields(command.Stdout())
					}
					if v == released {
						statuses[status] = true
						for _, name := range matches(`"(\w+)":`, command.Stdout()) {
							printed[name] = true
						}
					}
					f[status] = true
					return f
				})
			}
		}
		// At the time of the stream's first message, no state was complete.
		oldest := gjson.Get(s.run(t, released, asReader, "status", "-o", "json"), "stream.oldest").Str
		compare(asAdmin, "resync configmaps -o json")
		compare(asBridge, "validate", "validate --live", "rbac --service-account a:b")
		compare(asReader, "version -o json", "status -o json", "status --check", "verify --wait 1s -o json",
			"get configmaps -o json", "get configmaps --at "+oldest+" -o json", "get configmaps absent", "get absent",
			"absent", "get", "status --absent", "validate --config absent.yaml")
		compare(asTenant, "status")

		stop(t, bridge.Process)
		s.put(t, "stale", 2)
		s.put(t, "missing", 1)
		kube.DeleteConfigMap(t, s.namespace, "extra")
		compare(asReader, "status -o json", "verify -o json", "tail --since 1h --no-follow -o json")
		compare(asAdmin, "resync")
		s.config = "cluster: local\nsources: [{resource: configmaps, namespaces: [default]}]"
		compare(asReader, "verify -o json")

		// The command lines above must bring out all that the release can print.
		source := released.readAll(t, "cmd/bridge/*.go", "internal/inspect/*.go", "internal/verify/*.go")
		testenv.Must(t, missing(factsOf(matches(`json:"(\w+)`, source)), printed))
		testenv.Must(t, missing(factsOf([]string{"exit status 0", "exit status 1", "exit status 2"}), statuses))
	})
}

// metrics returns each metric with its type, and each series with each of its labels.
func metrics(bridge *testenv.Bridge) facts {
	_, page := testenv.Get(bridge.HTTP + "/metrics")
	f := factsOf(slices.Concat(matches(`(?m)^# TYPE (kubewake_.*)$`, page), matches(`(?m)^# TYPE (kubewake_\w+)`, page)))
	for _, series := range matches(`(?m)^(kubewake_\w+\{.*\})`, page) {
		name, labels, _ := strings.Cut(series, "{")
		pattern := `(\w+="[^"]*")`
		if name == "kubewake_build_info" {
			pattern = `(\w+)=`
		}
		for _, label := range matches(pattern, labels) {
			f[name+" "+label] = true
		}
	}
	return f
}

func TestMetricsAndRoutesAreKept(t *testing.T) {
	t.Parallel()
	page, bridges := released.read(t, "docs/metrics.md"), map[version]*testenv.Bridge{}
	for _, v := range []version{released, today} {
		_, bridges[v] = troubled(t, v)
	}
	documented := factsOf(matches("(?m)^\\| `(kubewake_\\w+)`", page))
	testenv.Eventually(t, "the release to show its documented metrics", func() error { return missing(documented, metrics(bridges[released])) })
	testenv.Eventually(t, "today's bridge to show them too", func() error { return missing(metrics(bridges[released]), metrics(bridges[today])) })

	kept(t, "routes", func(v version) facts {
		f := facts{}
		for _, route := range matches("(?m)^\\| `(/\\S+)`", page) {
			status, _ := testenv.Get(bridges[v].HTTP + route)
			f[fmt.Sprint(route, " answers ", status)] = true
		}
		return f
	})
}
