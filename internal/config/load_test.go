package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubewake/kubewake/event"
)

func TestMain(m *testing.M) {
	for _, s := range settings {
		for _, name := range envNames(s.key) {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, text string) (*Config, error) {
	t.Helper()
	return Load(Input{Path: write(t, text), PathGiven: true})
}

func mustLoad(t testing.TB, text string) *Config {
	t.Helper()
	c, err := load(t, text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func problemsOf(t testing.TB, err error) []Problem {
	t.Helper()
	var bad *Error
	if !errors.As(err, &bad) {
		t.Fatalf("got %v, want an *Error", err)
	}
	return bad.Problems
}

func equal(t testing.TB, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	equal(t, &Config{
		Cluster: "local", MaxFeeds: 5000, Attribution: Attribution{Service: Service{Port: 443}}, Archive: Archive{Every: 5 * time.Minute},
		Kubernetes: Kubernetes{List: ListPaged},
		NATS: NATS{
			SubjectPrefix: "k8s",
			Embedded:      Embedded{Listen: "127.0.0.1:4222", Dir: "./data"},
			Stream:        Stream{Name: "KUBEWAKE_local", Replicas: 1, MaxAge: 24 * time.Hour, MaxBytes: FitVolume, Manage: true},
		},
		HTTP: HTTP{Listen: "127.0.0.1:8080"},
		Log:  Log{Level: "info", Format: "text"},
	}, mustLoad(t, "# nothing\n"))
}

const clean = `cluster: prod
nats:
  url: nats://a:4222,nats://b:4222
  stream:
    maxAge: 168h
    maxBytes: 10737418240
sources:
  - resource: pods
  - name: web
    resource: deployments.apps
    namespaces: ["0123", "no"]
    labelSelector: app.kubernetes.io/Name=Shop,tier=web
    fieldSelector: metadata.name!=x
    filter: object.spec.replicas > 1
    drop: [status.conditions]
    skipUnchanged: true
    resync:
      mode: full
      interval: 6h
`

func TestCleanFile(t *testing.T) {
	c := mustLoad(t, clean)
	equal(t, Stream{Name: "KUBEWAKE_prod", Replicas: 1, MaxAge: 7 * 24 * time.Hour, MaxBytes: 10 << 30, Manage: true}, c.NATS.Stream)
	equal(t, []Source{
		{Resource: "pods", Resync: Resync{Mode: event.ModeDiff}},
		{
			Name: "web", Resource: "deployments.apps", Namespaces: []string{"0123", "no"},
			LabelSelector: "app.kubernetes.io/Name=Shop,tier=web", FieldSelector: "metadata.name!=x", Filter: "object.spec.replicas > 1",
			Drop: []string{"status.conditions"}, SkipUnchanged: true, Resync: Resync{Mode: event.ModeFull, Interval: 6 * time.Hour},
		},
	}, c.Sources)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	with := func(oldNew ...string) string {
		for i := 0; i < len(oldNew); i += 2 {
			if !strings.Contains(clean, oldNew[i]) {
				t.Fatalf("the clean file has no %q", oldNew[i])
			}
		}
		return strings.NewReplacer(oldNew...).Replace(clean)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with("\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	const selector = "app.kubernetes.io/Name=Shop,tier=web"
	want := mustLoad(t, clean)
	for name, text := range map[string]string{
		"CRLF":               with("\n", "\r\n"),
		"CR":                 with("\n", "\r"),
		"BOM":                "\ufeff" + clean,
		"no-break spaces":    with(": ", ":\u00a0", "  ", "\u00a0\u00a0"),
		"UTF-16":             utf16,
		"no last line break": strings.TrimSpace(clean),
		"document markers":   "---\n# nothing\n---\n" + clean + "...\n---\n",
		"comments":           "# top\n" + with("\n", " # note!\n"),
		"letter case":        with("cluster", "Cluster", "nats:\n", "NATS:\n", "maxAge", "maxage", "labelSelector", "LABELSELECTOR", "full", "Full"),
		"separators":         with("maxAge", "max_age", "skipUnchanged", "skip-unchanged"),
		"dotted keys":        with("  stream:\n    maxAge", "  stream.maxAge", "    maxBytes", "nats.stream.maxBytes"),
		"units":              with("168h", "7d", "10737418240", "10Gi", "6h", "360m"),
		"yes":                with("true", "Yes"),
		"quoted":             with("true", `"true"`, "10737418240", `"10737418240"`),
		"padded":             with("prod", `" prod "`),
		"null keys":          clean + "http:\nlog: {level: }\nmaxFeeds: ~\n",
		"string for a list":  with("[status.conditions]", "status.conditions", `["0123", "no"]`, "0123, no"),
		"bare names":         with(`["0123", "no"]`, "[0123, no, no]"),
		"bare source":        with("- resource: pods", "- pods"),
		"list of URLs":       with("nats://a:4222,nats://b:4222", "[nats://a:4222, nats://b:4222]"),
		"block filter":       with("filter: ", "filter: |\n      "),
		"selector respelled": with(selector, "tier == web, app.kubernetes.io/Name=Shop", "metadata.name!=x", "metadata.name != x"),
		"selector as list":   with(selector, "[tier=web, app.kubernetes.io/Name=Shop]"),
		"selector as map":    with(selector, "{tier: web, app.kubernetes.io/Name: Shop}"),
		"matchLabels":        with(selector, "{matchLabels: {tier: web, app.kubernetes.io/Name: Shop}}"),
		"anchors":            "x-a: &a {skipUnchanged: true, name: overridden}\nx-b: &b {skipUnchanged: false}\nx-h: &h 6h\n" + with("skipUnchanged: true", "<<: [*a, *b]", "interval: 6h", "interval: *h"),
	} {
		t.Run(name, func(t *testing.T) { equal(t, want, mustLoad(t, text)) })
	}
}

func TestSelectors(t *testing.T) {
	s := mustLoad(t, `sources:
  resource: pods
  namespaceSelector: {}
  fieldSelector: {spec.nodeName: "", status.phase: Failed, metadata.name: "a,b"}
  keep: metadata.annotations["a,b"], spec
  labelSelector:
    matchLabels: {version: 1.10, Version: 010, enabled: no}
    matchExpressions:
      - {key: env, operator: NotIn, values: [b, a]}
      - {key: canary, operator: DoesNotExist}
      - {key: app, operator: Exists}
`).Sources[0]
	equal(t, new(""), s.NamespaceSelector)
	equal(t, `metadata.name=a\,b,spec.nodeName=,status.phase=Failed`, s.FieldSelector)
	equal(t, "!canary,Version=010,app,enabled=no,env notin (a,b),version=1.10", s.LabelSelector)
	equal(t, []string{`metadata.annotations["a,b"]`, "spec"}, s.Keep)
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "never": 0, "1500ms": 1500 * time.Millisecond, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour,
		"2w": 14 * 24 * time.Hour, "24H": 24 * time.Hour, "7 days": 7 * 24 * time.Hour, "1h 30m": 90 * time.Minute,
	} {
		if got, err := parseDuration(text); got != want || err != nil {
			t.Errorf("parseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]int64{
		"0": 0, "-1": 0, "10G": 1e10, "10 GiB": 10 << 30, "1.5Mi": 3 << 19, "500k": 5e5, "1_000_000": 1e6, "1.073741824e+10": 10 << 30,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("parseSize(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestLayers(t *testing.T) {
	t.Setenv("KUBEWAKE_KUBERNETES_CONTEXT", "variable")
	t.Setenv("KUBEWAKE_KUBERNETES_KUBECONFIG", "~/variable")
	t.Setenv("HOME", "/home/me")
	t.Setenv("KUBEWAKE_HTTP_LISTEN", "")
	t.Setenv("KUBEWAKE_NATS_STREAM_MAX_AGE", "2d")
	t.Setenv("KUBEWAKE_NATS_STREAM_MAXBYTES", "1Gi")
	t.Setenv("KUBEWAKE_NATS_TOKEN", " with space \n")
	// What Kubernetes sets for Services called kubewake and kubewake-nats.
	t.Setenv("KUBEWAKE_PORT", "tcp://127.0.0.1:8080")
	t.Setenv("KUBEWAKE_NATS_PORT", "tcp://127.0.0.1:4222")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse([]string{"--context=flag"}); err != nil {
		t.Fatal(err)
	}
	c, err := Load(Input{Flags: flags, Path: write(t, "maxFeeds: 7\nkubernetes: {context: file, kubeconfig: file}\nhttp: {listen: ':1'}")})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, Kubernetes{Kubeconfig: "/home/me/variable", Context: "flag", List: ListPaged}, c.Kubernetes)
	equal(t, []any{7, "", 48 * time.Hour, int64(1 << 30), " with space "},
		[]any{c.MaxFeeds, c.HTTP.Listen, c.NATS.Stream.MaxAge, c.NATS.Stream.MaxBytes, c.NATS.Token})
}

func TestEveryKeyHasItsVariables(t *testing.T) {
	for _, s := range settings {
		for _, name := range envNames(s.key) {
			t.Run(name, func(t *testing.T) {
				t.Setenv(name, "probe")
				c, err := load(t, "")
				if err != nil {
					equal(t, name, problemsOf(t, err)[0].Origin)
				} else {
					equal(t, "probe", s.node(c).Value)
				}
			})
		}
	}
}

func TestTwoSpellingsOfAVariableMustAgree(t *testing.T) {
	t.Setenv("KUBEWAKE_MAX_FEEDS", "1")
	t.Setenv("KUBEWAKE_MAXFEEDS", "2")
	_, err := load(t, "")
	equal(t, "KUBEWAKE_MAXFEEDS: maxFeeds: KUBEWAKE_MAX_FEEDS sets the same key to another value; unset one", fmt.Sprint(err))
}

func TestInput(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "config.yaml")
	for name, tc := range map[string]struct {
		in   Input
		want string
	}{
		"no file, no sources needed": {Input{Path: missing}, "[]"},
		"no file, resources":         {Input{Path: missing, NeedSources: true, Resources: []string{"pods,svc", "Pods", "*.apps"}}, "[pods svc *.apps]"},
		"resources replace sources":  {Input{Path: write(t, clean), Resources: []string{"nodes"}}, "[nodes]"},
		"no file, sources needed":    {Input{Path: missing, NeedSources: true}, "no such file"},
		"named file is missing":      {Input{Path: missing, PathGiven: true, Resources: []string{"pods"}}, "no such file"},
		"directory":                  {Input{Path: t.TempDir()}, "is a directory"},
		"emptied file":               {Input{Path: write(t, ""), NeedSources: true}, "sources: is missing"},
		"file cut after the key":     {Input{Path: write(t, "sources:\n"), NeedSources: true}, "sources: is missing"},
		"no sources on purpose":      {Input{Path: write(t, "sources: []"), NeedSources: true}, "[]"},
		"file as a resource":         {Input{Path: missing, Resources: []string{"my.yaml"}}, "pass a config with --config"},
		"bad resource":               {Input{Path: missing, Resources: []string{"pods", "a b!"}}, "argument 2"},
	} {
		c, err := Load(tc.in)
		got := fmt.Sprint(err)
		if err == nil {
			var resources []string
			for _, s := range c.Sources {
				resources = append(resources, s.Resource)
			}
			got = fmt.Sprint(resources)
		}
		if !strings.Contains(got, tc.want) || (err == nil) != strings.HasPrefix(tc.want, "[") {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

// Changing each field in turn also shows that every field has a key, and no two share one.
func TestRestartKeys(t *testing.T) {
	running, next := mustLoad(t, clean), mustLoad(t, clean)
	running.Routes, next.Routes = []Route{{}}, []Route{{}}
	running.NATS.Embedded.Size, next.NATS.Embedded.Size = 1, 1
	running.Archive.Keep, next.Archive.Keep = 1, 1
	var got []string
	var change func(v reflect.Value)
	change = func(v reflect.Value) {
		if v.Kind() == reflect.Struct {
			for _, field := range v.Fields() {
				change(field)
			}
			return
		}
		switch v.Kind() {
		case reflect.String:
			v.SetString(v.String() + "x")
		case reflect.Bool:
			v.SetBool(!v.Bool())
		default:
			v.SetZero()
		}
		got = append(got, RestartKeys(running, next)...)
		if keys := RestartKeys(running, next); len(keys) != 1 && next.MaxFeeds != 0 && next.Sources != nil && next.Routes != nil {
			t.Errorf("a change of one field gave %v, after %v", keys, got)
		}
		*next = *running
	}
	change(reflect.ValueOf(next).Elem())
	want := slices.DeleteFunc(keysOf(settings), func(key string) bool { return key == "maxFeeds" })
	equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}

func TestPrintReadsBackTheSame(t *testing.T) {
	for _, text := range append(examples(t), clean, "sources: {resource: pods, namespaceSelector: {}}") {
		want := mustLoad(t, text)
		var out strings.Builder
		if err := want.Print(&out); err != nil {
			t.Fatal(err)
		}
		equal(t, want, mustLoad(t, out.String()))
	}
}
