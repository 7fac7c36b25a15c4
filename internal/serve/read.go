package serve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	optionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/columns"
	"github.com/kubewake/kubewake/internal/serve/store"
	"github.com/kubewake/kubewake/internal/state"
)

// lagTimeout is how long a request waits for the stream to reach a version, as the API server does for its cache.
const lagTimeout = 3 * time.Second

// reading is a get, list or watch that has been checked.
type reading struct {
	*request
	options internalversion.ListOptions
	query   store.Query
	encoder encoder
	state   loaded
}

// read answers a get, list or watch. release gives back the request's slot among [maxRequests].
func (s *Server) read(req *request, t target, release func()) error {
	r := &reading{request: req, query: store.Query{Namespace: t.namespace}}
	if err := r.parse(t); err != nil {
		return err
	}
	// The right comes first, since even what the stream covers is not for all to know.
	if err := req.caller.Require(r.Context(), r.right(t)); err != nil {
		return err
	}
	res, err := req.resourceOf(t)
	if err != nil {
		return err
	}
	if err := r.fit(res, t); err != nil {
		return err
	}
	if r.options.Watch {
		if !s.watches.TryAcquire(1) {
			return tooMany(maxWatches, "watches")
		}
		defer s.watches.Release(1)
		release()
		ctx, stop := req.caller.While(r.Context(), r.right(t))
		defer stop()
		req.Request = req.WithContext(ctx)
	}
	if err := s.load(r, res); err != nil {
		return err
	}
	switch {
	case r.options.Watch:
		return s.watch(r)
	case t.name == "":
		return s.list(r)
	}
	snapshot, _, err := r.current(r.Context())
	if err != nil {
		return err
	}
	object := snapshot.Get(store.KeyOf(t.namespace, t.name))
	if object == nil {
		return apierrors.NewNotFound(t.id.GroupResource(), t.name)
	}
	out := newOutput(r.w)
	defer out.close()
	r.encoder.object(object, true, func(data []byte) { out.write(data, "\n") })
	return nil
}

var (
	coreEvents     = corev1.SchemeGroupVersion.WithResource("events")
	coreNamespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
)

// resourceOf refuses what the stream cannot know, since an empty answer would say that there is nothing.
func (r *request) resourceOf(t target) (*resource, error) {
	res, err := r.cluster.resource(t.id)
	switch {
	case t.id == coreEvents && (err != nil || !res.covers(t.namespace)) && strings.Contains(r.URL.Query().Get("fieldSelector"), "involvedObject."):
		// kubectl describe shows nothing at all of some kinds if it cannot list their events.
		warn(r.w, "events are left out: the bridge has no source for them here")
		return &resource{id: t.id, Description: noEvents, table: columns.For(noEvents)}, nil
	case err != nil && t.id == coreNamespaces && t.name != "":
		// After any 404 kubectl asks for the namespace, and would take another 404 for the cause.
		return nil, forbidden(err.Error())
	case err != nil:
		return nil, err
	case !res.Namespaced && t.namespace != "", res.Namespaced && t.namespace == "" && t.name != "":
		return nil, notFound("the server could not find the requested resource")
	case !res.covers(t.namespace):
		return nil, forbidden(fmt.Sprintf("the stream has no %s of the namespace %q: no source of the bridge covers it", t.id.GroupResource(), t.namespace))
	}
	return res, nil
}

var noEvents = event.Description{Version: "v1", Resource: "events", Kind: "Event", Namespaced: true}

func (r *reading) parse(t target) error {
	values := r.URL.Query()
	if len(values.Get("labelSelector"))+len(values.Get("fieldSelector")) > maxSelectorBytes {
		return apierrors.NewBadRequest(fmt.Sprintf("the selectors have more than %d bytes: shorten them", maxSelectorBytes))
	}
	if t.name != "" && !t.watch {
		r.options.ResourceVersion = values.Get("resourceVersion")
		return nil
	}
	if err := optionscheme.ParameterCodec.DecodeParameters(values, metav1.SchemeGroupVersion, &r.options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	r.options.Watch = r.options.Watch || t.watch
	internalversion.SetListOptionsDefaults(&r.options, true)
	if problems := validation.ValidateListOptions(&r.options, true); len(problems) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", problems)
	}
	if t.name != "" {
		r.options.FieldSelector = fields.OneTermEqualSelector("metadata.name", t.name)
	}
	return nil
}

// fit applies the request's selectors and format to its resource.
func (r *reading) fit(res *resource, t target) (err error) {
	if t.name != "" && !t.watch {
		r.encoder, err = negotiate(r.request, res, false)
		return err
	}
	r.query.Labels = r.options.LabelSelector
	if r.query.Fields, err = columns.Select(res.Description, r.options.FieldSelector); err != nil {
		return err
	}
	r.encoder, err = negotiate(r.request, res, !r.options.Watch)
	return err
}

// load gets the resource's state, and warns of each way in which it may differ from the cluster's.
func (s *Server) load(r *reading, res *resource) (err error) {
	switch {
	case len(res.sources) == 0:
		r.state.Store = store.New(nil, nil)
		return nil
	case r.moment != nil:
		r.state, err = s.pastState(r.Context(), r.moment, res)
	default:
		r.state, err = s.live.stateOf(r.Context(), res.id, s.readerOf(r.cluster.name, res.sourceNames()...))
	}
	if err != nil {
		return err
	}
	var bridge []state.Problem
	switch p := r.cluster.bridge.Problem(time.Now()); {
	case r.moment != nil: // A past state has the outages at its time among its own problems.
	case !s.Connected():
		bridge = append(bridge, state.Problem{Cause: state.BridgeFailing, Detail: "the connection to NATS is down"})
	case p != nil:
		bridge = append(bridge, *p)
	}
	warn(r.w, slices.Concat(r.warnings(bridge), res.configWarnings(r.query.Namespace, r.caller.Restricted()), r.warnings(r.state.problems))...)
	return nil
}

// current returns a state that is no older than the request's version, and a watcher of what follows it.
// It waits a little for that, and for a feed's first list, since there is no version to give before it.
func (r *reading) current(ctx context.Context) (store.Snapshot, *store.Watcher, error) {
	version, giveUp := r.options.ResourceVersion, time.After(lagTimeout)
	for {
		before, waiter := r.state.Snapshot(r.query)
		reached := version == "" || version == "0" || r.state.Reached(r.query, version) || r.state.live == nil && before.Version == version
		snapshot, watcher := r.state.Snapshot(r.query)
		if reached && (snapshot.Version != "" || r.state.live == nil) {
			return snapshot, watcher, nil
		}
		if r.state.live != nil {
			select {
			case <-ctx.Done():
				return snapshot, nil, ctx.Err()
			case <-waiter.Ready():
				continue
			case <-giveUp:
			}
		}
		if snapshot.Version == "" && r.state.live != nil {
			why := append(r.warnings(r.state.problems), "")[0]
			return snapshot, nil, unavailable("the stream has no finished list of these objects yet: " + cmp.Or(why, "see `kubewake status`"))
		}
		return snapshot, nil, tooNew(version, snapshot.Version)
	}
}

// tooNew has the cause by which client-go knows to list again with no version.
func tooNew(version, current string) error {
	err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %s, current: %s", version, current), 1)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
	return err
}
