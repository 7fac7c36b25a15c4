package plan

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

const (
	// schemaPoll is the time between checks of whether a schema has changed.
	schemaPoll = time.Minute
	// schemaRetry is the first wait after a schema could not be read. A new CRD's is published a moment after the CRD.
	schemaRetry = 2 * time.Second
)

// schemaFindings is the result of checking a config against the resources' schemas. It is never changed.
type schemaFindings struct {
	config   *config.Config
	findings []Finding
}

// schemaRequest is a config, and those of its sources whose fields it names, and the fields that its routes name.
type schemaRequest struct {
	config  *config.Config
	sources []entrySource
	fields  []routeField
}

// schemaChecker reads schemas in a goroutine of its own, since they are large and no feed may wait for them.
type schemaChecker struct {
	// latest is nil until there is a finding, and changed is signalled after each store.
	latest  atomic.Pointer[schemaFindings]
	changed chan struct{}
	stop    func()

	// pending holds the newest request until the worker takes it. asked is the last one that was sent.
	pending chan schemaRequest
	asked   schemaRequest
}

// startSchemaChecker makes no request until it is given a source that names a field.
func startSchemaChecker(ctx context.Context, kube *rest.Config) (*schemaChecker, error) {
	reader, err := catalog.NewReader(kube, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	a := &schemaChecker{changed: make(chan struct{}, 1), pending: make(chan schemaRequest, 1), stop: func() { cancel(); worker.Wait() }}
	worker.Go(func() { a.run(ctx, reader) })
	return a, nil
}

// ask starts a schema check of a config's outcome, unless it has had one. It never blocks, and is for one goroutine.
func (a *schemaChecker) ask(cfg *config.Config, out outcome) {
	q := schemaRequest{cfg, slices.DeleteFunc(slices.Clone(out.sources), func(s entrySource) bool {
		return len(s.Config.Keep)+len(s.Config.Drop) == 0 && s.Config.Filter == "" && s.Config.FieldSelector == "" && len(out.fields) == 0
	}), out.fields}
	if cfg == a.asked.config && slices.EqualFunc(q.sources, a.asked.sources, func(x, y entrySource) bool { return x.entry == y.entry && x.Resource == y.Resource }) {
		return
	}
	a.asked = q
	select {
	case <-a.pending:
	default:
	}
	a.pending <- q
}

func (a *schemaChecker) run(ctx context.Context, reader *catalog.Reader) {
	var q schemaRequest
	var again <-chan time.Time
	answered, retry := "", schemaRetry // answered is the OpenAPI index for which q has its whole answer
	for {
		select {
		case <-ctx.Done():
			return
		case q = <-a.pending:
			answered, retry = "", schemaRetry
		case <-again:
		}
		if len(q.sources) == 0 {
			again = nil
			a.publish(&schemaFindings{config: q.config})
			continue
		}
		again = time.After(schemaPoll)
		index, err := reader.OpenAPIIndex(ctx)
		if err == nil && index != answered {
			var findings []Finding
			findings, err = checkSchemas(ctx, reader, q.sources, q.fields)
			a.publish(&schemaFindings{q.config, findings})
		}
		if err != nil {
			// Some aggregated APIs never publish a schema, so the tries become rare.
			again, retry = time.After(retry), min(2*retry, 10*schemaPoll)
			continue
		}
		answered, retry = index, schemaRetry
	}
}

func (a *schemaChecker) publish(next *schemaFindings) {
	if last := a.latest.Load(); last == nil && len(next.findings) == 0 ||
		last != nil && last.config == next.config && slices.Equal(last.findings, next.findings) {
		return
	}
	a.latest.Store(next)
	signal(a.changed)
}

// signal wakes the one reader of a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
