package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const base = "deploy/kustomize"

// helmOnly matches what means nothing without Helm. No release would keep the checksum true.
var helmOnly = regexp.MustCompile(`(?m)^ *(# Source: |helm\.sh/chart: |app\.kubernetes\.io/managed-by: |annotations:\n *checksum/config: ).*\n`)

func TestKustomizeBaseIsTheChart(t *testing.T) {
	t.Parallel()
	rendered := output(t, template(t, external))
	const header = "# Rendered from deploy/helm/kubewake. In this repository, change the chart and run `go test ./test/deploy -update`.\n"
	files := map[string]string{"config.yaml": parseManifests(t, rendered).configFile(t)}
	for _, document := range documentStart.Split(helmOnly.ReplaceAllString(rendered, ""), -1) {
		file := "workload.yaml"
		switch parseYAML(t, document).Get("kind").Str {
		case "", "ConfigMap":
			continue
		case "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding":
			file = "rbac.yaml"
		}
		files[file] += "---\n" + strings.TrimSpace(document) + "\n"
	}
	for name, content := range files {
		generated(t, base+"/"+name, header+content)
	}
}

func kustomize(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "kustomize"), args...)
	cmd.Dir = dir
	return output(t, cmd)
}

func TestKustomizeBaseInstallsAsItIs(t *testing.T) {
	t.Parallel()
	kube.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: kubewake, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	kube.Apply(t, "", kustomize(t, inCheckout(t, base), "build"))
	_, err := admit(t, deployment(t, "kubewake"))
	testenv.Must(t, err)
}

// These are the steps of docs/install.md, in a namespace of the test's own.
func TestACopyOfTheKustomizeBaseRunsAndFailsOver(t *testing.T) {
	t.Parallel()
	broker, release, watched, dir := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t), t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS(inCheckout(t, base))))
	configFile := strings.NewReplacer(
		"cluster: prod", "cluster: staging",
		"nats://nats.nats.svc:4222", broker.URL(),
		"- changes: true\n  resource: pods", "- {resource: configmaps, namespaces: ["+watched+"]}",
	).Replace(read(t, base+"/config.yaml"))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(configFile), 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "rbac.yaml"), []byte(rbacCommand(t, configFile, release)), 0o600))
	kustomize(t, dir, "edit", "set", "image", "kubewake=registry.example.com/kubewake:v0.1.0")
	kube.Apply(t, "", strings.ReplaceAll(kustomize(t, dir, "build"), "namespace: kubewake\n", "namespace: "+release+"\n"))

	if image := deployment(t, release).Spec.Template.Spec.Containers[0].Image; image != "registry.example.com/kubewake:v0.1.0" {
		t.Errorf("the image is %s", image)
	}
	failsOver(t, testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_staging"), release, watched, stopsCleanly(t))
}
