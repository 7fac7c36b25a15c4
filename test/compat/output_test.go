package compat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// troubled returns a site with a running bridge that has something of everything to report:
// a healthy feed, a failing one, a source that waits, a filter that fails, and an object that is cut.
func troubled(t *testing.T, writer version) (*site, *testenv.Bridge) {
	t.Helper()
	s := newSite(t)
	s.addSource("resource: configmaps, name: filtered, filter: object.data.absent == 'x'")
	s.addSource("resource: configmaps, name: failing, fieldSelector: absent=x")
	s.addSource("resource: secrets")
	s.addSource("resource: later.example.com")
	s.config += "http: {pprof: true}\n"
	s.put(t, "stale", 1)
	s.put(t, "extra", 1)
	kube.Apply(t, s.namespace, "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}")
	bridge := s.startFirstBridge(t, writer, 3)
	s.stream.Wait(t, 0, testenv.InState(event.StateFailing))
	s.stream.Wait(t, 0, func(m testenv.Message) bool { return len(m.Heartbeat.Waiting) > 0 })
	return s, bridge
}

// transcript holds, for each version, what its commands printed on one site and how they exited.
type transcript struct {
	*site
	facts map[version]facts
	// words replaces the placeholders in a command line, which stand for what differs between sites.
	words map[string]string
}

// record runs command lines with each version.
func (r *transcript) record(t *testing.T, stage, user string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		args := strings.Fields(line)
		for i, arg := range args {
			args[i] = cmp.Or(r.words[arg], arg)
		}
		for v, all := range r.facts {
			command := r.start(t, v, user, args...)
			status, f := command.Wait(t), facts{}
			if strings.HasSuffix(line, "-o json") {
				f = fields(command.Stdout())
			} else if args[0] == "export" || strings.HasSuffix(line, "-o yaml") {
				f = factsOf(matches(`(?m)^ *(kind: .*|name: .*|text: .*)$`, command.Stdout()))
			}
			f[fmt.Sprint("exit status ", status)] = true
			for fact := range f {
				all[stage+": "+line+": "+fact] = true
			}
		}
	}
}

// now returns the NATS server's time.
func (r *transcript) now(t *testing.T, v version) string {
	return gjson.Get(r.run(t, v, asReader, "status", "-o", "json"), "time").Str
}

// runCommands takes a site through a good time, an outage and a recovery, and has each reader's commands look at it.
func runCommands(t *testing.T, writer version, readers ...version) map[version]facts {
	s, bridge := troubled(t, writer)
	r := &transcript{site: s, facts: map[version]facts{}}
	for _, v := range readers {
		r.facts[v] = facts{}
	}
	r.words = map[string]string{
		// At the time of the stream's first message, no state was complete.
		"FIRST":     gjson.Get(s.run(t, writer, asReader, "status", "-o", "json"), "stream.oldest").Str,
		"GOOD":      r.now(t, writer),
		"NAMESPACE": s.namespace,
		"KUBECTL":   testenv.Client(t, "kubectl"),
	}
	r.record(t, "running", asAdmin, "resync configmaps -o json")
	r.record(t, "running", asBridge, "validate", "validate --live", "rbac --service-account a:b")
	r.record(t, "running", asReader, "version -o json", "status -o json", "status --check", "verify --wait 1s -o json",
		"get configmaps -o json", "get configmaps -o yaml", "get secrets -o json", "get configmaps --at FIRST -o json", "get configmaps absent", "get absent",
		"export configmaps", "export secrets", "diff configmaps --from GOOD", "history configmaps absent",
		"serve -- KUBECTL get configmaps -n NAMESPACE -o json", "serve --at GOOD -- false",
		"absent", "get", "status --absent", "validate --config absent.yaml")
	r.record(t, "running", asTenant, "status")

	r.record(t, "hub", asFleet, "fleet add local", "fleet status -o json", "fleet status --check", "fleet add absent")
	r.record(t, "hub", asAdmin, "status --all-clusters -o json", "get configmaps --all-clusters -o json")

	bridge.WriteConfig(t, s.config+"absent: true")
	s.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Heartbeat.ReloadError != "" })
	r.record(t, "after a bad reload", asReader, "status -o json")

	stop(t, bridge.Process)
	s.put(t, "stale", 2)
	s.put(t, "missing", 1)
	kube.DeleteConfigMap(t, s.namespace, "extra")
	r.words["OUTAGE"] = r.now(t, writer)
	r.record(t, "stopped", asReader, "status -o json", "verify -o json")
	r.record(t, "stopped", asAdmin, "resync")
	whole := s.config
	s.config = "cluster: local\nsources: [{resource: configmaps, namespaces: [default]}]"
	r.record(t, "with another config", asReader, "verify -o json")

	s.config = whole
	mark := s.stream.Last(t)
	s.start(t, writer, asBridge, "run")
	s.stream.Wait(t, mark, testenv.From("configmaps"), testenv.Is(event.TypeDeleted))
	s.run(t, writer, asAdmin, "resync", "configmaps")
	r.record(t, "recovered", asReader, "tail configmaps --since 1h --no-follow -o json", "history configmaps -o json",
		"diff configmaps --from GOOD -o json", "diff configmaps --from OUTAGE -o json", "get configmaps --deleted -o json",
		"get configmaps --at OUTAGE -o json", "export configmaps --at GOOD", "export configmaps --at OUTAGE")
	r.record(t, "recovered", asFleet, "fleet repair local")

	r.recordRoutes(t, writer)
	return r.facts
}

// Today's commands must exit as the release's do, and print every field that those print, on a stream of either version.
func TestJSONFieldsAndExitStatusesAreKept(t *testing.T) {
	t.Parallel()
	var onReleased, onTodays map[version]facts
	t.Run("record", func(t *testing.T) {
		t.Run("released stream", func(t *testing.T) { t.Parallel(); onReleased = runCommands(t, released, released, today) })
		t.Run("today's stream", func(t *testing.T) { t.Parallel(); onTodays = runCommands(t, today, today) })
	})
	if t.Failed() {
		return
	}
	want := onReleased[released]
	for stream, got := range map[string]facts{"the released": onReleased[today], "today's": onTodays[today]} {
		if err := lost(t, "output", want, got); err != nil {
			t.Errorf("on %s stream: %v", stream, err)
		}
	}

	// The command lines must bring out all that the release can print, but for three fields that take more servers or more time.
	all := strings.Join(slices.Collect(maps.Keys(want)), "\n")
	printed := factsOf(slices.Concat(matches(`\.(\w+) is `, all), matches(`(exit status \d)`, all), []string{"domain", "behind", "warnings"}))
	source := released.readAll(t, "cmd/bridge/*.go", "internal/cli/*.go", "internal/cli/*/*.go", "internal/route/status.go", "internal/route/state/aside.go")
	testenv.Must(t, missing(factsOf(append(matches(`json:"(\w+)`, source), "exit status 0", "exit status 1", "exit status 2")), printed))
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

func TestMetricsAndHTTPPathsAreKept(t *testing.T) {
	t.Parallel()
	page, bridges, deliverers := released.read(t, "docs/metrics.md"), map[version]*testenv.Bridge{}, map[version]*testenv.Bridge{}
	for _, v := range []version{released, today} {
		var s *site
		s, bridges[v] = troubled(t, v)
		s.routes = "routes: [{name: hook, webhook: {url: '" + testenv.StartReceiver(t).URL + "'}}]"
		deliverers[v] = s.deliver(t, v)
	}
	testenv.Eventually(t, "the release to show its documented metrics", func() error {
		shown := metrics(bridges[released])
		maps.Copy(shown, metrics(deliverers[released]))
		return missing(factsOf(matches("(?m)^\\| `(kubewake_\\w+)`", page)), shown)
	})
	for command, of := range map[string]map[version]*testenv.Bridge{"run": bridges, "deliver": deliverers} {
		testenv.Eventually(t, "today's program to show them too", func() error {
			return lost(t, "metrics of "+command, metrics(of[released]), metrics(of[today]))
		})
		kept(t, "paths of "+command, func(v version) facts {
			f := facts{}
			for _, path := range matches("(?m)^\\| `(/\\S+)`", page) {
				status, _ := testenv.Get(of[v].HTTP + path)
				f[fmt.Sprint(path, " answers ", status)] = true
			}
			return f
		})
	}
}
