package shaping

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	configMaps = `resource: configmaps, namespaces: $NS`
	bystander  = configMaps + `, name: bystander`
)

// narrowings are changes of config that take b, c and d away and leave them in the cluster.
var narrowings = map[string]struct {
	sources []string
	want    string
}{
	"selector": {
		[]string{bystander, configMaps + `, labelSelector: stays`},
		"begin config full, snapshot a, released b config inferred, released c config inferred, released d config inferred, end config full gap",
	},
	"removal": {
		[]string{bystander},
		"begin closed full, released a closed, released b closed, released c closed, released d closed, end closed full gap",
	},
}

func (r *rig) startWide() uint64 {
	r.put("a", "", "stays=yes")
	for _, name := range []string{"b", "c", "d"} {
		r.put(name, "")
	}
	return r.start(2, bystander, configMaps)
}

func TestNarrowingReleases(t *testing.T) {
	t.Parallel()
	for name, change := range narrowings {
		for _, how := range []string{"live", "restart"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				mark := r.startWide()
				if how == "restart" {
					r.bridge.Stop(t)
				}
				r.reload(change.sources...)
				if how == "restart" {
					r.bridge = r.bridge.Again(t)
				}
				r.expect(mark, "configmaps", change.want)
				r.put("e", "")
				r.expect(mark, "bystander", "added e")
			})
		}
	}
}

func TestNarrowingReleasesInSpiteOfACrash(t *testing.T) {
	t.Parallel()
	for name, change := range narrowings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// This version has no atomic batches, so the releases are committed one by one.
			broker := testenv.StartNATSWith(t, testenv.NATSOptions{Version: "v2.11.17"})
			r := newRigOn(t, broker)
			var stalled <-chan struct{}
			r.options.NATS, stalled = stallAtSecondRelease(t, broker.Addr)
			mark := r.startWide()
			r.reload(change.sources...)
			select {
			case <-stalled:
			case <-r.bridge.Done():
			}
			r.bridge.Kill()
			if got := r.stream.Messages(t).After(mark).Where(testenv.Is(event.TypeReleased, event.TypeResyncEnd)); len(got) != 1 {
				t.Fatalf("the crash was not half-way: %v", got.Strings())
			}

			r.bridge = r.bridge.Again(t)
			r.stream.Wait(t, mark, testenv.From("configmaps"), testenv.Is(event.TypeResyncEnd))
			got := r.stream.Messages(t).After(mark).Where(testenv.Is(event.TypeReleased, event.TypeDeleted, event.TypeResyncEnd)).Strings()
			unseen := change.want
			for _, line := range got {
				if !strings.Contains(unseen, line) {
					t.Errorf("unwanted or repeated: %s", line)
				}
				unseen = strings.Replace(unseen, line, "", 1)
			}
			if strings.Contains(unseen, "released") {
				t.Errorf("got %v, want each release of: %s", got, change.want)
			}
		})
	}
}

// stallAtSecondRelease returns the URL of a relay to NATS. Once, it holds back a connection's
// second release and all after it, and closes the channel. That also closes after the test's patience.
func stallAtSecondRelease(t *testing.T, target string) (string, <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	stalled := make(chan struct{})
	var once sync.Once
	stall := func() (first bool) {
		once.Do(func() { first = true; close(stalled) })
		return first
	}
	giveUp := time.AfterFunc(testenv.Patience, func() { stall() })
	var relays sync.WaitGroup
	t.Cleanup(func() {
		giveUp.Stop()
		_ = listener.Close()
		relays.Wait()
	})
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		relays.Go(func() { _, _ = io.Copy(client, server) })
		var seen []byte
		for chunk := make([]byte, 1<<16); ; {
			n, err := client.Read(chunk)
			seen = append(seen, chunk[:n]...)
			if bytes.Count(seen, []byte(event.HeaderType+": "+string(event.TypeReleased))) > 1 && stall() {
				_, _ = io.Copy(io.Discard, client)
				return
			}
			if _, writeErr := server.Write(chunk[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { relay(client) })
		}
	})
	return "nats://" + listener.Addr().String(), stalled
}

func TestReload(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	proxy := kube.StartProxy(t, nil)
	r.options.Kubeconfig = proxy.Kubeconfig(t)
	r.put("a", "1")
	const untouched = `resource: serviceaccounts, namespaces: $NS`
	first := r.start(2, untouched, configMaps)
	const resynced = "begin config full, snapshot a, end config full gap"

	got := r.expect(r.reload(untouched, configMaps+`, drop: data`), "configmaps", resynced)
	wantJSON(t, got[1], map[string]string{"object.data": ""})
	r.waitForMetric(`kubewake_config_reloads_total{result="success"} 1`)
	r.bridge.Signal(syscall.SIGHUP)
	r.waitForMetric(`kubewake_config_reloads_total{result="success"} 2`)

	// One config is wrong in itself, and one only for this cluster.
	mark := r.reload(untouched, configMaps+`, filter: "object.data.v =="`)
	r.bridge.WaitLog(t, "sources[1].filter")
	r.reload(untouched, `resource: componentstatuses`)
	r.bridge.WaitLog(t, "componentstatuses cannot be watched")
	r.waitForMetric(`kubewake_config_reloads_total{result="failure"} 2`)
	r.waitForMetric(`kubewake_config_reloads_total{result="success"} 2`)
	r.waitForMetric(`kubewake_config_last_reload_successful 0`)
	r.put("a", "2")
	wantJSON(t, r.expect(mark, "configmaps", "modified a")[0], map[string]string{"object.data": "", "previous": ""})

	// `previous` changes no published state, so it needs no resync.
	mark = r.stream.Last(t)
	r.bridge.WriteConfig(t, "nats: {stream: {maxAge: 7d}}\n"+r.config(untouched, configMaps+`, drop: data, previous: true`, bystander))
	r.bridge.WaitLog(t, "nats.stream.maxAge")
	r.expect(mark, "bystander", "begin initial full, snapshot a, end initial full gap")
	r.put("a", "3")
	wantJSON(t, r.expect(mark, "configmaps", "modified a")[0], map[string]string{"previous.metadata.name": `"a"`})

	if got := r.stream.Messages(t).After(first).Where(testenv.From("serviceaccounts"), testenv.Sequenced); len(got) > 0 {
		t.Errorf("the untouched feed has %v", got.Strings())
	}
	watches := 0
	for _, u := range proxy.Requests() {
		if strings.HasSuffix(u.Path, "/serviceaccounts") && testenv.IsWatch(u) {
			watches++
		}
	}
	if watches != 1 {
		t.Errorf("the untouched feed opened %d watches", watches)
	}
}

// The kubelet updates a mounted ConfigMap by swapping the symlink ..data.
func TestReloadOfAMountedConfigMap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	mount := t.TempDir()
	project := func(source string) {
		version := filepath.Dir(testenv.WriteFile(t, "config.yaml", r.config(source)))
		testenv.Must(t, os.Symlink(version, filepath.Join(mount, "..data_tmp")))
		testenv.Must(t, os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
	}
	project(configMaps)
	testenv.Must(t, os.Symlink("..data/config.yaml", filepath.Join(mount, "config.yaml")))
	r.put("a", "1")
	r.options.Args = []string{"run", "--config", filepath.Join(mount, "config.yaml")}
	r.bridge = testenv.StartBridge(t, r.options)
	mark := r.watching(0, 1)
	project(configMaps + `, filter: 'object.data.v == "2"'`)
	r.expect(mark, "configmaps", "begin config full, released a config inferred, end config full gap")
}
