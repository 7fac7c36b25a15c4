package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Etcd is a single etcd member that does not sync to disk.
type Etcd struct {
	server
	// Endpoint is the client URL.
	Endpoint string
	// Client sees Kubernetes' objects under /registry.
	Client *clientv3.Client

	peer, dir string
}

func startEtcd(t TB) *Etcd {
	t.Helper()
	e := &Etcd{Endpoint: "http://" + FreeAddr(t), peer: "http://" + FreeAddr(t), dir: filepath.Join(t.TempDir(), "etcd")}
	e.ownedBy(t)
	e.Start(t)
	var err error
	e.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{e.Endpoint}, Logger: zap.NewNop()})
	Must(t, err)
	t.Cleanup(func() { _ = e.Client.Close() })
	return e
}

// Start starts etcd again after Kill.
func (e *Etcd) Start(t TB) {
	t.Helper()
	e.launch(t, Tool(t, "etcd"),
		"--data-dir="+e.dir,
		"--listen-client-urls="+e.Endpoint, "--advertise-client-urls="+e.Endpoint,
		"--listen-peer-urls="+e.peer, "--initial-advertise-peer-urls="+e.peer, "--initial-cluster=default="+e.peer,
		"--unsafe-no-fsync", "--log-level=error", "--quota-backend-bytes=8589934592",
		"--watch-progress-notify-interval=5s", // as kubeadm sets it; quiet resources' bookmarks move by it
	).Eventually(t, "etcd to be healthy", func() error {
		if status, body := Get(e.Endpoint + "/health"); status != 200 {
			return fmt.Errorf("%d %s", status, body)
		}
		return nil
	})
}

// Restart kills etcd and starts it again.
func (e *Etcd) Restart(t TB) {
	t.Helper()
	e.Kill()
	e.Start(t)
}

// Revision returns the newest revision.
func (e *Etcd) Revision(t TB) int64 {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	reply, err := e.Client.Get(ctx, "/")
	Must(t, err)
	return reply.Header.Revision
}

// Compact discards all history, including the revision that was the newest. A watch from
// before it gets 410 Gone, unless the API server's watch cache still has the changes.
func (e *Etcd) Compact(t TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var revision int64
	// A watch from revision n asks for n+1, so two writes are needed to put it out of reach.
	for range 2 {
		reply, err := e.Client.Put(ctx, "/testenv/compacted", time.Now().String())
		Must(t, err)
		revision = reply.Header.Revision
	}
	_, err := e.Client.Compact(ctx, revision, clientv3.WithCompactPhysical())
	Must(t, err)
}

// Snapshot copies etcd's data and returns the copy's path, for [Kube.Restore].
func (e *Etcd) Snapshot(t TB) string {
	t.Helper()
	snapshot := filepath.Join(t.TempDir(), "snapshot")
	e.Process().Freeze()
	defer e.Process().Thaw()
	Must(t, os.CopyFS(snapshot, os.DirFS(e.dir)))
	return snapshot
}

// Restore takes the cluster back to a snapshot, revisions included, and restarts both servers.
func (k *Kube) Restore(t TB, snapshot string) {
	t.Helper()
	k.Kill()
	k.Etcd.Kill()
	Must(t, os.RemoveAll(k.Etcd.dir))
	Must(t, os.CopyFS(k.Etcd.dir, os.DirFS(snapshot)))
	k.Etcd.Start(t)
	k.Start(t)
}
