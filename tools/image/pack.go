package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	programPath = "usr/local/bin/kubewake"
	// rootsPath is the first place where Go looks on Linux.
	rootsPath = "etc/ssl/certs/ca-certificates.crt"
)

// release is what an image says about itself.
type release struct {
	version, commit string
	// created also dates every file, so that the clock has no part in the digest.
	created time.Time
}

type file struct {
	path    string
	mode    int64
	content []byte
}

// pack returns an index with one image for each PLATFORM=PROGRAM.
func pack(r release, programs []string) (v1.ImageIndex, error) {
	if len(programs) == 0 {
		return nil, errors.New("no program to pack: give one for each platform, such as linux/amd64=bin/kubewake")
	}
	// Without the release's time, this layer is the same in all releases with these roots, and a node pulls it once.
	base, err := layer(time.Unix(0, 0), file{rootsPath, 0o644, roots()})
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, arg := range programs {
		platformName, program, _ := strings.Cut(arg, "=")
		platform, err := v1.ParsePlatform(platformName)
		if err != nil || platform.OS != "linux" || platform.Architecture == "" || program == "" {
			return nil, fmt.Errorf("cannot pack %q: write it like linux/amd64=bin/kubewake", arg)
		}
		image, err := imageOf(r, *platform, base, program)
		if err != nil {
			return nil, fmt.Errorf("packing %s: %w", platform, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func imageOf(r release, platform v1.Platform, base v1.Layer, program string) (v1.Image, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	top, err := layer(r.created, file{programPath, 0o755, content})
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant,
		Created: v1.Time{Time: r.created},
		RootFS:  v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, so that the kubelet can check runAsNonRoot.
			User:       "65532:65532",
			Entrypoint: []string{"/" + programPath},
			Cmd:        []string{"run", "--config", "/etc/kubewake/config.yaml"},
			// For `kubectl exec -- kubewake`.
			Env:        []string{"PATH=/" + path.Dir(programPath)},
			WorkingDir: "/",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "kubewake",
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.revision": r.commit,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	history := v1.History{Created: v1.Time{Time: r.created}}
	return mutate.Append(image, mutate.Addendum{Layer: base, History: history}, mutate.Addendum{Layer: top, History: history})
}

// roots returns Mozilla's CA roots, at the version in go.mod. It leaves out those that Mozilla trusts only in part,
// since PEM cannot say so.
func roots() []byte {
	var text []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// layer holds one file and the directories above it, all owned by root.
func layer(modified time.Time, f file) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for i, c := range f.path {
		if c != '/' {
			continue
		}
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: f.path[:i+1], Mode: 0o755, ModTime: modified}); err != nil {
			return nil, err
		}
	}
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: f.path, Mode: f.mode, Size: int64(len(f.content)), ModTime: modified}); err != nil {
		return nil, err
	}
	if _, err := w.Write(f.content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
