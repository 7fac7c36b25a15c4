// Package traffic writes seeded random changes to a cluster. It does not keep track of
// which writes succeed: what happened is read from etcd.
package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

const (
	writers = 6
	// Each place has busy names, which the writers share, and quiet objects, which never change.
	busyNames, quietNames = 120, 5
	// LargeSize is the least size of a large object.
	LargeSize = 40 << 10
)

// Beacon names the object in each place that every view holds.
const Beacon = "beacon"

var (
	tiers   = []string{"web", "web", "api", "db"}
	colours = []string{"red", "red", "green", "blue"}
)

// Place is a resource in a namespace. Its objects have a map of strings under "data".
type Place struct {
	Resource        schema.GroupVersionResource
	Kind, Namespace string
}

// Traffic writes to some places.
type Traffic struct {
	Client dynamic.Interface
	Places []Place
	Seed   uint64

	// writing is held for reading by each step.
	writing sync.RWMutex
}

// fields is an object or a merge patch, in which nil removes a key.
type fields struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Metadata   struct {
		Name   string             `json:"name,omitempty"`
		Labels map[string]*string `json:"labels,omitempty"`
	} `json:"metadata"`
	Data map[string]*string `json:"data,omitempty"`
}

func withData(key string, value *string) fields { return fields{Data: map[string]*string{key: value}} }

func (f fields) withTier(tier *string) fields {
	f.Metadata.Labels = map[string]*string{history.TierLabel: tier}
	return f
}

func pick(random *rand.Rand, from []string) *string { return &from[random.IntN(len(from))] }

func number(random *rand.Rand) *string { return new(strconv.Itoa(random.IntN(1e9))) }

func fresh(random *rand.Rand) fields {
	data := map[string]*string{history.ColourKey: pick(random, colours), "size": number(random), "status": number(random)}
	return fields{Data: data}.withTier(pick(random, tiers))
}

func large(random *rand.Rand) *string {
	return new(*number(random) + strings.Repeat("x", LargeSize+random.IntN(LargeSize)))
}

// target is one name in one place.
type target struct {
	Place
	name   string
	client dynamic.ResourceInterface
}

func (t *Traffic) target(p Place, name string) target {
	return target{p, name, t.Client.Resource(p.Resource).Namespace(p.Namespace)}
}

// The dot is escaped in subjects.
func busy(n int) string { return fmt.Sprintf("busy.%03d", n) }

func (t target) create(ctx context.Context, f fields) (*unstructured.Unstructured, error) {
	f.APIVersion, f.Kind, f.Metadata.Name = t.Resource.GroupVersion().String(), t.Kind, t.name
	body, _ := json.Marshal(f) // Strings cannot fail.
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	return t.client.Create(ctx, &object, metav1.CreateOptions{})
}

// put patches the object, or creates another if there is none.
func (t target) put(ctx context.Context, patch, other fields) (*unstructured.Unstructured, error) {
	body, _ := json.Marshal(patch)
	object, err := t.client.Patch(ctx, t.name, types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return t.create(ctx, other)
	}
	return object, err
}

// Populate creates the first objects.
func (t *Traffic) Populate(ctx context.Context) error {
	random := rand.New(rand.NewPCG(t.Seed, writers))
	for _, place := range t.Places {
		for n := range busyNames + quietNames {
			name, f := busy(n), fresh(random)
			if n >= busyNames {
				name = fmt.Sprint("quiet-", n-busyNames)
			}
			if n == busyNames {
				f.Data["blob"] = large(random)
			}
			if _, err := t.target(place, name).create(ctx, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// Run makes up to rate steps a second until ctx ends, and waits for the answers to the last ones.
func (t *Traffic) Run(ctx context.Context, rate int) {
	pace := time.NewTicker(time.Second / time.Duration(rate))
	defer pace.Stop()
	var running sync.WaitGroup
	for writer := range uint64(writers) {
		running.Go(func() {
			random := rand.New(rand.NewPCG(t.Seed, writer))
			for ctx.Err() == nil {
				<-pace.C
				t.step(context.WithoutCancel(ctx), random)
			}
		})
	}
	running.Wait()
}

// Hold waits for the steps under way, and lets no other begin until release is called.
func (t *Traffic) Hold() (release func()) {
	t.writing.Lock()
	return t.writing.Unlock
}

// step makes one or two writes. They fail while a server is down, and when two writers meet.
func (t *Traffic) step(ctx context.Context, random *rand.Rand) {
	t.writing.RLock()
	defer t.writing.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	// A few names are hot, so that one commit often holds several versions of an object.
	n := random.IntN(busyNames)
	if random.IntN(4) == 0 {
		n %= 3
	}
	object, other := t.target(t.Places[random.IntN(len(t.Places))], busy(n)), fresh(random)
	put := func(patch fields) { _, _ = object.put(ctx, patch, other) }
	remove := func() { _ = object.client.Delete(ctx, object.name, metav1.DeleteOptions{}) }
	switch roll := random.IntN(200); {
	case roll < 1:
		put(withData("blob", large(random)))
	case roll < 4:
		put(withData(history.ColourKey, nil))
	case roll < 7:
		put(fields{}.withTier(nil))
	case roll < 12:
		put(fields{}.withTier(pick(random, tiers)))
		remove()
	case roll < 24:
		remove()
	case roll < 36:
		remove()
		_, _ = object.create(ctx, other)
	case roll < 44:
		put(withData(history.ColourKey, pick(random, colours)).withTier(pick(random, tiers)))
	case roll < 64:
		put(fields{}.withTier(pick(random, tiers)))
	case roll < 84:
		put(withData(history.ColourKey, pick(random, colours)))
	case roll < 120:
		put(withData("status", number(random)))
	default:
		put(fields{Data: map[string]*string{"size": number(random), "blob": nil}})
	}
}

// Light changes a place's beacon in a way that every view publishes, and returns the revision.
func (t *Traffic) Light(ctx context.Context, place Place) (int64, error) {
	data := map[string]*string{history.ColourKey: &colours[0], "size": new(time.Now().Format(time.RFC3339Nano))}
	f := fields{Data: data}.withTier(&tiers[0])
	object, err := t.target(place, Beacon).put(ctx, f, f)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(object.GetResourceVersion(), 10, 64)
}
