package check

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// A script is a feed's messages, one a line. render numbers them and works out counts, digests,
// floors and previous forms as a writer would, so an edited script is wrong only against the truth.
//
//	claim
//	begin REASON MODE
//	end REVISION [gap]
//	TYPE REVISION [inferred] [parts] [REASON]
//	TYPE held NAME …          the same for the version last published
//	reload                    the next setting is written
//	purge                     the stream is emptied
//	restore REVISION          etcd goes back, and the changes after the next "restored" line of the truth follow
//	copy, rollback            the stream's store is copied, and put back
//	stop                      the writer's last heartbeat
//	wait                      retention takes everything so far
type script []string

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const testMaxAge = time.Hour

// changes parses lines of "NAME UID TIER COLOUR SIZE STATUS" or "NAME UID gone". Line n has revision n,
// but the count goes back at a line "restored REVISION".
func changes(lines ...string) []history.Change {
	var all []history.Change
	var revision int64
	for _, line := range lines {
		f := strings.Fields(line)
		if f[0] == "restored" {
			revision, _ = strconv.ParseInt(f[1], 10, 64)
			continue
		}
		revision++
		c := history.Change{Revision: revision, Resource: "widgets", Namespace: "shop", Name: f[0], UID: f[1], Deleted: f[2] == "gone"}
		if !c.Deleted {
			c.Labels, c.Data = map[string]string{"tier": f[2]}, map[string]string{"colour": f[3], "size": f[4], "status": f[5]}
		}
		all = append(all, c)
	}
	return all
}

type writer struct {
	h              *history.History
	views          []history.View
	now            time.Time
	epoch, counter int
	begin          map[string]any
	floor          string
	live           map[string]written
	// ahead has the changes after the next restore.
	ahead []history.Change
	// copied is the writer as it was when the store was copied, with the stream's length then.
	copied *writer
	length int
}

type written struct {
	ref      map[string]string
	object   any
	sequence string
}

func (s script) render(truth []history.Change, views ...history.View) *history.History {
	feed := history.Feed{Source: "w", Resource: "widgets", Settings: []history.Setting{{From: start, View: views[0]}}}
	w := writer{
		h:     &history.History{Subjects: "k8s.test", MaxAge: testMaxAge, Changes: truth, Feeds: []history.Feed{feed}},
		views: views, now: start, live: map[string]written{},
	}
	w.h.Changes, w.ahead = untilRestore(truth)
	for _, line := range s {
		w.line(strings.Fields(line))
	}
	w.h.Samples = []history.Sample{{First: 1, Last: uint64(len(w.h.Messages))}}
	return w.h
}

func untilRestore(all []history.Change) (before, after []history.Change) {
	for i := 1; i < len(all); i++ {
		if all[i].Revision <= all[i-1].Revision {
			return all[:i], all[i:]
		}
	}
	return all, nil
}

func (w *writer) line(f []string) {
	w.now = w.now.Add(time.Second)
	switch f[0] {
	case "wait":
		w.now = w.now.Add(testMaxAge)
	case "purge":
		w.h.Purges = append(w.h.Purges, history.Purge{At: w.now, Below: uint64(len(w.h.Messages) + 1)})
	case "restore":
		revision, _ := strconv.Atoi(f[1])
		w.h.Restores = append(w.h.Restores, history.Restore{At: w.now, Revision: int64(revision), Undone: w.h.Changes[revision:]})
		next, later := untilRestore(w.ahead)
		w.h.Changes, w.ahead = slices.Concat(w.h.Changes[:revision], next), later
	case "copy":
		w.copied = &writer{counter: w.counter, begin: w.begin, floor: w.floor, live: maps.Clone(w.live), length: len(w.h.Messages)}
	case "rollback":
		// The recorder knows only that the copy had the first message.
		w.h.Rollbacks = append(w.h.Rollbacks, history.Rollback{After: 1, Tail: slices.Clone(w.h.Messages[1:])})
		w.counter, w.begin, w.floor, w.live, w.h.Messages = w.copied.counter, w.copied.begin, w.copied.floor, w.copied.live, w.h.Messages[:w.copied.length]
	case "stop":
		w.store(heartbeat, "_bridge._._", map[string]any{"source": "/test", "data": map[string]any{"instance": fmt.Sprint("replica-", w.epoch), "stopped": true}})
	case "reload":
		w.views = w.views[1:]
		w.h.Feeds[0].Settings = append(w.h.Feeds[0].Settings, history.Setting{From: w.now, View: w.views[0]})
	case "claim":
		w.epoch++
		w.store(heartbeat, "_bridge._._", map[string]any{"source": "/test", "data": map[string]any{"instance": fmt.Sprint("replica-", w.epoch)}})
	case "begin":
		w.begin = map[string]any{"resync": w.next(), "reason": f[1], "mode": f[2]}
		if f[2] == "full" {
			w.floor = w.sequence()
		}
		w.store(begin, "w._all._resync", map[string]any{"data": w.begin})
	case "end":
		w.next()
		maps.DeleteFunc(w.live, func(_ string, o written) bool { return o.sequence < w.floor })
		data := map[string]any{"resourceVersion": f[1], "gap": len(f) > 2, "floor": w.floor, "count": len(w.live), "digest": w.digest()}
		maps.Copy(data, w.begin)
		w.store(end, "w._all._resync", map[string]any{"data": data})
	default:
		if f[1] == "held" {
			ref := w.live[f[2]].ref
			revision, _ := strconv.ParseInt(ref["resourceVersion"], 10, 64)
			w.object(kind("object."+f[0]), &history.Change{Revision: revision, Namespace: ref["namespace"], Name: f[2], UID: ref["uid"]}, f[3:])
			return
		}
		revision, _ := strconv.Atoi(f[1])
		w.object(kind("object."+f[0]), &w.h.Changes[revision-1], f[2:])
	}
}

func (w *writer) object(k kind, c *history.Change, flags []string) {
	ref := map[string]string{"namespace": c.Namespace, "name": c.Name, "uid": c.UID, "resourceVersion": fmt.Sprint(c.Revision)}
	data := map[string]any{"ref": ref, "inferred": slices.Contains(flags, "inferred")}
	old := w.live[c.Name]
	w.next()
	if k.puts() {
		content := view(w.views[0]).shape(c)
		data["object"] = map[string]any{"data": content.Data, "metadata": map[string]any{"uid": c.UID, "resourceVersion": ref["resourceVersion"], "labels": content.Labels}}
		w.live[c.Name] = written{ref, data["object"], w.sequence()}
	} else {
		data["object"] = old.object
		delete(w.live, c.Name)
	}
	if k == modified && w.views[0].Previous {
		data["previous"] = old.object
	}
	if k == released {
		data["reason"] = flags[len(flags)-1]
	}
	if slices.Contains(flags, "parts") {
		whole, _ := json.Marshal(data)
		subjects := []string{"k8s.test.w.shop._part-0-1", "k8s.test.w.shop._part-0-2"}
		for i, bytes := range [][]byte{whole[:40], whole[40:]} {
			w.store(part, strings.TrimPrefix(subjects[i], "k8s.test."), map[string]any{"data_base64": bytes})
		}
		data = map[string]any{"ref": ref, "parts": map[string]any{"subjects": subjects, "size": len(whole), "sha256": fmt.Sprintf("%x", sha256.Sum256(whole))}}
	}
	w.store(k, "w.shop."+strings.ReplaceAll(c.Name, ".", "_"), map[string]any{"data": data})
}

func (w *writer) sequence() string { return fmt.Sprintf("%013d-%015d", w.epoch, w.counter) }

func (w *writer) next() string {
	w.counter++
	return w.sequence()
}

func (w *writer) digest() string {
	var digest [8]byte
	for _, o := range w.live {
		sum := sha256.Sum256([]byte(o.ref["uid"] + "/" + o.ref["resourceVersion"]))
		for i := range digest {
			digest[i] ^= sum[i]
		}
	}
	return fmt.Sprintf("%x", digest)
}

func (w *writer) store(k kind, tokens string, fields map[string]any) {
	seq := uint64(len(w.h.Messages) + 1)
	envelope := map[string]any{"id": fmt.Sprint(seq), "source": "/test/w/_all", "type": "io.kubewake." + k}
	if k.numbered() {
		envelope["id"], envelope["sequence"] = w.sequence(), w.sequence()
	}
	maps.Copy(envelope, fields)
	body, _ := json.Marshal(envelope)
	w.h.Messages = append(w.h.Messages, history.Message{
		Seq: seq, Stored: w.now, Subject: "k8s.test." + tokens, Body: string(body), Horizon: int64(len(w.h.Changes)),
		Epoch: fmt.Sprintf("%013d", w.epoch), Type: "io.kubewake." + string(k), Count: fmt.Sprint(len(w.live)), Digest: w.digest(),
	})
}

// with returns the script with one line, which must stand there once, replaced by others.
func (s script) with(line string, others ...string) script {
	i := slices.Index(s, line)
	if i < 0 || slices.Contains(s[i+1:], line) {
		panic("the script does not have exactly one line " + line)
	}
	return slices.Concat(s[:i], others, s[i+1:])
}
