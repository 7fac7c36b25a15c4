package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// programs returns the arguments for two stand-ins, each of which holds its platform's name.
// `make test-release` packs and runs the real program.
func programs(t *testing.T) []string {
	t.Helper()
	var args []string
	for _, platform := range []string{"linux/amd64", "linux/arm64"} {
		path := filepath.Join(t.TempDir(), "program")
		must(t, os.WriteFile(path, []byte(platform), 0o600))
		args = append(args, platform+"="+path)
	}
	return args
}

// packed runs the command, and reads back the one index that it wrote.
func packed(t *testing.T, dir string, flags ...string) (v1.ImageIndex, v1.Descriptor) {
	t.Helper()
	var said bytes.Buffer
	must(t, run(t.Context(), slices.Concat([]string{"-out", dir}, flags, programs(t)), &said))
	top, err := layout.ImageIndexFromPath(dir)
	must(t, err)
	must(t, validate.Index(top))
	listed, err := top.IndexManifest()
	must(t, err)
	if len(listed.Manifests) != 1 || !strings.Contains(said.String(), listed.Manifests[0].Digest.String()) {
		t.Fatalf("the layout lists %v, and the command said %q", listed.Manifests, &said)
	}
	index, err := top.ImageIndex(listed.Manifests[0].Digest)
	must(t, err)
	return index, listed.Manifests[0]
}

// filesOf returns an image's files, and fails for an entry that a user other than root could change or could not read.
func filesOf(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	stream := mutate.Extract(image)
	defer stream.Close()
	files := map[string][]byte{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		want := int64(0o755)
		if header.Name == rootsPath {
			want = 0o644
		}
		if header.Mode != want || header.Uid != 0 {
			t.Errorf("%s has mode %o and owner %d", header.Name, header.Mode, header.Uid)
		}
		files[header.Name], err = io.ReadAll(archive)
		must(t, err)
	}
}

func TestEachPlatformGetsItsProgramAndRunsAsTheDockerfileSays(t *testing.T) {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	must(t, err)
	index, entry := packed(t, t.TempDir(), "-version", "v1.2.3", "-commit", "abc")
	if tag := entry.Annotations["org.opencontainers.image.ref.name"]; tag != "v1.2.3" {
		t.Errorf("the tag is %q", tag)
	}
	listed, err := index.IndexManifest()
	must(t, err)
	if len(listed.Manifests) != 2 {
		t.Fatalf("%d images, want 2", len(listed.Manifests))
	}
	for _, descriptor := range listed.Manifests {
		image, err := index.Image(descriptor.Digest)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		platform := descriptor.Platform.String()
		if got := string(filesOf(t, image)[config.Config.Entrypoint[0][1:]]); got != platform || config.Platform().String() != platform {
			t.Errorf("the image listed for %s says it is for %s, and has the program for %q", platform, config.Platform(), got)
		}
		if labels := config.Config.Labels; labels["org.opencontainers.image.version"] != "v1.2.3" || labels["org.opencontainers.image.revision"] != "abc" {
			t.Errorf("the labels are %v", labels)
		}
		list := func(words []string) string {
			text, err := json.Marshal(words)
			must(t, err)
			return strings.ReplaceAll(string(text), ",", ", ")
		}
		want := fmt.Sprintf("USER %s\nENTRYPOINT %s\nCMD %s\n", config.Config.User, list(config.Config.Entrypoint), list(config.Config.Cmd))
		if !strings.HasSuffix(string(dockerfile), want) {
			t.Errorf("the Dockerfile does not end with:\n%s", want)
		}
	}
}

func TestTheRootsAreCertificateAuthorities(t *testing.T) {
	var names []string
	for block, rest := pem.Decode(roots()); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		must(t, err)
		if !root.IsCA {
			t.Errorf("%s is no authority", root.Subject)
		}
		names = append(names, root.Subject.CommonName)
	}
	if len(names) < 80 || !slices.Contains(names, "ISRG Root X1") {
		t.Errorf("want Mozilla's roots, with that of Let's Encrypt; got %q", names)
	}
}

func TestTheDigestFollowsFromTheInputAlone(t *testing.T) {
	// One directory for all, so packed also shows that a layout is replaced.
	dir := t.TempDir()
	_, first := packed(t, dir, "-created", "1700000000")
	_, again := packed(t, dir, "-created", "1700000000")
	_, later := packed(t, dir, "-created", "1700000001")
	if first.Digest != again.Digest || first.Digest == later.Digest {
		t.Errorf("the digests are %s and %s, and for another time %s", first.Digest, again.Digest, later.Digest)
	}
}

func TestPushUsesTheStoredLogin(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, home := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", home)
	logIn := func(login string) {
		config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(login)))
		must(t, os.WriteFile(filepath.Join(home, "config.json"), []byte(config), 0o600))
	}
	flags := []string{"-version", "v1.2.3", "-push", host + "/team/kubewake"}

	logIn("me:hunter1")
	err := run(t.Context(), slices.Concat([]string{"-out", t.TempDir()}, flags, programs(t)), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("with a wrong password: %v", err)
	}

	logIn("me:hunter2")
	_, entry := packed(t, t.TempDir(), flags...)
	tag, err := name.NewTag(host + "/team/kubewake:v1.2.3")
	must(t, err)
	pulled, err := remote.Index(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	must(t, err)
	must(t, validate.Index(pulled))
	if digest, err := pulled.Digest(); err != nil || digest != entry.Digest {
		t.Errorf("pulled %s, %v; want %s", digest, err, entry.Digest)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	good, occupied := programs(t)[0], t.TempDir()
	kept := filepath.Join(occupied, "notes")
	must(t, os.WriteFile(kept, nil, 0o600))
	for _, c := range []struct {
		args []string
		want string
	}{
		{nil, "no program to pack"},
		{[]string{"bin/kubewake"}, "write it like linux/amd64="},
		{[]string{"darwin/arm64=bin/kubewake"}, "write it like linux/amd64="},
		{[]string{"linux/amd64=missing"}, "no such file"},
		{[]string{"-version", "v1+dirty", good}, "cannot be a tag"},
		{[]string{"-version", "feature/a", good}, "cannot be a tag"},
		{[]string{"-push", "127.0.0.1:1/kubewake:v1", good}, "with no tag"},
		{[]string{"-out", occupied, good}, "name another directory"},
	} {
		err := run(t.Context(), append([]string{"-out", t.TempDir()}, c.args...), io.Discard)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.args, err, c.want)
		}
	}
	_, err := os.Stat(kept)
	must(t, err)
}
