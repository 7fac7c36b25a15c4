package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/internal/testenv"
)

const chart = "deploy/helm/kubewake"

// external is the least that a release with a NATS server of its own needs, but for sources.
const external = `config: {cluster: prod, nats: {url: "nats://nats.nats.svc:4222"}}`

// helm returns a command that sees only the given kubeconfig, and none of the developer's settings.
func helm(t *testing.T, kubeconfig string, values []string, args ...string) *exec.Cmd {
	t.Helper()
	for _, text := range values {
		args = append(args, "--values", testenv.WriteFile(t, "values.yaml", text))
	}
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "helm"), args...)
	cmd.Dir = testenv.Root(t)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + kubeconfig}
	return cmd
}

// template renders the release "kubewake" in the namespace "kubewake", with no cluster.
func template(t *testing.T, values ...string) *exec.Cmd {
	t.Helper()
	return helm(t, filepath.Join(t.TempDir(), "none"), values, "template", "kubewake", chart, "--namespace", "kubewake")
}

func render(t *testing.T, values ...string) manifests {
	t.Helper()
	return parseManifests(t, output(t, template(t, values...)))
}

// install installs or upgrades the release "kubewake".
func install(t *testing.T, kubeconfig, namespace string, values ...string) {
	t.Helper()
	output(t, helm(t, kubeconfig, values, "upgrade", "--install", "kubewake", chart, "--namespace", namespace))
}

// manifests are Kubernetes objects as JSON.
type manifests []gjson.Result

var documentStart = regexp.MustCompile(`(?m)^---$`)

func parseManifests(t *testing.T, text string) manifests {
	t.Helper()
	var objects manifests
	for _, document := range documentStart.Split(text, -1) {
		if object := parseYAML(t, document); object.IsObject() {
			objects = append(objects, object)
		}
	}
	return objects
}

func parseYAML(t *testing.T, text string) gjson.Result {
	t.Helper()
	asJSON, err := yaml.YAMLToJSONStrict([]byte(text))
	testenv.Must(t, err)
	return gjson.ParseBytes(asJSON)
}

func (m manifests) ofKind(kinds ...string) manifests {
	var found manifests
	for _, object := range m {
		for _, kind := range kinds {
			if object.Get("kind").Str == kind {
				found = append(found, object)
			}
		}
	}
	return found
}

func (m manifests) only(t *testing.T, kind string) gjson.Result {
	t.Helper()
	found := m.ofKind(kind)
	if len(found) != 1 {
		t.Fatalf("%d objects of kind %s, want 1", len(found), kind)
	}
	return found[0]
}

func (m manifests) configFile(t *testing.T) string {
	t.Helper()
	return m.only(t, "ConfigMap").Get(`data.config\.yaml`).Str
}

// decode refuses fields that T does not have.
func decode[T any](t *testing.T, object gjson.Result) T {
	t.Helper()
	var value T
	decoder := json.NewDecoder(strings.NewReader(object.Raw))
	decoder.DisallowUnknownFields()
	testenv.Must(t, decoder.Decode(&value))
	return value
}
