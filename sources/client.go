// Package sources follows Kubernetes resources: it lists, watches from the
// list's resourceVersion, and says when that position is no longer good.
//
// A source never gives up, and never passes over a change in silence: it emits
// the change, or says that the position is lost, or says why it is failing.
//
// A resourceVersion is opaque here: stored, sent back and compared for equality.
// Two are ordered, where they can be, only to tell a restored etcd from a lagging server, and whether a watch has passed a list.
package sources

import (
	"context"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/kubewake/kubewake/pipeline"
)

const (
	requestsPerSecond = 500
	requestBurst      = 1000

	acceptObjects       = "application/json"
	acceptMetadataList  = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataWatch = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// Options apply to all of a client's sources.
type Options struct {
	// Streaming makes lists try a watch with initial events before they page.
	Streaming bool
	// Guard, if set, is asked before each list and each resume. Its error fails that attempt.
	Guard func(context.Context) error
}

// Client makes the sources of one cluster. They share its connections and its limits.
type Client struct {
	options                              Options
	objects, metadataList, metadataWatch dynamic.Interface
	slots, checkSlots                    slots
}

// Spec says what a source follows.
type Spec struct {
	Resource schema.GroupVersionResource
	Kind     string
	// Namespace is empty for all of them.
	Namespace                    string
	LabelSelector, FieldSelector string
	// Leavable says that an object can leave the selectors and live on, so that a DELETED needs checking.
	Leavable bool
	// MetadataOnly asks the server to leave out the rest.
	MetadataOnly bool
	Log          *slog.Logger
}

// NewClient builds dynamic clients that hand over each object's JSON as it came.
func NewClient(config *rest.Config, options Options) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.NegotiatedSerializer = codec{}
	config.ContentType = acceptObjects
	config.GroupVersion = nil
	config.Timeout = 0 // it would cut watches
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, requestBurst)
	httpClient, err := httpClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection to the API server: %w", err)
	}

	c := &Client{options: options, slots: make(slots, pagesAtOnce), checkSlots: make(slots, checksAtOnce)}
	for accept, client := range map[string]*dynamic.Interface{
		acceptObjects: &c.objects, acceptMetadataList: &c.metadataList, acceptMetadataWatch: &c.metadataWatch,
	} {
		config.AcceptContentTypes = accept
		restClient, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
		if err != nil {
			return nil, fmt.Errorf("set up the client for the API server: %w", err)
		}
		*client = dynamic.New(noRetries{restClient})
	}
	return c, nil
}

// Source returns the source for one feed. Its objects are not shaped yet.
func (c *Client) Source(spec Spec) pipeline.Source { return c.newSource(spec) }

func (c *Client) newSource(spec Spec) *source {
	if spec.Log == nil {
		spec.Log = slog.New(slog.DiscardHandler)
	}
	lister, watcher := c.objects, c.objects
	if spec.MetadataOnly {
		lister, watcher = c.metadataList, c.metadataWatch
	}
	return &source{
		client: c, spec: spec, apiVersion: spec.Resource.GroupVersion().String(), streaming: c.options.Streaming,
		namespaces: namespaceTermsOf(spec.FieldSelector),
		lister:     lister.Resource(spec.Resource).Namespace(spec.Namespace),
		watcher:    watcher.Resource(spec.Resource).Namespace(spec.Namespace),
	}
}

// noRetries turns off client-go's own retries, which would hide the 504 that reveals an etcd restore.
type noRetries struct{ rest.Interface }

func (c noRetries) Get() *rest.Request { return c.Interface.Get().MaxRetries(0) }
