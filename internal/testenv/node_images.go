package testenv

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Busybox is an image with the machine's static busybox. By default it sleeps, and ends on SIGTERM.
const Busybox = "busybox:test"

func ctr(args ...string) *exec.Cmd {
	return exec.Command("ctr", append([]string{"--address", containerdSocket, "--namespace", "k8s.io"}, args...)...)
}

// ImportImage loads an OCI or Docker archive. Flags are those of `ctr images import`.
func (*Node) ImportImage(t TB, archive string, flags ...string) {
	t.Helper()
	Output(t, ctr(append(append([]string{"images", "import"}, flags...), archive)...))
}

// TagImage gives an image a second name. Both are as Docker Hub's short names, such as "busybox:v2".
func (*Node) TagImage(t TB, image, name string) {
	t.Helper()
	Output(t, ctr("images", "tag", "--force", "docker.io/library/"+image, "docker.io/library/"+name))
}

// busyboxArchive writes [Busybox] as a Docker archive and returns its path.
func busyboxArchive(t TB) string {
	path, err := exec.LookPath("busybox")
	Must(t, err)
	program, err := os.ReadFile(path)
	Must(t, err)
	files := []tarEntry{
		{Header: tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}},
		{Header: tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}},
		tarFile("bin/busybox", string(program)),
	}
	for _, applet := range strings.Fields(Output(t, exec.Command(path, "--list"))) {
		if applet != "busybox" {
			files = append(files, tarEntry{Header: tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}})
		}
	}
	layer := tarOf(t, files...)
	config := fmt.Sprintf(`{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
		"config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"]}}`,
		runtime.GOARCH, sha256.Sum256([]byte(layer)))
	return WriteFile(t, "busybox.tar", tarOf(t, tarFile("layer.tar", layer), tarFile("config.json", config),
		tarFile("manifest.json", `[{"Config": "config.json", "RepoTags": ["`+Busybox+`"], "Layers": ["layer.tar"]}]`)))
}

type tarEntry struct {
	tar.Header
	content string
}

func tarFile(name, content string) tarEntry {
	return tarEntry{Header: tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content: content}
}

func tarOf(t TB, entries ...tarEntry) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		Must(t, w.WriteHeader(&entry.Header))
		_, err := w.Write([]byte(entry.content))
		Must(t, err)
	}
	Must(t, w.Close())
	return archive.String()
}
