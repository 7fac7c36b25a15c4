package security

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

// asOtherUser returns a command that runs a program as another user. It gets the program open, since its folder may be private.
func asOtherUser(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	file, err := os.Open(program)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return &exec.Cmd{
		Path: "/proc/self/fd/3", Args: append([]string{program}, args...), ExtraFiles: []*os.File{file}, Dir: "/", Env: []string{"HOME=/nonexistent"},
		SysProcAttr: &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testenv.OtherUser, Gid: testenv.OtherUser}},
	}
}

func TestOnlyItsOwnerReachesTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			_, port, _ := net.SplitHostPort(testenv.FreeAddr(t))
			listen, ns, dir := net.JoinHostPort(host, port), kube.Namespace(t), t.TempDir()
			testenv.Must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
			b := testenv.StartBridge(t, testenv.BridgeOptions{
				Kubeconfig: kube.Kubeconfig(t), Dir: dir, Config: configMapsIn(ns), Env: []string{"KUBEWAKE_NATS_EMBEDDED_LISTEN=" + listen},
			})
			b.WaitReady(t)
			// The owner's own client and commands need no login.
			stream := testenv.ReadStream(t, testenv.Connect(t, b.NATS), streamName)
			flows(t, stream, ns, "private")
			mustHave(t, run(t, b, 0, "get", "configmaps"), "private")

			cmd := asOtherUser(t, testenv.Binary(t), "get", "configmaps", "--cluster=prod")
			cmd.Env = append(cmd.Env, "KUBEWAKE_NATS_EMBEDDED_LISTEN="+listen)
			if get := testenv.StartProcess(t, cmd); get.Wait(t) == 0 || !strings.Contains(get.Log(), "only the user who runs it") {
				t.Fatalf("another user's command gave:\n%s", get.Log())
			}
			read := testenv.StartProcess(t, asOtherUser(t, "/bin/ls", filepath.Join(dir, "data", "jetstream")))
			if read.Wait(t) == 0 {
				t.Errorf("another user can list the store:\n%s", read.Log())
			}

			// This client has closed its socket before the server looks, so the kernel lists it as root's, who is the owner here.
			b.Freeze()
			write := testenv.StartProcess(t, asOtherUser(t, "/bin/bash", "-c",
				`printf 'CONNECT {"verbose":false}\r\nPUB $JS.API.STREAM.DELETE.`+streamName+` _INBOX.x 0\r\n\r\n' > /dev/tcp/`+host+"/"+port))
			status := write.Wait(t)
			b.Thaw()
			if status != 0 {
				t.Fatalf("the client failed:\n%s", write.Log())
			}
			b.WaitLog(t, "its socket is closed")
			flows(t, stream, ns, "later")
			mustLack(t, b.Log(), "claiming the stream again")
		})
	}
}
