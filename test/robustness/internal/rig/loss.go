package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// The faults in this file take back what had been stored, so the recording has to know of them.

func (r *Rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// Purge removes from the stream all that has been recorded.
func (r *Rig) Purge() {
	state := r.Stream.State()
	purge := history.Purge{At: time.Now(), Below: state.Last() + 1}
	r.locked(func() { r.purges = append(r.purges, purge) })
	testenv.Eventually(r.T, "the stream to be purged", func() error {
		stream, err := r.stream()
		if err != nil {
			return err
		}
		ctx, cancel := r.Attempt()
		defer cancel()
		return stream.Purge(ctx, jetstream.WithPurgeSequence(purge.Below-state.Base))
	})
}

// Recreate deletes the stream, with its consumers. The bridge has to make another.
func (r *Rig) Recreate() {
	r.Outage()
	r.Stream.Replace(func(last uint64) {
		r.locked(func() { r.purges = append(r.purges, history.Purge{At: time.Now(), Below: last + 1, Recreated: true}) })
		// One patient try, since a second could take the next stream too.
		testenv.Must(r.T, testenv.JetStream(r.T, r.Conn).DeleteStream(r.T.Context(), StreamName))
	})
}

// RollBack copies the stores of all NATS servers as they are at one moment, and calls meanwhile. Then it kills the
// servers and starts them from the copies. That is what a power cut leaves of writes that were not yet synced.
func (r *Rig) RollBack(meanwhile func()) {
	r.Outage()
	// A server may have read a message out to the recorder a moment before its write reached the file.
	after, copies := r.Stream.State().Last(), r.T.TempDir()
	r.Pause(200 * time.Millisecond)
	for _, server := range r.NATS {
		server.Process().Freeze()
	}
	for _, server := range r.NATS {
		testenv.Must(r.T, os.CopyFS(filepath.Join(copies, server.Name), os.DirFS(server.Dir)))
	}
	for _, server := range r.NATS {
		server.Process().Thaw()
	}
	copied := time.Now()
	testenv.Eventually(r.T, "a message that the copies lack", func() error {
		if messages := r.Stream.State().Messages; !messages[len(messages)-1].Stored.After(copied) {
			return errors.New("none is recorded")
		}
		return nil
	})
	meanwhile()
	for _, server := range r.NATS {
		server.Wipe(r.T)
		testenv.Must(r.T, os.Rename(filepath.Join(copies, server.Name), server.Dir))
	}
	rollback := history.Rollback{After: after, Tail: r.Stream.Rewind(after)}
	r.locked(func() { r.rollbacks = append(r.rollbacks, rollback) })
	for _, server := range r.NATS {
		server.Start(r.T)
	}
}

// restoreLead is how many revisions a restore takes back at the least. The API server's start and the Lease use fewer.
const restoreLead = 500

// RestoreEtcd takes a snapshot, calls meanwhile, and restores the snapshot with its revisions. With overtaken, the
// replicas are stopped until new writes have passed their positions. The traffic is held until every feed has resynced,
// since the checker could not tell whether an event before that is right.
func (r *Rig) RestoreEtcd(overtaken bool, meanwhile, landed func()) {
	etcd := r.Kube.Etcd
	restore := history.Restore{Overtaken: overtaken}
	fill := func(revisions int64) {
		for range revisions {
			_, err := etcd.Client.Put(r.T.Context(), "/robustness/lead", "")
			testenv.Must(r.T, err)
		}
	}
	var snapshot string
	func() {
		defer r.Traffic.Hold()()
		restore.Revision, snapshot = etcd.Revision(r.T), etcd.Snapshot(r.T)
	}()
	fill(restoreLead)
	meanwhile()
	defer r.Traffic.Hold()()
	r.Settle()
	for _, replica := range r.Replicas {
		if overtaken {
			replica.Bridge().Stop(r.T)
		}
	}
	r.stopTruth()
	r.Kube.Kill()
	reached := etcd.Revision(r.T)
	landed()
	// What the writer had read from the old etcd must be stored before the time of the restore.
	r.Pause(2 * time.Second)
	restore.At, restore.Undone = time.Now(), r.Truth.Rewind(restore.Revision)
	r.locked(func() { r.restores = append(r.restores, restore) })
	r.Kube.Restore(r.T, snapshot)
	testenv.Must(r.T, os.RemoveAll(snapshot))
	r.recordTruth()
	if overtaken {
		fill(reached - restore.Revision)
		r.DeleteLease()
		for _, replica := range r.Replicas {
			replica.Restart()
		}
	}
	testenv.Eventually(r.T, "every feed to resync after the restore", func() error {
		state := r.Stream.State()
		for _, feed := range r.Feeds() {
			name := feed.Source + "/" + feed.Scope()
			if _, resyncing := state.Resyncing[name]; !feed.Settings[len(feed.Settings)-1].View.Off && (resyncing || state.Begun[name].Before(restore.At)) {
				return fmt.Errorf("%s has not", name)
			}
		}
		return nil
	})
}
