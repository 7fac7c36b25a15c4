package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Place names an object in a subscriber's copy.
type Place struct{ Source, Namespace, Name string }

// Copy is a subscriber's objects.
type Copy map[Place]Item

// Item is one object in a copy. JSON is nil if the subscriber does not show it.
type Item struct {
	UID, ResourceVersion string
	JSON                 []byte
}

// Cluster is what every copy must hold at the end of a history.
type Cluster map[Place]wanted

type wanted struct {
	uid     string
	content history.Content
	// versions are the newest one and, with skipUnchanged, those before it that look the same.
	versions []string
}

// Final works out the end state from the truth and the last settings. It does not look at the stream.
func Final(h *history.History) Cluster {
	cluster := Cluster{}
	for _, feed := range h.Feeds {
		v := view(feed.Settings[len(feed.Settings)-1].View)
		for k, changes := range newTruth(h.Changes, feed).byKey {
			last := changes[len(changes)-1]
			want := wanted{uid: last.UID, content: v.shape(last)}
			for _, c := range slices.Backward(changes) {
				if !v.holds(c) || c != last && !v.SkipUnchanged || !same(v.shape(c), want.content) {
					break
				}
				want.versions = append(want.versions, strconv.FormatInt(c.Revision, 10))
				cluster[Place{feed.Source, k.namespace, k.name}] = want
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
		switch item, ok := have[place]; {
		case !ok:
			differences = append(differences, fmt.Errorf("%v is missing", place))
		case item.UID != want.uid || !slices.Contains(want.versions, item.ResourceVersion):
			differences = append(differences, fmt.Errorf("%v is %s/%s, not %s/%s", place, item.UID, item.ResourceVersion, want.uid, want.versions[0]))
		case item.JSON != nil && (json.Unmarshal(item.JSON, &o) != nil || !same(o.content(), want.content)):
			differences = append(differences, fmt.Errorf("%v has the wrong content", place))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%d differences: %w", len(differences), errors.Join(differences[:min(len(differences), 5)]...))
}
