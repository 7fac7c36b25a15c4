package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	// historyObjects is how many objects a made-up stream's messages are about.
	historyObjects = 1000
	historyEpoch   = 1798192800000
	// fillWindow is how many messages are sent before the server must acknowledge one, which keeps within its buffers.
	fillWindow = 5000
)

// history runs the commands that read the past on a long stream, and on one that has the same objects in a tenth of the messages.
func (b *bench) history(t testenv.TB) {
	n := max(b.scaled(100), 2) * 10 * historyObjects
	long, short := b.newStream(t, b.nats), b.newStream(t, b.nats)
	t.Logf("  writing %s messages", whole(n+n/10))
	longSince, shortSince := long.fillHistory(t, n), short.fillHistory(t, n/10)

	// trial runs a command, which must exit as given and print one text so many times.
	trial := func(into *costs, s *stream, status int, text string, times int, args ...string) func(testenv.TB) {
		return func(t testenv.TB) {
			took, out := b.command(t, s, status, args...)
			if got := strings.Count(out, text); got != times {
				t.Fatalf("kubewake %s printed %q %d times, want %d", args[0], text, got, times)
			}
			into.add(took)
		}
	}
	var one, all, historyLong, historyShort, diffLong, diffShort costs
	b.interleave(t,
		trial(&one, long, 0, " modified ", n/historyObjects-1, "history", "cm", "shop/m7"),
		// With a label that nothing has, tail reads and decodes every message, and neither compares nor prints any.
		trial(&all, long, 0, " modified ", 0, "tail", "--since", "1d", "--no-follow", "-l", "none"),
		trial(&historyLong, long, 0, " modified ", n/historyObjects*2-2, "history", "--since", longSince, "-l", "n in (7,8)"),
		trial(&historyShort, short, 0, " modified ", n/10/historyObjects*2-2, "history", "--since", shortSince, "-l", "n in (7,8)"),
		trial(&diffLong, long, 1, "+++ ", historyObjects, "diff", "--from", longSince),
		trial(&diffShort, short, 1, "+++ ", historyObjects, "diff", "--from", shortSince),
	)
	b.compare(fmt.Sprintf("`history` of one object in %s messages", whole(n)), " s", one.seconds, "reading them all", all.seconds, under(0.1))
	b.compare("peak memory of `history -l` over all of them", " MiB", historyLong.peakMiB, "a tenth of the messages", historyShort.peakMiB, atMost(1.5))
	b.compare(fmt.Sprintf("peak memory of `diff` of their %s objects", whole(historyObjects)), " MiB", diffLong.peakMiB, "a tenth of the messages", diffShort.peakMiB, atMost(1.5))
}

// command runs one of kubewake's commands to its end, and returns its cost and its output.
func (b *bench) command(t testenv.TB, s *stream, status int, args ...string) (cost, string) {
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"KUBEWAKE_NATS_URL=" + s.url, "KUBEWAKE_CLUSTER=" + s.cluster}
	b.settle(t)
	started := time.Now()
	p := testenv.StartProcess(t, cmd)
	// Not rusage's maximum, which Linux starts at the size of the parent. The mark is gone with the process, so it is read meanwhile.
	var peak float64
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for p.Running() {
		if text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())); strings.Contains(string(text), "VmHWM") {
			peak = number(t, string(text), `VmHWM:\s*(\d+) kB`) / 1024
		}
		select {
		case <-p.Done():
		case <-ticker.C:
		}
	}
	took := cost{seconds: time.Since(started).Seconds(), cpuSeconds: (p.State().UserTime() + p.State().SystemTime()).Seconds(), peakMiB: peak}
	if p.State().ExitCode() != status {
		t.Fatalf("kubewake %s ended with %s", args[0], p.State())
	}
	return took, p.Stdout()
}

// fillHistory publishes what a bridge with `changes: true` would: snapshots of small ConfigMaps, then changes
// to each in turn, with a heartbeat and a checkpoint now and then. It returns a time between the snapshots and the changes.
func (s *stream) fillHistory(t testenv.TB, messages int) (since string) {
	conn, sent := s.js.Conn(), 0
	publish := func(subject string, kind event.Type, source, attributes, data string) {
		sent++
		msg := nats.NewMsg(s.subject(subject))
		msg.Header.Set(event.HeaderType, string(kind))
		msg.Data = fmt.Appendf(nil, `{"specversion":"1.0","id":"%d-n%d","source":"/%s%s","type":%q,"time":%q,%s"data":%s}`,
			historyEpoch, sent, s.cluster, source, kind, time.Now().Format(time.RFC3339Nano), attributes, data)
		if kind == event.TypeHeartbeat {
			_, err := s.js.PublishMsg(t.Context(), msg)
			testenv.Must(t, err)
		} else {
			testenv.Must(t, conn.PublishMsg(msg))
		}
	}
	const feed = "/configmaps/_all"
	upkeep := func() {
		publish("configmaps._all._checkpoint", event.TypeCheckpoint, feed, "", `{"state":"watching"}`)
		publish("_bridge._._", event.TypeHeartbeat, "", "", fmt.Sprintf(`{"epoch":"%d","instance":"bench"}`, historyEpoch))
	}
	var counter uint64
	numbered := func(subject string, kind event.Type, data string) {
		counter++
		publish(subject, kind, feed, fmt.Sprintf(`"sequence":%q,`, event.NewSequence(historyEpoch, counter)), data)
	}
	marker := fmt.Sprintf(`{"resync":%q,"floor":%[1]q,"reason":"initial","mode":"full","gap":true}`, event.NewSequence(historyEpoch, 1))
	numbered("configmaps._all._resync", event.TypeResyncBegin, marker)
	for i := range messages {
		if i%fillWindow == 0 {
			upkeep()
		}
		if i == historyObjects {
			numbered("configmaps._all._resync", event.TypeResyncEnd, marker)
			upkeep()
			since = time.Now().Format(time.RFC3339Nano)
		}
		n, round := strconv.Itoa(i%historyObjects), i/historyObjects
		kind, changes := event.TypeModified, fmt.Sprintf(`,"changes":[{"path":"data.v","from":"%d","to":"%d"}]`, round-1, round)
		if round == 0 {
			kind, changes = event.TypeSnapshot, ""
		}
		identity := fmt.Sprintf(`"namespace":"shop","name":"m%s","uid":"u%[1]s","resourceVersion":"%d"`, n, i+1)
		data := fmt.Sprintf(`{"ref":{"apiVersion":"v1","kind":"ConfigMap",%s},"object":{"apiVersion":"v1","kind":"ConfigMap","metadata":{%[1]s,"labels":{"n":%q}},"data":{"v":"%d"}}%s}`,
			identity, n, round, changes)
		numbered("configmaps.shop.m"+n, kind, data)
	}
	upkeep()
	if stored := s.state(t).Msgs; stored != uint64(sent) {
		t.Fatalf("the stream has %d messages of the %d that were sent", stored, sent)
	}
	return since
}
