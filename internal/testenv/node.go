package testenv

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeName is the name of the cluster's only node.
const NodeName = "node"

// HostIP is the address at which pods reach a server that a test starts on it.
const HostIP = "10.244.255.1"

const (
	containerdSocket = "/run/containerd/containerd.sock"
	podRange         = "10.244.0.0/24"
	cniPlugins       = "/usr/lib/cni"
)

// Audited is a namespace that one test may create.
const Audited = "audited"

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules: [{level: RequestResponse, namespaces: [` + Audited + `], verbs: [create, update, patch, delete]}]
`

// Node is a one-node cluster: a [Kube] with controllers, a scheduler, kube-proxy, a kubelet and containerd.
// It has the image [Busybox], and can pull none. There is no cluster DNS: reach a Service by its address.
type Node struct {
	*Kube
	// AuditLog is the path of the API server's, which has the writes in the namespace [Audited].
	AuditLog string
	// env is the environment of kubectl and helm.
	env []string
}

// MainOnNode is [Main] for tests that share a [Node]. It needs root.
//
// The tests, the node and all that they start run in a sandbox with its own loopback and no route out.
// So nothing can be downloaded there, and the tools are found first.
func MainOnNode(m interface{ Run() int }, setup func(TB, *Node)) {
	if inSandbox() {
		Main(m, func(t TB) {
			furnishSandbox(t)
			setup(t, startNode(t))
		})
	}
	tests := 0
	os.Exit(max(Run(func(t TB) { tests = runInSandbox(t, nodeEnvironment(t)) }), tests))
}

// nodeEnvironment checks that the machine can run a node, and returns an environment that names each tool.
func nodeEnvironment(t TB) []string {
	if os.Geteuid() != 0 {
		t.Fatalf("a node needs root")
	}
	for _, program := range []string{"containerd", "ctr", "runc", "ip", "iptables", "busybox", cniPlugins + "/ptp"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v\nOn Debian: apt-get install containerd runc iproute2 iptables busybox-static containernetworking-plugins", err)
		}
	}
	env := append(os.Environ(), toolVariable("binary")+"="+Binary(t))
	for _, name := range []string{"etcd", "nats-server", "helm", "weed"} {
		env = append(env, toolVariable(name)+"="+Tool(t, name))
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl"} {
		env = append(env, toolVariable(name)+"="+filepath.Join(Tool(t, "kubernetes"), name))
	}
	return env
}

func startNode(t TB) *Node {
	// Not t.TempDir: this holds mounts until the sandbox ends, and is removed from outside.
	dir := filepath.Join(os.TempDir(), "node")
	Must(t, os.Mkdir(dir, 0o755))
	start := func(program string, args ...string) *Process {
		var s server
		s.ownedBy(t)
		cmd := exec.Command(program, args...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		s.current = launch(t, cmd)
		return s.current
	}

	containerd := start("containerd", "--config", containerdConfig(t, dir))
	auditLog := filepath.Join(dir, "audit.log")
	// The second address is that of the Service "kubernetes".
	n := &Node{Kube: startKube(t, []net.IP{net.ParseIP(HostIP), net.ParseIP("10.0.0.1")}, []string{
		"--advertise-address=" + HostIP, "--kubelet-preferred-address-types=InternalIP", "--allow-privileged",
		"--audit-log-path=" + auditLog, "--audit-log-maxsize=0", "--audit-policy-file=" + WriteFile(t, "audit.yaml", auditPolicy),
	}), AuditLog: auditLog}
	kubeconfig := n.KubeconfigFor(t, n.Addr, n.systemToken())
	n.env = []string{"KUBECONFIG=" + n.Kubeconfig(t), "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	containerd.Eventually(t, "containerd to answer", func() error { return ctr("version").Run() })
	n.ImportImage(t, busyboxArchive(t))

	start(Tool(t, "kube-controller-manager"), "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--service-account-private-key-file="+n.accountKey,
		"--root-ca-file="+WriteFile(t, "ca.crt", string(n.CA)), "--flex-volume-plugin-dir=/run/plugins",
		"--kube-api-qps=200", "--kube-api-burst=400")
	start(Tool(t, "kube-scheduler"), "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0")
	// The size of the connection table is the whole machine's, so kube-proxy must leave it alone.
	start(Tool(t, "kube-proxy"), "--kubeconfig="+kubeconfig, "--cluster-cidr="+podRange, "--conntrack-max-per-core=0", "--oom-score-adj=0")
	kubelet := start(Tool(t, "kubelet"), "--kubeconfig="+kubeconfig, "--config="+WriteFile(t, "kubelet.yaml", kubeletConfig),
		"--root-dir="+filepath.Join(dir, "kubelet"), "--node-ip="+HostIP)
	kubelet.Eventually(t, "the node to take pods", func() error { return n.takesPods(t) })
	return n
}

func (n *Node) takesPods(t TB) error {
	node, err := n.Client.CoreV1().Nodes().Get(t.Context(), NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("it has the taints %v", node.Spec.Taints)
	}
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return errors.New("it is not ready")
	}
	return n.hasDefaultAccount(t, metav1.NamespaceDefault)
}

func containerdConfig(t TB, dir string) string {
	network := WriteFile(t, "pods.conflist", `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
		"ipam": {"type": "host-local", "subnet": "`+podRange+`", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	return WriteFile(t, "containerd.toml", fmt.Sprintf(`
version = 2
root = %q
disabled_plugins = ["io.containerd.internal.v1.opt"] # it writes to /opt
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = %q, conf_dir = %q}
`, filepath.Join(dir, "containerd"), Busybox, cniPlugins, filepath.Dir(network)))
}

// kubeletConfig has no thresholds for the disk, which is the machine's and may well be nearly full.
const kubeletConfig = `
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: unix://` + containerdSocket + `
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
failCgroupV1: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /run/plugins
syncFrequency: 5s
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
`
