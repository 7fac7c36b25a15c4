//go:build release && linux

package deploy

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

// image is this machine's image in an OCI layout. It is read as the specification says, not with the library that wrote it.
type image struct {
	config gjson.Result
	// layers are the paths of tar files, lowest first.
	layers []string
}

func readImage(t *testing.T, layout string) image {
	t.Helper()
	// blob returns the path and content of what a descriptor points at, once that has proved to fit.
	blob := func(descriptor gjson.Result, mediaType string) (string, gjson.Result) {
		digest := descriptor.Get("digest").Str
		path := filepath.Join(layout, "blobs", strings.Replace(digest, ":", "/", 1))
		content, err := os.ReadFile(path)
		testenv.Must(t, err)
		if fmt.Sprintf("sha256:%x", sha256.Sum256(content)) != digest || descriptor.Get("size").Int() != int64(len(content)) ||
			descriptor.Get("mediaType").Str != "application/vnd.oci.image."+mediaType {
			t.Fatalf("%s does not describe its blob, or is no %s", descriptor, mediaType)
		}
		return path, gjson.ParseBytes(content)
	}
	top, err := os.ReadFile(filepath.Join(layout, "index.json"))
	testenv.Must(t, err)
	_, index := blob(gjson.GetBytes(top, "manifests.0"), "index.v1+json")
	_, manifest := blob(index.Get(fmt.Sprintf("manifests.#(platform.architecture==%q)", runtime.GOARCH)), "manifest.v1+json")
	_, config := blob(manifest.Get("config"), "config.v1+json")
	found := image{config: config.Get("config")}
	for _, layer := range manifest.Get("layers").Array() {
		path, _ := blob(layer, "layer.v1.tar+gzip")
		found.layers = append(found.layers, path)
	}
	return found
}

// container is a pod's process with the image's files as its root, its user, and nothing else of this machine's
// but the network.
type container struct {
	*pod
	image    image
	uid, gid int
	environ  []string
}

// create unpacks the image for a Deployment's pod, and adds what a kubelet would: volumes, token and variables.
func (i image) create(t *testing.T, namespace, name string) *container {
	t.Helper()
	c := &container{pod: newPod(t, deploymentNamed(t, namespace, name), t.TempDir()), image: i}
	c.chrooted = true
	if _, err := fmt.Sscanf(i.config.Get("User").Str, "%d:%d", &c.uid, &c.gid); err != nil || c.uid == 0 {
		t.Fatalf("the image's user is %s, and runAsNonRoot needs a number other than 0", i.config.Get("User"))
	}
	if chart := c.object.Spec.SecurityContext; *chart.RunAsUser != int64(c.uid) || *chart.RunAsGroup != int64(c.gid) {
		t.Fatalf("the chart runs as %d:%d, and the image as %d:%d", *chart.RunAsUser, *chart.RunAsGroup, c.uid, c.gid)
	}
	// With a strict umask, the directories that the test makes would shut out the image's user.
	defer syscall.Umask(syscall.Umask(0o022))
	testenv.Must(t, os.Chmod(c.root, 0o755))
	for _, layer := range i.layers {
		run(t, c.root, nil, "tar", "-xpzf", layer)
	}
	c.syncVolumes(t)
	if token := c.token(t); token != "" {
		dir := filepath.Join(c.root, "var/run/secrets/kubernetes.io/serviceaccount")
		testenv.Must(t, os.MkdirAll(dir, 0o755))
		swapFiles(t, dir, map[string]string{"token": token, "ca.crt": string(kube.CA), "namespace": namespace})
	}
	host, port, err := net.SplitHostPort(kube.Addr)
	testenv.Must(t, err)
	// A runtime sets HOME to / for a user who is not in /etc/passwd.
	c.environ = slices.Concat(texts(i.config.Get("Env")), c.env(t), []string{"HOME=/", "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port})
	return c
}

// sealRoot stands in for readOnlyRootFilesystem: the user can write nowhere but in a claim's volume.
func (c *container) sealRoot(t *testing.T) {
	t.Helper()
	setDirs := func(mode fs.FileMode) {
		testenv.Must(t, filepath.WalkDir(c.root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			return os.Chmod(path, mode)
		}))
	}
	setDirs(0o555)
	t.Cleanup(func() { setDirs(0o755) })
	for _, volume := range c.object.Spec.Volumes {
		for _, mount := range c.container.VolumeMounts {
			if volume.PersistentVolumeClaim != nil && mount.Name == volume.Name {
				testenv.Must(t, os.Chmod(filepath.Join(c.root, mount.MountPath), 0o777))
			}
		}
	}
}

// launch starts a command line in the container. Without root's rights, a user namespace supplies the image's user.
func (c *container) launch(t *testing.T, argv ...string) *testenv.Process {
	t.Helper()
	attributes := &syscall.SysProcAttr{Chroot: c.root, Credential: &syscall.Credential{Uid: uint32(c.uid), Gid: uint32(c.gid)}}
	if os.Geteuid() != 0 {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: c.uid, HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: c.gid, HostID: os.Getegid(), Size: 1}}
	}
	return testenv.StartProcess(t, &exec.Cmd{Path: argv[0], Args: argv, Dir: c.image.config.Get("WorkingDir").Str, Env: c.environ, SysProcAttr: attributes})
}

// boot runs the entry point with the container's arguments, on free loopback ports, and waits for its probes.
func (c *container) boot(t *testing.T, env ...string) {
	t.Helper()
	c.sealRoot(t)
	args, served := c.args(t)
	c.Bridge = &testenv.Bridge{HTTP: served}
	if served == "" {
		address := testenv.FreeAddr(t)
		c.HTTP = "http://" + address
		env = append(env, "KUBEWAKE_HTTP_LISTEN="+address)
	}
	c.environ = append(c.environ, env...)
	c.Process = c.launch(t, append(texts(c.image.config.Get("Entrypoint")), args...)...)
	c.passProbes(t)
}

// kubewake runs the program as `kubectl exec -- kubewake` would, by the image's PATH.
func (c *container) kubewake(t *testing.T, args ...string) *testenv.Process {
	t.Helper()
	dir := strings.TrimPrefix(c.image.config.Get(`Env.#(%"PATH=*")`).Str, "PATH=")
	return c.launch(t, append([]string{dir + "/kubewake", "--config", "/etc/kubewake/config.yaml"}, args...)...)
}

func (c *container) succeeds(t *testing.T, args ...string) string {
	t.Helper()
	command := c.kubewake(t, args...)
	if status := command.Wait(t); status != 0 {
		t.Fatalf("kubewake %s exited with %d", strings.Join(args, " "), status)
	}
	return command.Stdout()
}

// behindTLS returns an https URL for the receiver, and a way to add its issuer to a container's roots. A delivery there
// shows that the program reads the file in which the image has its roots.
func behindTLS(t *testing.T, receiver *testenv.Receiver) (address string, trust func(*container)) {
	t.Helper()
	target, err := url.Parse(receiver.URL)
	testenv.Must(t, err)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(front.Close)
	return front.URL, func(c *container) {
		path := filepath.Join(c.root, "etc/ssl/certs/ca-certificates.crt")
		roots, err := os.ReadFile(path)
		testenv.Must(t, err)
		if n := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); n < 80 {
			t.Errorf("the image has %d CA roots", n)
		}
		testenv.Must(t, os.WriteFile(path, append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})...), 0))
	}
}

func TestReleaseImage(t *testing.T) {
	clone, commit := taggedClone(t)
	// Another architecture would be compiled for minutes, and could not run here. tools/image tests the packing of several.
	run(t, clone, []string{"MAKEFLAGS="}, "make", "image", "ARCHS="+runtime.GOARCH, "PUSH=", "VERSION="+testTag)
	built := readImage(t, filepath.Join(clone, "bin", "image"))

	// The name goes into the paths of values files, which Helm would split at a comma.
	t.Run("with a route and serve on a NATS server", func(t *testing.T) {
		broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "authorization {user: bridge, password: from-a-secret}"})
		release, watched, receiver := restrictedNamespace(t), kube.Namespace(t), testenv.StartReceiver(t)
		hook, trust := behindTLS(t, receiver)
		kube.Apply(t, release, "{apiVersion: v1, kind: Secret, metadata: {name: files}, stringData: {password: from-a-secret, hook: '"+hook+"'}}")
		client := serveSecrets(t, release)
		install(t, kube.Kubeconfig(t), release, watching(broker, watched), serving, `
config: {nats: {user: bridge}, routes: [{name: all, webhook: {urlFile: hook}}]}
natsSecrets: {password: {name: files, key: password}}
routeSecrets: {hook: {name: files, key: hook}}`)

		bridge := built.create(t, release, "kubewake")
		trust(bridge)
		bridge.boot(t)
		stream := testenv.ReadStream(t, broker.Connect(t, nats.UserInfo("bridge", "from-a-secret")), "KUBEWAKE_prod")
		publishes(t, stream, watched, "settings")
		delivers(t, bridge.Process, receiver, watched)
		tellsHistory(t, stream, watched, "settings", func(args ...string) *testenv.Process { return bridge.kubewake(t, args...) })
		bridge.succeeds(t, "validate", "--live")
		mustNameTheRelease(t, bridge.succeeds(t, "version"), commit)

		server := built.create(t, release, "kubewake-serve")
		server.boot(t)
		client.Host = server.HTTP
		serves(t, server.Process, client, watched, "settings")
		stopsCleanly(t)(server.pod)
		stopsCleanly(t)(bridge.pod)
	})

	t.Run("with the embedded server", func(t *testing.T) {
		release, watched, address := restrictedNamespace(t), kube.Namespace(t), testenv.FreeAddr(t)
		client := serveSecrets(t, release)
		install(t, kube.Kubeconfig(t), release, serving, "{embedded: {enabled: true}, config: {sources: [{resource: configmaps, namespaces: ["+watched+"]}]}}")
		secret, err := kube.Client.CoreV1().Secrets(release).Get(t.Context(), "kubewake-nats", metav1.GetOptions{})
		testenv.Must(t, err)

		bridge := built.create(t, release, "kubewake")
		bridge.boot(t, "KUBEWAKE_NATS_EMBEDDED_LISTEN="+address)
		conn := testenv.Connect(t, "nats://"+address, nats.UserInfo("kubewake", string(secret.Data["password"])))
		publishes(t, testenv.ReadStream(t, conn, "KUBEWAKE_local"), watched, "settings")
		bridge.succeeds(t, "status", "--check")

		// The Service's name resolves only in a cluster.
		server := built.create(t, release, "kubewake-serve")
		server.boot(t, "KUBEWAKE_NATS_URL=nats://"+address)
		client.Host = server.HTTP
		serves(t, server.Process, client, watched, "settings")
		stopsCleanly(t)(bridge.pod)

		stored, err := os.Stat(filepath.Join(bridge.root, "var/lib/kubewake/jetstream"))
		testenv.Must(t, err)
		if owner := int(stored.Sys().(*syscall.Stat_t).Uid); owner == 0 || os.Geteuid() == 0 && owner != bridge.uid {
			t.Errorf("the stream was written by user %d", owner)
		}
	})
}
