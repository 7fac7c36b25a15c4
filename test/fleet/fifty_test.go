package fleet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

// clone makes a cluster's stream from the messages that a real bridge wrote for the cluster "seed".
func (r *rig) clone(seed jetstream.Stream, js jetstream.JetStream, cluster string) {
	r.Helper()
	config := seed.CachedInfo().Config
	config.Name, config.Subjects = "KUBEWAKE_"+cluster, []string{"k8s." + cluster + ".*.*.*"}
	_, err := js.CreateStream(r.Context(), config)
	testenv.Must(r, err)
	for place := range seed.CachedInfo().State.LastSeq {
		stored, err := seed.GetMsg(r.Context(), place+1)
		testenv.Must(r, err)
		msg := nats.NewMsg(strings.Replace(stored.Subject, ".seed.", "."+cluster+".", 1))
		msg.Data = bytes.Replace(stored.Data, []byte(`"source":"/seed`), []byte(`"source":"/`+cluster), 1)
		for key, values := range stored.Header {
			if !strings.HasPrefix(key, "Nats-") {
				msg.Header[key] = values
			}
		}
		_, err = js.PublishMsg(r.Context(), msg)
		testenv.Must(r, err)
	}
}

func TestFiftyClusters(t *testing.T) {
	r := newRig(t)
	seed := r.site("seed", r.server, "")
	changed := seed.put("a", "1")
	seed.put("a", "2")
	seed.put("b", "1")
	recorded, err := r.js.Stream(t.Context(), "KUBEWAKE_seed")
	testenv.Must(t, err)
	edge := testenv.JetStream(t, r.leaf("edge").Connect(t))
	var adds [][]string
	var objects []string
	for i := range 50 {
		cluster := fmt.Sprintf("c%02d", i)
		js, add := r.js, []string{"fleet", "add", cluster}
		if i%2 == 1 {
			js, add = edge, append(add, "--domain", "edge")
		}
		r.clone(recorded, js, cluster)
		adds, objects = append(adds, add), append(objects, cluster+"/a", cluster+"/b")
	}
	// Those that run at once must not undo each other, also while there is no hub yet.
	for together := range slices.Chunk(adds, 10) {
		var running []*testenv.Process
		for _, add := range together {
			running = append(running, r.start(add...))
		}
		for _, p := range running {
			exits(t, p, 0)
		}
	}
	field(t, r.run(0, "fleet status -o json"), "clusters.#(lag==0)#|#", "50")
	field(t, r.run(0, "get cm --all-clusters -o json"), "objects.#", "100")
	// The copies have no bridge, so after a while the answer is rightly called incomplete.
	past := r.start("get", "cm", "--all-clusters", "-o", "json", "--at", timeOf(changed))
	past.Wait(t)
	field(t, past, `objects.#(object.data.v=="1")#|#`, "50")
	field(t, r.run(0, "history cm a --all-clusters -o json"), "..#", "100")
	r.holds(r.mirror(nil), objects...)
}
