package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakes(t *testing.T) {
	const pods = "sources:\n  - resource: pods\n    "
	const remote = "cluster: a\nnats:\n  url: nats://n\n  "
	for _, tc := range []struct {
		text string
		line int
		key  string
		says string
	}{
		// Syntax.
		{"nats:\n\turl: x", 2, "", "not tabs"},
		{"sources:\n  - resource: *", 2, "", "starts with * in quotes"},
		{"sources:\n  - resource: *.apps", 2, "", "starts with * in quotes"},
		{pods + "keep: [spec.containers[*].image]", 3, "", "single quotes"},
		{pods + "filter: true ? true : false", 3, "", `holds ": "`},
		{pods + "<<: *nothing", 3, "", "no anchor"},
		{pods + "labelSelector: !canary", 3, "", "leading !"},
		{pods + "filter: ! has(object.spec)", 3, "", "leading !"},
		{pods + "filter: &f ! has(object.spec)", 3, "", "leading !"},
		{"```yaml\ncluster: a\n```", 1, "", "Markdown fence"},
		{"cluster: a\n---\ncluster: b", 2, "", "second YAML document"},
		{"cluster: a\n# caf\xe9", 2, "", "UTF-8"},
		{"- resource: pods", 1, "", "not a map"},
		{"apiVersion: v1\nkind: Config\nclusters: []", 1, "", "kubeconfig"},
		{"x-a: &a [*a]", 1, "", "inside its own anchor"},
		{"<<: 1", 1, "", "merges maps"},
		// Keys.
		{"cluster: a\ncluster: b", 2, "", "cluster is set twice, here and on line 1"},
		{"maxFeeds: 1\nmax_feeds: 2", 2, "", "twice"},
		{"log: {level: info}\nlog.level: warn", 2, "log.level", "twice"},
		{"clutser: a", 1, "clutser", "did you mean cluster?"},
		{"nats:\n  maxAge: 1h", 2, "nats.maxAge", "nats.stream.maxAge"},
		{"nats:\n  colour: red", 2, "nats.colour", "use url, subjectPrefix"},
		{"defaults: &d {previous: true}", 1, "defaults", "x-defaults"},
		{"namespaces: [a]", 1, "namespaces", "under sources"},
		{pods + "namespace: a", 3, "sources[0].namespace", "did you mean namespaces?"},
		{pods + "interval: 1h", 3, "sources[0].interval", "sources[0].resync.interval"},
		{pods + "version: v1", 3, "sources[0].version", "apps/v1/deployments"},
		{pods + "maxFeeds: 1", 3, "sources[0].maxFeeds", "top of the file"},
		// Types and values.
		{"nats: here", 1, "nats", "wants a map"},
		{"cluster: [a]", 1, "cluster", "single value"},
		{"cluster: Prod_EU", 1, "cluster", "write prod-eu"},
		{"cluster: ${CLUSTER}", 1, "cluster", "set KUBEWAKE_CLUSTER"},
		{"maxFeeds: many", 1, "maxFeeds", "whole number"},
		{"maxFeeds: 0", 1, "maxFeeds", "from 1"},
		{"maxFeeds: 5.000", 1, "maxFeeds", "digits only"},
		{"kubernetes.list: stream", 1, "kubernetes.list", "paged or streaming"},
		{"http.pprof: maybe", 1, "http.pprof", "true or false"},
		{"http.listen: 8080", 1, "http.listen", `":8080"`},
		{"http.listen: localhost", 1, "http.listen", "host:port"},
		{"nats.subjectPrefix: a.b", 1, "nats.subjectPrefix", "write a-b"},
		{"nats.inboxPrefix: a.>", 1, "nats.inboxPrefix", "no wildcard"},
		{"nats.url: http://n", 1, "nats.url", "nats://"},
		{"nats.url: n:99999", 1, "nats.url", "malformed"},
		{"nats.stream.name: a.b", 1, "nats.stream.name", "NATS refuses"},
		{"nats.stream.maxAge: 24", 1, "nats.stream.maxAge", "24h or 24d"},
		{"nats.stream.maxAge: 1M", 1, "nats.stream.maxAge", "minutes or months"},
		{"nats.stream.maxAge: -1h", 1, "nats.stream.maxAge", "no duration"},
		{"nats.stream.maxAge: 1h30", 1, "nats.stream.maxAge", "no duration"},
		{"nats.stream.maxAge: 5ms", 1, "nats.stream.maxAge", "1s or more"},
		{"nats.stream.maxAge: 999999d", 1, "nats.stream.maxAge", "too long"},
		{"nats.stream.maxBytes: 10GB", 1, "nats.stream.maxBytes", "10Gi for powers of 1,024 or 10G"},
		{"nats.stream.maxBytes: 10m", 1, "nats.stream.maxBytes", "10Mi"},
		{"nats.stream.maxBytes: 10", 1, "nats.stream.maxBytes", "add a unit"},
		{"nats.stream.maxBytes: 99999Pi", 1, "nats.stream.maxBytes", "too large"},
		{"sources:\n  - name: a", 2, "sources[0].resource", "missing"},
		{"sources:\n  - resource: pods, svc", 2, "sources[0].resource", "entry of its own"},
		{"sources:\n  - resource: pod*", 2, "sources[0].resource", `"*.<group>"`},
		{pods + "namespaces:\n      - a\n      - B", 5, "sources[0].namespaces", "no namespace name"},
		{pods + "namespaces: team-*", 3, "sources[0].namespaces", "namespaceSelector"},
		{pods + "namespaces: ''", 3, "sources[0].namespaces", "no namespace name"},
		{pods + "namespaces: []", 3, "sources[0].namespaces", "none or all"},
		{pods + "namespaceSelector:", 3, "sources[0].namespaceSelector", "write {}"},
		{pods + "keep:", 3, "sources[0].keep", "nothing or everything"},
		{pods + "keep: spec.containers[0]", 3, "sources[0].keep", "[*]"},
		{pods + "filter: object.a ==", 3, "sources[0].filter", ""},
		{pods + "labelSelector: a in b", 3, "sources[0].labelSelector", "no label selector"},
		{pods + "labelSelector: {a: }", 3, "sources[0].labelSelector", "has no value"},
		{pods + "labelSelector: {a: b c}", 3, "sources[0].labelSelector", "not valid"},
		{pods + "labelSelector: {matchLabel: {a: b}}", 3, "sources[0].labelSelector.matchLabel", "did you mean matchLabels?"},
		{pods + "labelSelector: {matchExpressions: [{key: a, operator: Is}]}", 3, "sources[0].labelSelector.matchExpressions.operator", "NotIn"},
		{pods + "fieldSelector: a in (b)", 3, "sources[0].fieldSelector", "only = and !="},
		{pods + `fieldSelector: spec.nodeName!=""`, 3, "sources[0].fieldSelector", "remove them"},
		// Contradictions.
		{"nats.url: nats://n", 1, "nats.url", "cluster must be set"},
		{"leaderElection.enabled: true", 1, "leaderElection.enabled", "set nats.url"},
		{"nats.stream.replicas: 3", 1, "nats.stream.replicas", "set nats.url"},
		{"nats.tls.handshakeFirst: true", 1, "nats.tls.handshakeFirst", "set nats.url"},
		{"nats.credsFile: a", 1, "nats.credsFile", "set nats.url"},
		{"nats.embedded.listen: ':4222'", 1, "nats.embedded.listen", "other machines"},
		{"http.listen: 127.0.0.1:4222", 1, "http.listen", "another port"},
		{"http: {listen: '', pprof: true}", 1, "http.pprof", "http.listen is off"},
		{remote + "token: a\n  user: b", 5, "nats.user", "nats.token and nats.user"},
		{"cluster: a\nnats.url: a:b@n\nnats.credsFile: c", 3, "nats.credsFile", "nats.url and nats.credsFile"},
		{remote + "password: a", 4, "nats.password", "set nats.user"},
		{remote + "user: a\n  password: b\n  passwordFile: c", 6, "nats.passwordFile", "keep one"},
		{remote + "tls: {certFile: a}", 4, "nats.tls.certFile", "keyFile"},
		{remote + "tls: {keyFile: a}", 4, "nats.tls.keyFile", "certFile"},
		{pods + "keep: a\n    drop: b", 4, "sources[0].drop", "keep is set too"},
		{pods + "namespaces: a\n    namespaceSelector: {}", 4, "sources[0].namespaceSelector", "namespaces is set too"},
		{pods + "namespaces: a\n    excludeNamespaces: b", 4, "sources[0].excludeNamespaces", "namespaces is set too"},
		{pods + "excludeResources: a", 3, "sources[0].excludeResources", "only a wildcard"},
		{pods + "metadataOnly: true\n    secretData: true", 4, "sources[0].secretData", "metadataOnly"},
		{"sources: {resource: '*', name: a}", 1, "sources[0].name", "remove name"},
		{"sources: {resource: '*', secretData: true}", 1, "sources[0].secretData", "resource: secrets"},
		{"sources:\n  - pods\n  - Pods", 3, "sources[1].name", "line 2"},
		{"sources:\n  - {name: a, resource: pods}\n  - {name: a, resource: nodes}", 3, "sources[1].name", "of its own"},
		{"sources: ['*', '*']", 1, "sources[1].resource", "same wildcard"},
	} {
		_, err := load(t, tc.text)
		if err == nil {
			t.Errorf("accepted:\n%s", tc.text)
			continue
		}
		if got := problemsOf(t, err); len(got) != 1 || got[0].Line != tc.line || got[0].Key != tc.key || !strings.Contains(got[0].Message, tc.says) {
			t.Errorf("%s\ngot  %v\nwant line %d, key %q and %q", tc.text, err, tc.line, tc.key, tc.says)
		}
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	t.Setenv("KUBEWAKE_LOG_LEVEL", "loud")
	_, err := load(t, "sources:\n  - resource: pods\n    namespace: a\n  - filter: '1'\nmaxFeeds: x\nleaderElection: {enabled: true}\n")
	var got []string
	for _, p := range problemsOf(t, err) {
		got = append(got, fmt.Sprint(p.Line, " ", p.Key))
	}
	equal(t, []string{"0 log.level", "3 sources[0].namespace", "4 sources[1].filter", "4 sources[1].resource", "5 maxFeeds", "6 leaderElection.enabled"}, got)
}

func TestNoCredentialInAnError(t *testing.T) {
	const address = "nats://me:hunter2@n:4222"
	texts := []string{
		"nats.url: nats://me:hunter2@n:port", "nats.url: http://me:hunter2@n", "nats.url: nats://me:hunter2/x@n", "nats.url: nats://me:hunter2%zz@n",
		"nats.url: nats://me:hunter2,x@n", "nats.url: nats://me:hunter2", "nats: " + address, address, "nats:\n  url:" + address, "nats:\n  " + address + ": x",
		"nats: {token:hunter2}", "nats: {user: a, password: x,hunter2}", "nats: {user: a, password: x,hunter2,hunter2}", "nats.password: *hunter2", "nats.password: !hunter2", "nats.password: &hunter2",
		"nats.password: [hunter2]", "nats.password: {hunter2: 1}", "nats.password: 'hunter2", "nats.password: @hunter2", "nats.passwd: hunter2",
		"nats.password: hunter2", "nats.token: hunter2\nnats.token: hunter2", "nats.credsFile: |\n  a\n  hunter2", "nats.token: ${A:-hunter2}",
	}
	for _, key := range keysOf(settings) {
		texts = append(texts, "unknown: 1\n"+key+": "+address)
	}
	for _, key := range sourceKeys {
		texts = append(texts, "unknown: 1\nsources:\n  "+key+": "+address)
	}
	for _, text := range texts {
		if _, err := load(t, text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave %v", text, err)
		}
	}
}

func TestPrintHidesCredentials(t *testing.T) {
	for _, login := range []string{"url: 'n,nats://hunter2@m'", "url: 'tls://me:hunter2@n'", "token: hunter2", "user: me, password: hunter2"} {
		var out strings.Builder
		if err := mustLoad(t, "cluster: a\nnats: {"+login+"}").Print(&out); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), hidden) {
			t.Errorf("%s printed:\n%s", login, &out)
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "x-0: &a0 [x]\n"
	for i := range 30 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		strings.Repeat("#", MaxFileSize+1): "larger than 1 MiB",
		laughs:                             "more than 16 MiB",
		"x-a: &a " + strings.Repeat("a", 1<<19) + "\nx-b: [" + strings.Repeat("*a,", 40) + "]": "more than 16 MiB",
		"sources: [" + strings.Repeat("[],", maxShown+7) + "]":                                 "and 7 more",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}

	var big strings.Builder
	big.WriteString("x-n: &n [" + strings.Repeat("team,", 20) + "]\nsources:\n")
	for i := range 5000 {
		fmt.Fprintf(&big, "  - {name: s%d, resource: pods, namespaces: *n}\n", i)
	}
	equal(t, 5000, len(mustLoad(t, big.String()).Sources))
}

func FuzzLoad(f *testing.F) {
	for _, text := range append(examples(f), clean) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := load(t, text); err != nil {
			for _, p := range problemsOf(t, err) {
				if line := p.String(); p.Message == "" || strings.ContainsAny(line, "\n\r\x1b") {
					t.Errorf("a problem reads %q", line)
				}
			}
		}
	})
}
