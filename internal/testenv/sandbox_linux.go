package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// sandboxVariable is set in the process that runs inside the sandbox.
const sandboxVariable = "KUBEWAKE_TEST_SANDBOX"

func inSandbox() bool { return os.Getenv(sandboxVariable) != "" && os.Getpid() == 1 }

// runInSandbox runs this program again as PID 1 of new network, mount, PID, UTS, IPC and cgroup namespaces,
// and returns its exit status. When it exits, the kernel ends all that it started and drops its mounts.
func runInSandbox(t TB, env []string) int {
	self, err := os.Executable()
	Must(t, err)
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(slices.Clip(env), sandboxVariable+"=1", "TMPDIR="+t.TempDir(), "NO_PROXY=*", "no_proxy=*")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
		syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWCGROUP}
	var inner *Process
	inNewCgroups(t, func() {
		inner = launch(t, cmd)
		t.Cleanup(inner.Kill)
	})
	if status := inner.State().ExitCode(); status >= 0 {
		return status
	}
	return 1
}

// furnishSandbox gives the new namespaces what a machine has, with no route out and nothing shared with the real one.
func furnishSandbox(t TB) {
	Must(t, syscall.Sethostname([]byte(NodeName)))
	// Private first, to cut the tie to the machine's mounts. The kubelet then needs them shared.
	mount(t, "", "/", syscall.MS_REC|syscall.MS_PRIVATE, "")
	mount(t, "", "/", syscall.MS_REC|syscall.MS_SHARED, "")
	mount(t, "proc", "/proc", 0, "")
	mount(t, "tmpfs", "/run", 0, "")
	mount(t, "tmpfs", "/var/log", 0, "")
	// The kubelet and CNI have fixed paths under /var/lib.
	Must(t, os.Mkdir("/run/lib", 0o755))
	Must(t, os.Mkdir("/run/lib.work", 0o755))
	mount(t, "overlay", "/var/lib", 0, "lowerdir=/var/lib,upperdir=/run/lib,workdir=/run/lib.work")
	// This shows the sandbox's own network devices. Where it is refused, the machine's do no harm.
	_ = syscall.Mount("sysfs", "/sys", "sysfs", 0, "")
	mountCgroups(t)

	// The kubelet sets these for the whole machine unless it finds them set, so it is shown copies.
	for name, value := range map[string]string{
		"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
		"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
	} {
		copied := filepath.Join("/run", filepath.Base(name))
		Must(t, os.WriteFile(copied, []byte(value+"\n"), 0o600))
		mount(t, copied, "/proc/sys/"+name, syscall.MS_BIND, "")
	}

	for _, args := range []string{
		"link set lo up", "link add host type bridge", "address add " + HostIP + "/32 dev host", "link set host up",
		"route add default dev host", // leads nowhere, but a Service's address needs a route before it is rewritten
	} {
		Output(t, exec.Command("ip", strings.Fields(args)...))
	}
}

// mount mounts a file system of the type source, or with MS_BIND the file source.
func mount(t TB, source, target string, flags uintptr, options string) {
	t.Helper()
	if err := syscall.Mount(source, target, source, flags, options); err != nil {
		t.Fatalf("mounting %s on %s: %v", source, target, err)
	}
}
