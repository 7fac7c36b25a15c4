package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

type failingStore struct{ versions }

func (failingStore) Apply(context.Context, []consumer.Update) error { return errors.ErrUnsupported }

func TestStoreErrorStopsTheReconciler(t *testing.T) {
	r := consumer.NewReconciler(js, consumer.Selection{Cluster: "prod"}, failingStore{})
	for _, err := range []error{r.Run(t.Context()), r.WaitForSync(t.Context()), r.Status().Err} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
}

type countingStore struct {
	stored  versions
	updates int
}

func (s *countingStore) Versions(context.Context) (map[consumer.Key]string, error) {
	return s.stored, nil
}

func (s *countingStore) Apply(_ context.Context, updates []consumer.Update) error {
	for _, u := range updates {
		s.stored[u.Key] = u.Version
		s.updates++
	}
	return nil
}

func TestRestartWritesOnlyWhatChanged(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x", "a/y", "a/z")
	store := &countingStore{stored: versions{}}
	for _, want := range []int{3, 4} {
		r := consumer.NewReconciler(js, consumer.Selection{Cluster: c.name}, store)
		stop := background(t, r.Run)
		testenv.Must(t, r.WaitForSync(t.Context()))
		if stop(); store.updates != want {
			t.Fatalf("%d updates, want %d", store.updates, want)
		}
		f.object(event.TypeModified, "a/y")
	}
}
