package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

// load reads a rendered config as the bridge does.
func load(t *testing.T, objects manifests) *config.Config {
	t.Helper()
	loaded, err := config.Load(config.Input{Path: testenv.WriteFile(t, "config.yaml", objects.configFile(t)), PathGiven: true, NeedSources: true})
	testenv.Must(t, err)
	return loaded
}

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	output(t, helm(t, filepath.Join(t.TempDir(), "none"), []string{external}, "lint", "--strict", chart))
}

// keysOf returns the paths of a JSON Schema's properties.
func keysOf(schema gjson.Result) []string {
	var keys []string
	for name, property := range schema.Get("properties").Map() {
		keys = append(keys, name)
		for _, inner := range keysOf(property) {
			keys = append(keys, name+"."+inner)
		}
	}
	slices.Sort(keys)
	return keys
}

func TestValuesSchemaHasEveryConfigKey(t *testing.T) {
	t.Parallel()
	file, values := gjson.Parse(read(t, "config.schema.json")), gjson.Parse(read(t, chart+"/values.schema.json"))
	for _, pair := range [][2]gjson.Result{
		{file, values.Get("properties.config")},
		{file.Get("$defs.source"), values.Get("definitions.source")},
	} {
		if diff := cmp.Diff(keysOf(pair[0]), keysOf(pair[1])); diff != "" || !pair[1].Exists() {
			t.Errorf("(-config.schema.json +values.schema.json):\n%s", diff)
		}
	}
}

func TestDefaultsAreHighlyAvailableAndLockedDown(t *testing.T) {
	t.Parallel()
	objects := render(t, external)
	pod := objects.only(t, "Deployment").Get("spec.template.spec")
	for path, want := range map[string]string{
		"enableServiceLinks":                                    "false",
		"securityContext.runAsNonRoot":                          "true",
		"containers.0.securityContext.readOnlyRootFilesystem":   "true",
		"containers.0.securityContext.capabilities":             `{"drop":["ALL"]}`,
		"containers.0.securityContext.allowPrivilegeEscalation": "false",
		"containers.0.livenessProbe.httpGet.path":               "/healthz",
		"containers.0.readinessProbe.httpGet.path":              "/readyz",
		"topologySpreadConstraints.0.topologyKey":               "kubernetes.io/hostname",
	} {
		if got := pod.Get(path).String(); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	if budget := objects.only(t, "PodDisruptionBudget").Get("spec.maxUnavailable").Int(); budget != 1 {
		t.Errorf("%d pods may be evicted at once, want 1", budget)
	}
	if !load(t, objects).LeaderElection.Enabled {
		t.Error("election is off")
	}
}

func TestSelectorsFindThePodsAndTheMetricsPort(t *testing.T) {
	t.Parallel()
	objects := render(t, external, `
podLabels: {app.kubernetes.io/name: other}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true}`)
	pod, service := objects.only(t, "Deployment").Get("spec.template"), objects.only(t, "Service")
	monitor := objects.only(t, "ServiceMonitor").Get("spec")
	for name, pair := range map[string][2]gjson.Result{
		"Service":             {service.Get("spec.selector"), pod},
		"PodDisruptionBudget": {objects.only(t, "PodDisruptionBudget").Get("spec.selector.matchLabels"), pod},
		"NetworkPolicy":       {objects.only(t, "NetworkPolicy").Get("spec.podSelector.matchLabels"), pod},
		"spread":              {pod.Get("spec.topologySpreadConstraints.0.labelSelector.matchLabels"), pod},
		"ServiceMonitor":      {monitor.Get("selector.matchLabels"), service},
	} {
		selector, labels := pair[0].Map(), pair[1].Get("metadata.labels").Map()
		if len(selector) == 0 {
			t.Errorf("%s selects everything", name)
		}
		for key, value := range selector {
			if labels[key].Str != value.Str {
				t.Errorf("%s selects %s=%s, but the label is %q", name, key, value, labels[key])
			}
		}
	}
	target := service.Get(fmt.Sprintf("spec.ports.#(name==%s).targetPort", monitor.Get("endpoints.0.port").Raw))
	if port := pod.Get(fmt.Sprintf("spec.containers.0.ports.#(name==%s).containerPort", target.Raw)); ":"+port.Raw != load(t, objects).HTTP.Listen {
		t.Errorf("the ServiceMonitor ends at port %q", port)
	}
}

func TestGoMemLimitFollowsTheMemoryLimit(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"{}":                                            {"460MiB"},
		"resources: {limits: {memory: 1.5Gi}}":          {"1382MiB"},
		"resources: {limits: {memory: 2G}}":             {"1716MiB"},
		"resources: {limits: {memory: 1073741824}}":     {"921MiB"},
		"resources: {limits: null}":                     nil,
		"extraEnv: [{name: GOMEMLIMIT, value: 100MiB}]": {"100MiB"},
	} {
		got := render(t, external, values).only(t, "Deployment").Get(`spec.template.spec.containers.0.env.#(name=="GOMEMLIMIT")#.value`)
		if diff := cmp.Diff(want, texts(got)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", values, diff)
		}
	}
}

func TestEachSecretReachesItsConfigKey(t *testing.T) {
	t.Parallel()
	for values, file := range map[string]func(config.NATS) string{
		"natsSecrets: {creds: {name: s, key: k}}":                                  func(n config.NATS) string { return n.CredsFile },
		"natsSecrets: {nkey: {name: s, key: k}}":                                   func(n config.NATS) string { return n.NKeyFile },
		"natsSecrets: {token: {name: s, key: k}}":                                  func(n config.NATS) string { return n.TokenFile },
		"{natsSecrets: {password: {name: s, key: k}}, config: {nats: {user: u}}}":  func(n config.NATS) string { return n.PasswordFile },
		"natsSecrets: {tlsCA: {name: s, key: k}, token: {name: other, key: x}}":    func(n config.NATS) string { return n.TLS.CAFile },
		"natsSecrets: {tlsCert: {name: s, key: k}, tlsKey: {name: other, key: x}}": func(n config.NATS) string { return n.TLS.CertFile },
		"natsSecrets: {tlsCert: {name: other, key: x}, tlsKey: {name: s, key: k}}": func(n config.NATS) string { return n.TLS.KeyFile },
	} {
		objects := render(t, external, values)
		pod := objects.only(t, "Deployment").Get("spec.template.spec")
		mounted := pod.Get(`containers.0.volumeMounts.#(name=="nats").mountPath`).Str + "/" +
			pod.Get(`volumes.#(name=="nats").projected.sources.#(secret.name=="s").secret.items.#(key=="k").path`).Str
		if got := file(load(t, objects).NATS); got != mounted {
			t.Errorf("%s: the config reads %q, but the Secret is at %q", values, got, mounted)
		}
	}
}

func TestEmbeddedServerTakesAnExistingPassword(t *testing.T) {
	t.Parallel()
	objects := render(t, "{embedded: {enabled: true}, natsSecrets: {password: {name: mine, key: k}}}")
	if extra := objects.ofKind("Secret", "PodDisruptionBudget", "Role"); len(extra) > 0 {
		t.Errorf("rendered without need: %v", extra)
	}
	if got := objects.only(t, "Deployment").Get(`spec.template.spec.volumes.#(name=="nats").projected.sources.0.secret.name`).Str; got != "mine" {
		t.Errorf("the password comes from Secret %q", got)
	}
}

func TestConfigSurvivesHelmsYAML(t *testing.T) {
	t.Parallel()
	const filter = "object.spec.nodeName == \"{{ a }}\" ||\n  object.kind == 'b: #c'"
	got := load(t, render(t, external, fmt.Sprintf(`
config:
  nats: {stream: {maxBytes: 10737418240}}
  sources: [{resource: pods, namespaces: ["0123", "no"], labelSelector: {app.kubernetes.io/Name: Web}, filter: %q}]`, filter)))
	source := got.Sources[0]
	if got.NATS.Stream.MaxBytes != 10<<30 || !cmp.Equal(source.Namespaces, []string{"0123", "no"}) ||
		source.LabelSelector != "app.kubernetes.io/Name=Web" || source.Filter != filter {
		t.Errorf("maxBytes %d, source %+v", got.NATS.Stream.MaxBytes, source)
	}
}

func TestSecurityKeysReachTheConfig(t *testing.T) {
	t.Parallel()
	got := load(t, render(t, external, `{natsSecrets: {tlsCA: {name: s, key: k}},
		config: {nats: {tls: {handshakeFirst: true}}, sources: [{resource: secrets, secretAnnotations: [a.io/b]}]}}`))
	if tls := got.NATS.TLS; !tls.HandshakeFirst || tls.CAFile == "" || !cmp.Equal(got.Sources[0].SecretAnnotations, []string{"a.io/b"}) {
		t.Errorf("TLS %+v, source %+v", tls, got.Sources[0])
	}
}

func TestNetworkPolicyOpensThePortsInUse(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`config: {cluster: a, nats: {url: "tls://a:7422, nats://b, ws://[fd00::1]/x"}}`: "in [8080] out [53,5353,53,5353,443,6443,8443,7422,4222,80]",
		`config: {cluster: a, nats: {url: ["wss://a", "nats://b:4223"]}}`:               "in [8080] out [53,5353,53,5353,443,6443,8443,4223]",
		"embedded: {enabled: true}": "in [8080,4222] out [53,5353,53,5353,443,6443,8443]",
		"{embedded: {enabled: true}, networkPolicy: {egress: [{ports: [{port: 16443}]}]}}": "in [8080,4222] out [16443]",
	} {
		spec := render(t, "networkPolicy: {enabled: true}", values).only(t, "NetworkPolicy").Get("spec")
		if got := fmt.Sprintf("in %s out %s", spec.Get("ingress.0.ports.#.port"), spec.Get("egress.0.ports.#.port")); got != want {
			t.Errorf("%s: %s, want %s", values, got, want)
		}
	}
}

func TestBadValuesFailWithTheFix(t *testing.T) {
	t.Parallel()
	const embedded = "embedded: {enabled: true}"
	const mounted = "extraVolumeMounts: [{name: vault, mountPath: /vault}]"
	for _, c := range []struct{ base, values, want string }{
		{"", "{}", "embedded.enabled=true"},
		{"", `config: {nats: {url: "nats://a"}}`, "set config.cluster"},
		{external, embedded, "remove one"},
		{external, "config: {sources: []}", "config.sources is empty"},
		{external, "config: {nats: {user: u, password: hunter2}}", "set natsSecrets.password"},
		{external, "config: {nats: {token: hunter2}}", "set natsSecrets.token"},
		{external, `config: {nats: {url: "nats://u:hunter2@a"}}`, "holds a credential"},
		{external, `config: {nats: {url: ["nats://a", "nats://hunter2@b"]}}`, "holds a credential"},
		{external, "config: {nats: {stream: {maxAge: 24}}}", "/config/nats/stream/maxAge"},
		{external, "config: {nats: {tls: {caFile: /ca.crt}}}", "set natsSecrets.tlsCA"},
		{external, "config: {leaderElection: {enabled: false}}", "config.leaderElection follows"},
		{external, `config: {http: {listen: ":9090"}}`, "config.http.listen follows"},
		{external, "natsSecrets: {creds: {name: s}}", "missing property 'key'"},
		{external, "natsSecrets: {password: {name: s, key: k}}", "set config.nats.user"},
		{external, "natsSecrets: {tlsCert: {name: s, key: k}}", "set both"},
		{external, "natsSecrets: {creds: {name: s, key: k}, token: {name: s, key: k}}", "keep one"},
		{external, "extraEnv: [{name: KUBEWAKE_CLUSTER, value: b}]", "set it under config"},
		{external, "serviceAccount: {create: false}", "set serviceAccount.name"},
		{external, "resources: {limits: {memory: 512m}}", "write it like 512Mi"},
		{external, "serviceAccount: {create: false, name: a, annotations: {a: b}}", "on your own ServiceAccount"},
		{external, "rbac: {create: false, extraRules: [{verbs: [get]}]}", "put rbac.extraRules in your own"},
		{external, "commonLabels: {version: 1}", "want string"},
		{external, "extraVolumes: [{name: config}]", "rename it"},
		{external, "extraVolumeMounts: [{name: a}]", "missing property 'mountPath'"},
		{external, "{" + mounted + ", config: {nats: {credsFile: /vault-2/creds}}}", "a path under one of extraVolumeMounts"},
		{external, "{" + mounted + ", config: {nats: {credsFile: /vault/../creds}}}", "a path under one of extraVolumeMounts"},
		{external, "{" + mounted + ", config: {nats: {credsFile: /vault/a}}, natsSecrets: {creds: {name: s, key: k}}}", "remove one"},
		{external, "{" + mounted + ", config: {nats: {credsFile: /vault/a}}, natsSecrets: {token: {name: s, key: k}}}", "keep one"},
		{embedded, "{" + mounted + ", config: {nats: {credsFile: /vault/a}}}", "takes only natsSecrets.password"},
		{external, "serve: {enabled: true, tokenSecret: {name: s, key: k}}", "set serve.tlsSecret"},
		{external, "serve: {enabled: true, tlsSecret: s}", "set serve.tokenSecret"},
		{external, "serve: {enabled: true, tlsSecret: s, tokenSecret: {name: s}}", "missing property 'key'"},
		{external, "serve: {enabled: true, tlsSecret: s, tokenSecret: {name: s, key: k}, nats: {token: hunter2}}", "set serve.natsSecrets.token"},
		{external, "replicas: 3", "'replicas' not allowed"},
		{embedded, "natsSecrets: {token: {name: s, key: k}}", "remove natsSecrets.token"},
		{embedded, "config: {nats: {tls: {handshakeFirst: true}}}", "remove config.nats.tls.handshakeFirst"},
		{embedded, "config: {nats: {stream: {replicas: 3}}}", "remove config.nats.stream.replicas"},

		// Each of these would get wider or other rights than the bridge needs.
		{external, "config: {sources: [{resource: pods, Namespaces: [a]}]}", "'Namespaces' not allowed"},
		{external, "config: {sources: [{resource: pods, namespaces: []}]}", "/config/sources/0/namespaces"},
		{external, "config: {sources: [{resource: pods, namespaces: [no]}]}", "want string"},
		{external, "config: {sources: [{resource: pods}, {resource: certificates}]}", "config.sources[1]: the chart cannot derive rights"},
		{external, "config: {sources: [{resource: certificate.cert-manager.io}]}", "plural and its whole group"},
		{external, "config: {sources: [{resource: certificates.cert-manager}]}", "plural and its whole group"},
		{external, `config: {sources: [{resource: "*"}]}`, "accept that with rbac.allowReadAll=true"},
		{external, `config: {sources: ["*.*"]}`, "read every Secret"},
		{external, `{rbac: {allowReadAll: true}, config: {sources: ["*.core"]}}`, "read every Secret"},
		{external, "rbac: {extraRules: [{verbs: [get], resources: [secrets], resourceName: [a]}]}", "'resourceName' not allowed"},
		{external, "config: {sources: [{resource: nodes, namespaces: [a]}]}", "nodes is cluster-scoped"},
		{external, "rbac: {namespaced: true}", "config.sources[0]: rbac.namespaced allows no cluster-wide right"},
		{external, "{rbac: {namespaced: true}, config: {sources: [{resource: pods, namespaceSelector: {}}]}}", "list its namespaces"},
	} {
		said, err := template(t, c.base, c.values).CombinedOutput()
		if err == nil || !strings.Contains(string(said), c.want) || strings.Contains(string(said), "hunter2") {
			t.Errorf("%s: want a failure with %q and no credential, got %v:\n%.600s", c.values, c.want, err, said)
		}
	}
}

func TestTheDocsValuesRenderAndAreComplete(t *testing.T) {
	t.Parallel()
	page := read(t, "docs/install.md")
	examples := regexp.MustCompile("(?s)```yaml\n# values.yaml\n(.*?)```").FindAllStringSubmatch(page+read(t, "docs/operations.md"), -1)
	if len(examples) == 0 {
		t.Error("no example of values")
	}
	for _, example := range examples {
		objects := render(t, external, example[1])
		load(t, slices.DeleteFunc(objects, func(o gjson.Result) bool { return o.Get("metadata.name").Str == "kubewake-serve" }))
	}
	for name := range parseYAML(t, read(t, chart+"/values.yaml")).Map() {
		if !regexp.MustCompile("(?m)^\\|[^|]*`" + name + "[`.]").MatchString(page) {
			t.Errorf("docs/install.md has no row for the value %s", name)
		}
	}
}
