// Package record notes what happens, apart from the bridge: the cluster's changes
// straight from etcd, and the stream's messages straight from NATS.
package record

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Truth records etcd's history. It has the writes whose answers were lost, and the revisions
// of deletes, which no writer is told. Its zero value is ready to use.
type Truth struct {
	mu       sync.Mutex
	revision int64
	changes  []history.Change
}

// Run records the changes to some resources, from where the recording stands until ctx ends.
// A resource is named as in etcd's keys: "configmaps", or "<group>/<plural>".
func (t *Truth) Run(ctx context.Context, etcd *clientv3.Client, resources ...string) error {
	uids := map[string]string{}
	for _, c := range t.Changes() {
		uids[path.Join("/registry", c.Resource, c.Namespace, c.Name)] = c.UID
	}
	// Watching every key shows how far the recording has come. The client resumes after a restart.
	for response := range etcd.Watch(ctx, "/", clientv3.WithPrefix(), clientv3.WithRev(t.Revision()+1)) {
		if err := response.Err(); err != nil && ctx.Err() == nil {
			return fmt.Errorf("watching etcd: %w", err)
		}
		for _, e := range response.Events {
			if err := t.note(e, resources, uids); err != nil {
				return fmt.Errorf("%s at revision %d: %w", e.Kv.Key, e.Kv.ModRevision, err)
			}
		}
	}
	return nil
}

func (t *Truth) note(e *clientv3.Event, resources []string, uids map[string]string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := string(e.Kv.Key)
	t.revision = e.Kv.ModRevision
	for _, resource := range resources {
		name, ok := strings.CutPrefix(key, "/registry/"+resource+"/")
		if !ok {
			continue
		}
		c := history.Change{Revision: t.revision, Resource: resource, UID: uids[key], Deleted: e.Type == clientv3.EventTypeDelete}
		c.Namespace, c.Name, _ = strings.Cut(name, "/")
		if !c.Deleted {
			object, err := decode(e.Kv.Value)
			if err != nil {
				return err
			}
			c.UID, c.Labels, c.Data = string(object.UID), object.Labels, object.Data
			uids[key] = c.UID
		}
		t.changes = append(t.changes, c)
	}
	return nil
}

// decode reads a ConfigMap, which is stored as protobuf, or a custom resource with the same fields, stored as JSON.
func decode(stored []byte) (object corev1.ConfigMap, err error) {
	if bytes.HasPrefix(stored, []byte("{")) {
		err = json.Unmarshal(stored, &object)
	} else {
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(stored, nil, &object)
	}
	return object, err
}

// Revision returns the newest revision recorded. etcd may be compacted up to it.
func (t *Truth) Revision() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.revision
}

// Rewind takes back the changes after a revision, and returns them. Run must not be running.
func (t *Truth) Rewind(revision int64) (undone []history.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := len(t.changes)
	for kept > 0 && t.changes[kept-1].Revision > revision {
		kept--
	}
	t.revision, t.changes, undone = revision, slices.Clip(t.changes[:kept]), t.changes[kept:]
	return undone
}

// Changes returns the changes so far.
func (t *Truth) Changes() []history.Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.changes)
}
