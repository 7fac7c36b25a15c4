// Command image packs static builds of kubewake into a multi-architecture OCI image, with no container engine and no
// base image. The same programs and flags give the same digest. `make image` runs it.
//
// It is a module of its own, so that its dependencies stay out of the program's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("image [flags] linux/ARCH=PROGRAM...", flag.ExitOnError)
	out := flags.String("out", "image", "the `directory` for the OCI layout; an earlier layout there is replaced")
	push := flags.String("push", "", "also push to this `repository`, under the version as its tag")
	version := flags.String("version", "dev", "the image's tag, and its version label")
	commit := flags.String("commit", "unknown", "the image's revision label")
	created := flags.Int64("created", 0, "the time of the image and its files, in Unix `seconds`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if _, err := name.NewTag("kubewake:"+*version, name.WeakValidation); err != nil {
		return fmt.Errorf("the version %q cannot be a tag: use letters, digits, '.', '_' and '-'", *version)
	}

	index, err := pack(release{version: *version, commit: *commit, created: time.Unix(*created, 0).UTC()}, flags.Args())
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := write(index, *out, *version); err != nil {
		return fmt.Errorf("writing %s: %w", *out, err)
	}
	fmt.Fprintf(stdout, "wrote %s:%s@%s\n", *out, *version, digest)
	if *push == "" {
		return nil
	}

	repository, err := name.NewRepository(*push, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("cannot push to %q: write a registry and a repository with no tag, such as registry.example.com/kubewake", *push)
	}
	tag := repository.Tag(*version)
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s with the login in Docker's or Podman's config: %w", tag, err)
	}
	fmt.Fprintf(stdout, "pushed %s@%s\n", tag, digest)
	return nil
}

// write makes dir an OCI layout that holds index under a tag, and nothing else.
func write(index v1.ImageIndex, dir, tag string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, "oci-layout")); err != nil && len(entries) > 0 {
		return errors.New("it has files and is no OCI layout: name another directory")
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag}))
}
