package deploy

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

// restrictedNamespace creates a namespace that enforces the restricted Pod Security level.
func restrictedNamespace(t *testing.T) string {
	t.Helper()
	created, err := kube.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "release-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	return created.Name
}

func deployment(t *testing.T, namespace string) *appsv1.Deployment {
	t.Helper()
	d, err := kube.Client.AppsV1().Deployments(namespace).Get(t.Context(), "kubewake", metav1.GetOptions{})
	testenv.Must(t, err)
	return d
}

// admit creates a pod from the Deployment's template, as its ReplicaSet would.
func admit(t *testing.T, namespace string) (*corev1.Pod, error) {
	t.Helper()
	template := deployment(t, namespace).Spec.Template
	template.GenerateName = "kubewake-"
	return kube.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
}

// pod does a kubelet's work for one pod: it runs the binary with the container's arguments,
// environment and volumes, under its ServiceAccount's token. Mount paths move under a
// temporary directory, and listen addresses to free loopback ports.
type pod struct {
	*testenv.Bridge
	object    *corev1.Pod
	container corev1.Container
	root      string
}

func startPod(t *testing.T, namespace string) *pod {
	t.Helper()
	return startPodIn(t, namespace, t.TempDir())
}

// startPodIn keeps the volumes in root, where a later pod finds the persistent one again.
func startPodIn(t *testing.T, namespace, root string) *pod {
	t.Helper()
	object, err := admit(t, namespace)
	testenv.Must(t, err)
	p := &pod{object: object, container: object.Spec.Containers[0], root: root}
	p.syncVolumes(t)

	account := object.Spec.ServiceAccountName
	_, err = kube.Client.CoreV1().ServiceAccounts(namespace).Get(t.Context(), account, metav1.GetOptions{})
	testenv.Must(t, err)
	options := testenv.BridgeOptions{Kubeconfig: kube.KubeconfigFor(t, kube.Addr, kube.ServiceAccountToken(t, namespace, account))}
	for _, arg := range p.container.Args {
		options.Args = append(options.Args, p.mapPaths(arg))
	}
	for _, variable := range p.container.Env {
		if from := variable.ValueFrom; from != nil {
			if from.FieldRef == nil || from.FieldRef.FieldPath != "metadata.namespace" {
				t.Fatalf("cannot supply the variable %s", variable.Name)
			}
			variable.Value = namespace
		}
		options.Env = append(options.Env, variable.Name+"="+variable.Value)
	}
	p.Bridge = testenv.StartBridge(t, options)
	p.probe(t, p.container.StartupProbe)
	p.probe(t, p.container.LivenessProbe)
	p.probe(t, p.container.ReadinessProbe)
	return p
}

func (p *pod) mapPaths(text string) string {
	var pairs []string
	for _, mount := range p.container.VolumeMounts {
		pairs = append(pairs, mount.MountPath, filepath.Join(p.root, mount.MountPath))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// syncVolumes brings each mount up to date with the API server.
func (p *pod) syncVolumes(t *testing.T) {
	t.Helper()
	ctx, core, namespace := t.Context(), kube.Client.CoreV1(), p.object.Namespace
	for _, mount := range p.container.VolumeMounts {
		if mount.SubPath != "" {
			t.Fatalf("%s is mounted with subPath, which a kubelet never updates", mount.MountPath)
		}
		dir := filepath.Join(p.root, mount.MountPath)
		testenv.Must(t, os.MkdirAll(dir, 0o700))
		volume := p.object.Spec.Volumes[slices.IndexFunc(p.object.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		files := map[string]string{}
		switch {
		case volume.ConfigMap != nil:
			stored, err := core.ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			testenv.Must(t, err)
			p.checkListeners(t, stored.Data["config.yaml"])
			for name, content := range stored.Data {
				files[name] = p.mapPaths(content)
			}
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				stored, err := core.Secrets(namespace).Get(ctx, source.Secret.Name, metav1.GetOptions{})
				testenv.Must(t, err)
				for _, item := range source.Secret.Items {
					files[item.Path] = string(stored.Data[item.Key])
				}
			}
		default:
			_, err := core.PersistentVolumeClaims(namespace).Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
			testenv.Must(t, err)
			continue
		}
		swapFiles(t, dir, files)
	}
}

// swapFiles changes all files at once, as a kubelet does: each is a link through the link ..data.
func swapFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..")
	testenv.Must(t, err)
	for name, content := range files {
		testenv.Must(t, os.WriteFile(filepath.Join(version, name), []byte(content), 0o600))
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			testenv.Must(t, err)
		}
	}
	testenv.Must(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp")))
	testenv.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
}

// checkListeners makes sure that the addresses, before they are moved, could be reached at the container's ports.
func (p *pod) checkListeners(t *testing.T, configFile string) {
	t.Helper()
	keys := map[string]string{"http": "http.listen", "nats": "nats.embedded.listen"}
	for _, port := range p.container.Ports {
		address := parseYAML(t, configFile).Get(keys[port.Name]).Str
		host, number, _ := net.SplitHostPort(address)
		if host != "" && host != "0.0.0.0" || number != strconv.Itoa(int(port.ContainerPort)) {
			t.Fatalf("the container's port %s is %d, but the config listens on %q", port.Name, port.ContainerPort, address)
		}
	}
}

// probe waits until a probe succeeds.
func (p *pod) probe(t *testing.T, probe *corev1.Probe) {
	t.Helper()
	if probe == nil {
		return
	}
	if port := probe.HTTPGet.Port.String(); port != "http" {
		t.Fatalf("a probe asks port %s, want http", port)
	}
	p.Eventually(t, "the probe of "+probe.HTTPGet.Path, func() error {
		if status, body := testenv.Get(p.HTTP + probe.HTTPGet.Path); status != http.StatusOK {
			return fmt.Errorf("%d %s", status, body)
		}
		return nil
	})
}

func (p *pod) leads() bool {
	_, metrics := testenv.Get(p.HTTP + "/metrics")
	return strings.Contains(metrics, "\nkubewake_leader 1\n")
}

// exec runs a command in the container, as `kubectl exec` does, and returns its output.
func (p *pod) exec(t *testing.T, args ...string) string {
	t.Helper()
	command := p.Command(t, append([]string{"--config", p.mapPaths("/etc/kubewake/config.yaml")}, args...)...)
	if status := command.Wait(t); status != 0 {
		t.Fatalf("kubewake %s exited with %d", strings.Join(args, " "), status)
	}
	return command.Stdout()
}
