package verify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	pageSize       = 250
	listTries      = 3
	requestTimeout = time.Minute
)

// list returns the objects that a feed should hold: all of them, or those with one name.
// It starts again if the server forgets the list half-way.
func (v *verifier) list(ctx context.Context, feed plan.Feed, name string, progress func(int)) (listed map[key]entry, err error) {
	options := metav1.ListOptions{LabelSelector: feed.LabelSelector, FieldSelector: feed.FieldSelector, Limit: pageSize}
	if name != "" {
		options.FieldSelector = strings.TrimPrefix(feed.FieldSelector+","+fields.OneTermEqualSelector("metadata.name", name).String(), ",")
	}
	for range listTries {
		listed, err = v.pages(ctx, feed, options, progress)
		if apierrors.IsBadRequest(err) {
			// Some resources cannot be selected by namespace, so shaped leaves out the excluded ones too.
			options.FieldSelector = withoutNamespaces(options.FieldSelector)
			continue
		}
		var status *apierrors.StatusError
		if !errors.As(err, &status) || status.Status().Code != http.StatusGone {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", wire.Key{Source: feed.Resource.GVR.GroupResource().String(), Namespace: feed.Namespace}.FeedName(), err)
	}
	return listed, nil
}

func withoutNamespaces(selector string) string {
	terms := strings.Split(selector, ",")
	return strings.Join(slices.DeleteFunc(terms, func(term string) bool { return strings.HasPrefix(term, "metadata.namespace!=") }), ",")
}

func (v *verifier) pages(ctx context.Context, feed plan.Feed, options metav1.ListOptions, progress func(int)) (map[key]entry, error) {
	listed := map[key]entry{}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := v.client.Resource(feed.Resource.GVR).Namespace(feed.Namespace).List(pageCtx, options)
		cancel()
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			e, match, err := v.shaped(feed, &page.Items[i])
			if err != nil {
				return nil, err
			}
			if match {
				listed[e.key] = e
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return listed, nil
		}
		progress(len(listed))
	}
}

// shaped returns an object as the feed would publish it, and whether it would.
func (v *verifier) shaped(feed plan.Feed, item *unstructured.Unstructured) (entry, bool, error) {
	raw, err := item.MarshalJSON()
	if err != nil {
		return entry{}, false, err
	}
	result, err := feed.Shaper.Shape(nil, raw)
	if err != nil {
		return entry{}, false, err
	}
	excluded := slices.Contains(strings.Split(feed.FieldSelector, ","), "metadata.namespace!="+item.GetNamespace())
	source, ref := wire.Name(feed.Source), event.Ref{UID: string(item.GetUID()), ResourceVersion: item.GetResourceVersion()}
	return entry{key{source, item.GetNamespace(), item.GetName()}, v.versionOf(source, ref, result.Object)}, result.Match && !excluded, nil
}
