package robustness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/parquet-go/parquet-go"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// startArchive runs two of `kubewake deliver` with an archive. They are killed and frozen, and their bucket fails, until calm is called.
// read waits for the archive to have the whole history, and adds it to that.
func startArchive(t *testing.T, r *rig.Rig) (calm func(), read func(*history.History)) {
	s3, binary := testenv.StartS3(t, "127.0.0.1"), testenv.Binary(t)
	proxy, calms := testenv.StartTCPProxy(t, s3.Addr), []func(){}
	config := testenv.WriteFile(t, "archive.yaml", fmt.Sprintf("cluster: %s\nnats: {url: %q}\nhttp: {listen: ''}\narchive: {url: s3://%s, every: 2s}", rig.Cluster, r.NATS.URL(), testenv.S3Bucket))
	for _, name := range []string{"archive-a", "archive-b"} {
		calms = append(calms, r.Supervise(rig.Program{Name: name, Life: time.Minute, Freeze: 7 * time.Second, Command: func() *exec.Cmd {
			cmd := exec.Command(binary, "deliver", "--config", config)
			cmd.Env = append(testenv.S3Env(proxy.Addr), "HOME="+filepath.Dir(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
			return cmd
		}}))
	}
	calms = append(calms, r.Background(func(ctx context.Context) {
		random := rand.New(rand.NewPCG(*seed, 1<<34))
		for troubles := []func(){proxy.Cut, proxy.Refuse, proxy.BlackHole, proxy.DropReplies}; wait.Sleep(ctx, time.Duration(5+random.IntN(15))*time.Second); proxy.Heal() {
			troubles[random.IntN(len(troubles))]()
			r.Pause(time.Duration(500+random.IntN(3000)) * time.Millisecond)
			proxy.Cut()
		}
	}))
	client, err := minio.New(s3.Addr, &minio.Options{Creds: credentials.NewStaticV4(testenv.S3Key, testenv.S3Secret, ""), Region: "us-east-1"})
	testenv.Must(t, err)
	get := func(name string) ([]byte, error) {
		object, err := client.GetObject(t.Context(), testenv.S3Bucket, "cluster="+rig.Cluster+"/"+name, minio.GetObjectOptions{})
		if err != nil {
			return nil, err
		}
		defer object.Close()
		return io.ReadAll(object)
	}
	return func() { together(calms...) }, func(h *history.History) {
		testenv.Eventually(t, "the archive to catch up", func() (err error) {
			h.Archive, err = readArchive(get, h.Messages)
			return err
		})
	}
}

// readArchive goes by docs/archive.md, and uses nothing of the program.
func readArchive(get func(name string) ([]byte, error), stream []history.Message) (*history.Archive, error) {
	var manifest struct {
		Files    []struct{ Name string }
		Holes    []history.Hole
		Position struct{ Stored time.Time }
	}
	text, err := get("manifest.json")
	if err := cmp.Or(err, json.Unmarshal(text, &manifest)); err != nil {
		return nil, err
	}
	// What is only a sign of life may wait.
	for _, m := range stream {
		if m.Stored.After(manifest.Position.Stored) && strings.Contains(m.Type, ".object.") {
			return nil, fmt.Errorf("it lacks message %d", m.Seq)
		}
	}
	archive := &history.Archive{Holes: manifest.Holes}
	for _, file := range manifest.Files {
		data, err := get(file.Name)
		if err != nil {
			return nil, err
		}
		rows, err := parquet.Read[history.Row](bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return nil, err
		}
		slices.SortFunc(rows, func(a, b history.Row) int { return cmp.Compare(a.Seq, b.Seq) })
		archive.Rows = append(archive.Rows, rows...)
	}
	return archive, nil
}
