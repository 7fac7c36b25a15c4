package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Place names an object in a subscriber's copy.
type Place struct{ Source, Namespace, Name string }

// Copy is a subscriber's objects, as JSON.
type Copy map[Place][]byte

// Cluster is what every copy must hold at the end of a history.
type Cluster map[Place]wanted

type wanted struct {
	view   view
	change *history.Change
}

// Final works out the end state from the truth and the last settings. It does not look at the stream.
func Final(h *history.History) Cluster {
	cluster := Cluster{}
	for _, feed := range h.Feeds {
		truth, v := newTruth(h.Changes, feed), view(feed.Settings[len(feed.Settings)-1].View)
		for k := range truth.byKey {
			if c := truth.at(k, math.MaxInt64); v.holds(c) {
				cluster[Place{feed.Source, k.namespace, k.name}] = wanted{v, c}
			}
		}
	}
	return cluster
}

// Compare returns an error that names some of the objects in which a copy differs.
func (c Cluster) Compare(have Copy) error {
	var differences []error
	for place := range have {
		if _, ok := c[place]; !ok {
			differences = append(differences, fmt.Errorf("%v is extra", place))
		}
	}
	for place, want := range c {
		var o object
		switch err := json.Unmarshal(have[place], &o); {
		case err != nil:
			differences = append(differences, fmt.Errorf("%v is missing", place))
		case o.Metadata.UID != want.change.UID, !same(o.content(), want.view.shape(want.change)),
			!want.view.SkipUnchanged && o.Metadata.ResourceVersion != fmt.Sprint(want.change.Revision):
			differences = append(differences, fmt.Errorf("%v is at revision %s, not %d", place, o.Metadata.ResourceVersion, want.change.Revision))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%d differences: %w", len(differences), errors.Join(differences[:min(len(differences), 5)]...))
}
