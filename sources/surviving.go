package sources

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubewake/kubewake/event"
)

// lookupsByName is how many objects are looked up one by one; more take one list of metadata.
const lookupsByName = 64

// Surviving lists rather than gets, so that a feed needs no right beyond list and watch.
func (s *source) Surviving(ctx context.Context, objects []event.Ref) (map[string]bool, error) {
	if !s.spec.Leavable || len(objects) == 0 {
		return nil, nil
	}
	surviving := make(map[string]bool, len(objects))
	for _, ref := range objects {
		surviving[ref.UID] = false
	}
	note := func(p *page) error {
		for i := range p.items {
			if _, asked := surviving[p.items[i].uid]; asked {
				surviving[strings.Clone(p.items[i].uid)] = true
			}
		}
		return nil
	}

	var err error
	if len(objects) > lookupsByName || slices.ContainsFunc(objects, func(ref event.Ref) bool { return ref.Name == "" }) {
		err = s.client.slots.eachPage(ctx, s.metadata(s.spec.Namespace), metav1.ListOptions{}, note)
	} else {
		err = s.eachByName(ctx, objects, note)
	}
	if code(err) == http.StatusGone {
		err = errors.New("the list expired") // that list's, not the feed's position
	}
	if err != nil {
		return nil, fmt.Errorf("check whether objects that left the selector still exist: %w", s.describe("list", err))
	}
	return surviving, nil
}

func (s *source) eachByName(ctx context.Context, objects []event.Ref, visit func(*page) error) error {
	for _, ref := range objects {
		byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
		p, err := fetchPage(ctx, s.metadata(ref.Namespace), byName)
		if err == nil {
			err = visit(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
