// Package tools tests where tools/install.sh gets the servers from. The envtest index is a local one,
// and scripts stand in for the archives' programs and for the compiler.
package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const platform = runtime.GOOS + "-" + runtime.GOARCH

// compiler answers `go env`, and for `go build -C DIR -o DIR/` makes a program that says where it is from.
const compiler = `#!/bin/sh
case $1.$2 in
env.GOHOSTOS) echo ` + runtime.GOOS + ` ;;
env.GOHOSTARCH) echo ` + runtime.GOARCH + ` ;;
build.*) printf '#!/bin/sh\necho source\n' >"$5/program" && chmod +x "$5/program" ;;
esac
`

func program(says string) []byte { return []byte("#!/bin/sh\necho '" + says + "'\n") }

// machine has a PATH with no server on it, an empty cache, and an envtest index.
type machine struct {
	path, assets, cache string
	// minor is the pinned release of Kubernetes, such as 1.37.
	minor string
	// url is the local server's, which answers with files.
	url, index string
	files      map[string][]byte
	// served is a copy of files from when the script last started, for the server's goroutines.
	served   atomic.Pointer[map[string][]byte]
	requests atomic.Int32
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{path: t.TempDir(), assets: t.TempDir(), cache: t.TempDir(), files: map[string][]byte{"/index": []byte("releases:\n")}}
	for name := range strings.FieldsSeq("awk chmod curl dirname gzip mkdir mktemp mv rm rmdir sha512sum shasum sleep sort tar") {
		if path, err := exec.LookPath(name); err == nil {
			testenv.Must(t, os.Symlink(path, filepath.Join(m.path, name)))
		} else if name == "curl" && os.Getenv("CI") != "true" {
			t.Skip("curl is not installed")
		}
	}
	put(t, m.path, "go", []byte(compiler))
	pins, err := os.ReadFile(filepath.Join(testenv.Root(t), "tools/go.mod"))
	testenv.Must(t, err)
	m.minor = string(regexp.MustCompile(`k8s.io/kubernetes v(\d+\.\d+)`).FindSubmatch(pins)[1])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		if file, ok := (*m.served.Load())[r.URL.Path]; ok {
			_, _ = w.Write(file)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	m.url, m.index = server.URL, server.URL+"/index"
	return m
}

// put writes a program. No file of it is open here once put returns, not even in a child that another test is forking.
func put(t *testing.T, dir, name string, content []byte) {
	t.Helper()
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(dir, name))
	cmd.Stdin = bytes.NewReader(content)
	testenv.Must(t, cmd.Run())
}

// publish adds an archive to the index, in the layout of the real one, and returns its path on the server.
func (m *machine) publish(t *testing.T, version, platform, etcd string) string {
	t.Helper()
	var archive bytes.Buffer
	zip := gzip.NewWriter(&archive)
	files := tar.NewWriter(zip)
	for name, says := range map[string]string{"etcd": "etcd Version: " + etcd, "kube-apiserver": "Kubernetes v" + version + " " + platform, "kubectl": ""} {
		testenv.Must(t, files.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o755, Size: int64(len(program(says)))}))
		_, err := files.Write(program(says))
		testenv.Must(t, err)
	}
	testenv.Must(t, files.Close())
	testenv.Must(t, zip.Close())
	name := "envtest-v" + version + "-" + platform + ".tar.gz"
	m.files["/"+name] = archive.Bytes()
	m.files["/index"] = fmt.Appendf(m.files["/index"], "  v%s:\n    %s:\n      hash: %x\n      selfLink: %s/%[2]s\n", version, name, sha512.Sum512(archive.Bytes()), m.url)
	return "/" + name
}

// install runs the script, and returns the paths that it prints and its remarks.
func (m *machine) install(t *testing.T, tools ...string) (paths []string, remarks string) {
	t.Helper()
	m.served.Store(new(maps.Clone(m.files)))
	cmd := exec.Command(filepath.Join(testenv.Root(t), "tools/install.sh"), tools...)
	cmd.Env = []string{"PATH=" + m.path, "KUBEBUILDER_ASSETS=" + m.assets, "KUBEWAKE_TOOLS=" + m.cache, "KUBEWAKE_ENVTEST_INDEX=" + m.index}
	script := testenv.StartProcess(t, cmd)
	if status := script.Wait(t); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	if left, _ := filepath.Glob(filepath.Join(m.cache, "*.[^.][^.][^.][^.][^.][^.]")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return strings.Split(strings.TrimSpace(script.Stdout()), "\n"), script.Stderr()
}

// expect checks what the etcd and the API server that the script gives say of themselves, and returns its remarks.
func (m *machine) expect(t *testing.T, etcd, apiserver string) string {
	t.Helper()
	paths, remarks := m.install(t, "etcd", "kube-apiserver")
	for i, want := range []string{etcd, apiserver} {
		says, err := exec.Command(paths[i]).Output()
		if err != nil || !strings.Contains(string(says), want) {
			t.Errorf("%s says %q (%v), want %q", paths[i], says, err, want)
		}
	}
	return remarks
}

func TestServersAtHandComeFirstIfTheyFit(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	put(t, m.assets, "etcd", program("etcd Version: 3.6.4"))
	put(t, m.path, "etcd", program("etcd Version: 3.7.1"))
	put(t, m.assets, "kube-apiserver", program("Kubernetes v1.29.0"))
	put(t, m.path, "kube-apiserver", program("Kubernetes v"+m.minor+".9"))
	remarks := m.expect(t, "3.6.4", m.minor+".9")
	if !strings.Contains(remarks, "its version is 1.29, and "+m.minor+" is needed") || m.requests.Load() > 0 {
		t.Errorf("after %d requests, the remarks are %q", m.requests.Load(), remarks)
	}
}

func TestRealServersFit(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for _, name := range []string{"etcd", "kube-apiserver", "nats-server"} {
		link := filepath.Join(m.path, name)
		testenv.Must(t, os.Symlink(testenv.Tool(t, name), link))
		if paths, _ := m.install(t, name); paths[0] != link {
			t.Errorf("got %s, want %s", paths[0], link)
		}
	}
}

func TestNewestArchiveOfThePinnedReleaseIsDownloadedOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	put(t, m.path, "etcd", program("etcd Version: 3.4.23"))
	for _, version := range []string{m.minor + ".2", m.minor + ".10", m.minor + ".9", m.minor + ".11-rc.0", m.minor + "0.12", "2.0.13"} {
		m.publish(t, version, platform, "3.7.5")
	}
	m.publish(t, m.minor+".14", "plan9-mips", "3.7.5")
	for range 2 {
		m.expect(t, "3.7.5", "v"+m.minor+".10 "+platform)
	}
	if n := m.requests.Load(); n != 2 {
		t.Errorf("%d requests, want one for the index and one for the archive", n)
	}
}

func TestSourceIsTheFallback(t *testing.T) {
	t.Parallel()
	for remark, spoil := range map[string]func(m *machine, archive string){
		"does not have the SHA-512": func(m *machine, archive string) { m.files[archive] = append(m.files[archive], 0) },
		"cannot download":           func(m *machine, archive string) { delete(m.files, archive) },
		"cannot read":               func(m *machine, _ string) { m.index = "http://" + testenv.FreeAddr(t) },
		"the index has none":        func(m *machine, _ string) { m.files["/index"] = []byte("<html>Please log in</html>") },
		"curl is not installed":     func(m *machine, _ string) { _ = os.Remove(filepath.Join(m.path, "curl")) },
		"building etcd":             func(m *machine, _ string) { m.index = "off" },
	} {
		t.Run(remark, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			spoil(m, m.publish(t, m.minor+".0", platform, "3.7.5"))
			if remarks := m.expect(t, "source", "source"); strings.Count(remarks, remark) != 1 {
				t.Errorf("want the remark once, got:\n%s", remarks)
			}
			before := m.requests.Load()
			if remarks := m.expect(t, "source", "source"); remarks != "" || m.requests.Load() != before {
				t.Errorf("the second run did not just use the cache:\n%s", remarks)
			}
		})
	}
}

func TestArchivedServerThatDoesNotFitIsBuilt(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.publish(t, m.minor+".0", platform, "3.5.21")
	m.expect(t, "source", m.minor+".0")
}
