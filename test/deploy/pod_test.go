package deploy

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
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
	return deploymentNamed(t, namespace, "kubewake")
}

func deploymentNamed(t *testing.T, namespace, name string) *appsv1.Deployment {
	t.Helper()
	d, err := kube.Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
	testenv.Must(t, err)
	return d
}

// admit creates a pod from a Deployment's template, as its ReplicaSet would.
func admit(t *testing.T, d *appsv1.Deployment) (*corev1.Pod, error) {
	t.Helper()
	template := d.Spec.Template
	template.GenerateName = d.Name + "-"
	return kube.Client.CoreV1().Pods(d.Namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
}

// pod does a kubelet's work for one pod: it runs the binary with the container's arguments,
// environment and volumes, under its ServiceAccount's token. Mount paths move under a
// temporary directory, and listen addresses to free loopback ports.
type pod struct {
	*testenv.Bridge
	object    *corev1.Pod
	container corev1.Container
	root      string
	// chrooted says that the process sees root as /, so that its paths stay as the chart wrote them.
	chrooted bool
}

func newPod(t *testing.T, d *appsv1.Deployment, root string) *pod {
	t.Helper()
	object, err := admit(t, d)
	testenv.Must(t, err)
	_, err = kube.Client.CoreV1().ServiceAccounts(d.Namespace).Get(t.Context(), object.Spec.ServiceAccountName, metav1.GetOptions{})
	testenv.Must(t, err)
	return &pod{object: object, container: object.Spec.Containers[0], root: root}
}

func startPod(t *testing.T, namespace string) *pod {
	t.Helper()
	return startPodIn(t, namespace, t.TempDir())
}

// startPodIn keeps the volumes in root, where a later pod finds the persistent one again.
func startPodIn(t *testing.T, namespace, root string) *pod {
	t.Helper()
	p := newPod(t, deployment(t, namespace), root)
	p.start(t)
	return p
}

// start runs the container, with further variables, and waits for its probes.
func (p *pod) start(t *testing.T, env ...string) {
	t.Helper()
	p.syncVolumes(t)
	args, served := p.args(t)
	options := testenv.BridgeOptions{Args: args, Env: append(p.env(t), env...)}
	if token := p.token(t); token != "" {
		options.Kubeconfig = kube.KubeconfigFor(t, kube.Addr, token)
	}
	p.Bridge = testenv.StartBridge(t, options)
	p.HTTP = cmp.Or(served, p.HTTP)
	p.passProbes(t)
}

// token returns the ServiceAccount's token, or nothing if the pod does without.
func (p *pod) token(t *testing.T) string {
	t.Helper()
	if !*p.object.Spec.AutomountServiceAccountToken {
		return ""
	}
	return kube.ServiceAccountToken(t, p.object.Namespace, p.object.Spec.ServiceAccountName)
}

// args returns the container's arguments, and for serve the URL that its --listen has moved to.
func (p *pod) args(t *testing.T) (args []string, served string) {
	t.Helper()
	for _, arg := range p.container.Args {
		if address, ok := strings.CutPrefix(arg, "--listen="); ok {
			p.mustBeReachable(t, p.container.Ports[0], address)
			free := testenv.FreeAddr(t)
			arg, served = "--listen="+free, "https://"+free
		}
		args = append(args, p.mapPaths(arg))
	}
	return args, served
}

func (p *pod) env(t *testing.T) (env []string) {
	t.Helper()
	for _, variable := range p.container.Env {
		if from := variable.ValueFrom; from != nil {
			if from.FieldRef == nil || from.FieldRef.FieldPath != "metadata.namespace" {
				t.Fatalf("cannot supply the variable %s", variable.Name)
			}
			variable.Value = p.object.Namespace
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

func (p *pod) mapPaths(text string) string {
	if p.chrooted {
		return text
	}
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
		testenv.Must(t, os.MkdirAll(dir, 0o755))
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
		case volume.Secret != nil:
			stored, err := core.Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
			testenv.Must(t, err)
			for name, content := range stored.Data {
				files[name] = string(content)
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
	testenv.Must(t, os.Chmod(version, 0o755))
	for name, content := range files {
		testenv.Must(t, os.WriteFile(filepath.Join(version, name), []byte(content), 0o644))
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
		if key, ok := keys[port.Name]; ok {
			p.mustBeReachable(t, port, parseYAML(t, configFile).Get(key).Str)
		}
	}
}

func (p *pod) mustBeReachable(t *testing.T, port corev1.ContainerPort, address string) {
	t.Helper()
	host, number, _ := net.SplitHostPort(address)
	if host != "" && host != "0.0.0.0" || number != strconv.Itoa(int(port.ContainerPort)) {
		t.Fatalf("the container's port %s is %d, but the program listens on %q", port.Name, port.ContainerPort, address)
	}
}

// passProbes waits until each probe succeeds. Like a kubelet, it has no token and checks no certificate.
func (p *pod) passProbes(t *testing.T) {
	t.Helper()
	client := http.Client{Timeout: testenv.Patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	_, address, _ := strings.Cut(p.HTTP, "://")
	for _, probe := range []*corev1.Probe{p.container.StartupProbe, p.container.LivenessProbe, p.container.ReadinessProbe} {
		if probe == nil {
			continue
		}
		get := probe.HTTPGet
		if port, want := get.Port.String(), p.container.Ports[0].Name; port != want {
			t.Fatalf("a probe asks port %s, want %s", port, want)
		}
		p.Eventually(t, "the probe of "+get.Path, func() error {
			response, err := client.Get(string(get.Scheme) + "://" + address + get.Path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				body, _ := io.ReadAll(response.Body)
				return fmt.Errorf("%s: %s", response.Status, body)
			}
			return nil
		})
	}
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
