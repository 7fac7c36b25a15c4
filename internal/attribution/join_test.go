package attribution

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/transcript"
	"github.com/kubewake/kubewake/internal/wire"
)

// TestJoin plays transcripts with these commands. OBJECT is the inside of a YAML flow map, for the object with the UID u.
//
//	USER OPERATION[/SUBRESOURCE] FROM: OLD_OBJECT -> OBJECT   a review
//	put|deleted|left PREVIOUS VERSION: OBJECT                 a change
//	wait DURATION, kind KIND, lose, die, return               time; the objects' kind; what happens to the other replica
func TestJoin(t *testing.T) {
	transcript.Run(t, "testdata/*.txt", func(t *testing.T) func(string) []string {
		j, now, key := newJoiner(), time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), []byte("key")
		p, other, alive, kind := peers{last: map[string]peer{}}, note{Replica: "other", Run: "1"}, true, "ConfigMap"
		beat := func(lost bool) {
			other.Count, other.Lost = other.Count+1, lost
			p.hear(now, other)
		}
		beat(false)
		object := func(version, fields string) []byte {
			var u unstructured.Unstructured
			testenv.Must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object))
			u.SetAPIVersion(cmp.Or(u.GetAPIVersion(), "v1"))
			u.SetUID("u")
			u.SetResourceVersion(version)
			return wire.Encode(u.Object)
		}
		return func(command string) []string {
			head, body, _ := strings.Cut(command, ":")
			word := strings.Fields(strings.ReplaceAll(head, " -", " ") + " - -")
			if strings.Contains(head, " - ") {
				word = slices.Insert(word, 1, "")
			}
			switch word[0] {
			case "wait":
				d, err := time.ParseDuration(word[1])
				testenv.Must(t, err)
				for end := now.Add(d); now.Before(end); j.expire(now) {
					if now = now.Add(beatEvery); alive {
						beat(false)
					}
				}
			case "kind":
				kind = word[1]
			case "lose":
				beat(true)
			case "die":
				alive = false
			case "return":
				alive, other.Run, other.Count = true, other.Run+"1", 0
			case "put", "deleted", "left":
				c := Change{Ref: event.Ref{APIVersion: "v1", Kind: kind, Namespace: "ns", Name: "n", UID: "u", ResourceVersion: word[2]}, Object: object(word[2], body), Deleted: word[0] == "deleted", Left: word[0] == "left"}
				v := j.judge(now, p.sure(now), new(factsOf(key, c)), word[1])
				return []string{cmp.Or(v.user, &event.User{Name: "nobody: " + string(v.outcome)}).Name}
			default:
				old, next, _ := strings.Cut(body, "->")
				q := request{User: userInfo{Name: word[0]}, Namespace: "ns", Name: "n", Object: object(word[2], next), OldObject: object(word[2], old), DryRun: word[3] == "dry"}
				if q.Operation, q.SubResource, _ = strings.Cut(word[1], "/"); q.Operation == "CREATE" {
					q.OldObject = nil
				}
				if r := q.review(key); r != nil {
					j.add(now, *r)
				}
			}
			return nil
		}
	})
}

func TestReviewsTakeBoundedMemory(t *testing.T) {
	j, now := newJoiner(), time.Now()
	for i := range 200_000 {
		j.add(now, review{Object: strconv.Itoa(i), User: event.User{Name: "alice"}})
	}
	if most := maxHeldBytes / heldOverhead; len(j.queue) > most || len(j.byObject) != len(j.queue) {
		t.Errorf("it holds %d reviews of %d objects", len(j.queue), len(j.byObject))
	}
	if j.expire(now.Add(2 * reviewTTL)); len(j.byObject)+j.bytes != 0 {
		t.Errorf("%d objects and %d bytes are left", len(j.byObject), j.bytes)
	}
}
