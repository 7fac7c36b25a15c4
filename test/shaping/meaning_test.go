package shaping

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/testenv"
)

// validateLive returns the lines of `validate --live` about each source's keys, and its exit status.
func (r *rig) validateLive(sources ...string) (map[string]string, int) {
	r.t.Helper()
	options := r.options
	options.Config, options.Args = r.config(sources...), []string{"validate", "--live"}
	command, status := testenv.RunBridge(r.t, options)
	lines := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^\w+ +sources\[(\d+)\].*$`).FindAllStringSubmatch(command.Stdout(), -1) {
		lines[m[1]] += m[0]
	}
	return lines, status
}

func TestValidateLiveFailsWhatCanNeverMatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	cases := [][2]string{
		{`resource: "*.policy", drop: spec.minAvailible`, "did you mean spec.minAvailable?"},
		{`resource: "*.networking.k8s.io", excludeResources: [networking.k8s.io]`, `did you mean "*.networking.k8s.io"?`},
		{`resource: "*.core", excludeResources: [endponts, pods, services]`, "did you mean endpoints?"},
	}
	for i, c := range [][2]string{
		{`resource: deploy, drop: spec.replica`, "did you mean spec.replicas?"},
		{`resource: deploy, drop: 'spec.containers[*].env'`, "did you mean spec.template.spec.containers[*].env?"},
		{`resource: pods, keep: spec.node_name`, "did you mean spec.nodeName?"},
		{`resource: pods, drop: Spec`, "did you mean spec?"},
		{`resource: pods, drop: 'spec.containers["0"]'`, "write spec.containers[*]"},
		{`resource: services, drop: spec.selector.app.io`, `write spec.selector["app.io"]`},
		{`resource: pods, filter: 'object.status.phaze == "Failed"'`, "did you mean status.phase?"},
		{`resource: pods, filter: 'object.status.phase != "Completed"'`, "one of Failed, Pending"},
		{`resource: pods, filter: 'object.spec.containers.image == "a"'`, "exists("},
		{`resource: pods, filter: 'object.spec.containers.exists(c, has(c.imag))'`, "did you mean spec.containers[*].image?"},
		{`resource: pods, filter: 'object.spec.nodeName == null'`, "!has("},
		{`resource: pods, filter: 'object.kind == "pod"'`, `it is "Pod"`},
		{`resource: deploy, filter: 'object.spec.replicas == "3"'`, "without quotes"},
		{`resource: pods, fieldSelector: status.phase=running`, "one of Failed, Pending"},
	} {
		cases = append(cases, [2]string{fmt.Sprintf("name: s%d, %s", i, c[0]), c[1]})
	}
	var sources []string
	for _, c := range cases {
		sources = append(sources, c[0])
	}
	lines, status := r.validateLive(sources...)
	for i, c := range cases {
		if got := lines[fmt.Sprint(i)]; !strings.HasPrefix(got, "FAIL") || !strings.Contains(got, c[1]) || status != 1 {
			t.Errorf("%s: status %d\n got %s\nwant %s", c[0], status, got, c[1])
		}
	}
}

func TestValidateLivePassesWhatCanMatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	lines, status := r.validateLive(
		`resource: jobs, name: failed, filter: 'object.status.failed > 0'`,
		`resource: "*.batch", drop: spec.schedule`,
		`resource: pods, drop: [spec.containers.env, 'spec.*.resources.limits["a.io/b"]', 'metadata.annotations[*]', metadata.managedFields.fieldsV1.x], fieldSelector: 'spec.nodeName!=,status.phase=Failed'`,
		`resource: pods, name: filtered, filter: 'object.status.containerStatuses.exists(c, c.restartCount > 3.5 && !c.ready) ||
			object.?spec.?nodeName.orValue("") in ["a"] || object.spec.containers[0].resources.limits.exists(k, k == "cpu") ||
			object.spec.containers.all(i, c, c.livenessProbe.httpGet.port == 80) || object.status.phase in ["Failed", "Pending"]'`,
		`resource: events, filter: 'object.eventTime == null', fieldSelector: source=kubelet`,
		`resource: crd, drop: spec.versions.schema.openAPIV3Schema.properties.spec.description`,
		`resource: "*", drop: status, excludeResources: [secrets, "*.flowcontrol.apiserver.k8s.io", jobs, pods, crd]`)
	if want := "warn  sources[0].resource: this source takes jobs.batch away"; status != 0 || len(lines) != 1 || !strings.HasPrefix(lines["0"], want) {
		t.Errorf("status %d, and the lines %q; want only %s", status, lines, want)
	}
}

func TestACRDsSchemaJudgesItsPaths(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	widgets, source := r.widgets()
	r.putWidget("w", "spec: {size: 1}")
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	r.patch(crds, "", widgets.GroupResource().String(), `{"spec":{"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":
		{"type":"object","properties":{"spec":{"type":"object","properties":{
			"size":{"x-kubernetes-int-or-string":true},
			"shards":{"type":"array","items":{"type":"string"}},
			"pages":{"type":"object","additionalProperties":{"type":"string"}},
			"free":{"type":"object","x-kubernetes-preserve-unknown-fields":true,"properties":{"a":{"type":"string"}}}}}}}}}]}}`)
	testenv.Eventually(t, "the schema to be published", func() error {
		document, err := kube.Client.CoreV1().RESTClient().Get().AbsPath("/openapi/v3/apis", widgets.Group, "v1").DoRaw(t.Context())
		if err == nil && !strings.Contains(string(document), `"shards"`) {
			err = errors.New("it is the old one")
		}
		return err
	})

	const fine = `resource: widgets.$NS.example.com, filter: 'object.spec.size == 1 || object.spec.size == "1%"', drop: [metadata.labels.a, spec.pages.404, spec.free.b.c`
	if lines, status := r.validateLive(fine + "]"); status != 0 || len(lines) > 0 {
		t.Errorf("status %d, and the lines %q", status, lines)
	}
	const wrong, fix = fine + ", spec.shards.0]", "write spec.shards[*]"
	if lines, status := r.validateLive(wrong); status != 1 || !strings.Contains(lines["0"], fix) {
		t.Errorf("status %d, and the lines %q", status, lines)
	}

	r.start(1, wrong)
	r.expect(0, source, "begin initial full, snapshot w, end initial full gap")
	r.bridge.WaitLog(t, fix)
}
