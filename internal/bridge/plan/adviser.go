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
	// advicePoll is the time between looks at whether a schema has changed.
	advicePoll = time.Minute
	// adviceRetry is the first wait after a schema could not be read. A new CRD's is published a moment after the CRD.
	adviceRetry = 2 * time.Second
)

// advice is what the resources' schemas say about a config. It is never changed.
type advice struct {
	config   *config.Config
	findings []Finding
}

// question is a config, and those of its sources whose fields it names, and the fields that its routes name.
type question struct {
	config  *config.Config
	sources []numbered
	fields  []routeField
}

// adviser reads schemas in a goroutine of its own, since they are large and no feed may wait for them.
type adviser struct {
	// latest is nil until there is something to say, and changed is signalled after each store.
	latest  atomic.Pointer[advice]
	changed chan struct{}
	stop    func()

	// questions holds the newest question until it is taken up. asked is the last that was put there.
	questions chan question
	asked     question
}

// startAdviser makes no request until it is asked about a source that names a field.
func startAdviser(ctx context.Context, kube *rest.Config) (*adviser, error) {
	reader, err := catalog.NewReader(kube, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	a := &adviser{changed: make(chan struct{}, 1), questions: make(chan question, 1), stop: func() { cancel(); worker.Wait() }}
	worker.Go(func() { a.run(ctx, reader) })
	return a, nil
}

// ask has the schemas consulted about a config's outcome, unless they were. It never blocks, and is for one goroutine.
func (a *adviser) ask(cfg *config.Config, out outcome) {
	q := question{cfg, slices.DeleteFunc(slices.Clone(out.sources), func(s numbered) bool {
		return len(s.Config.Keep)+len(s.Config.Drop) == 0 && s.Config.Filter == "" && s.Config.FieldSelector == "" && len(out.fields) == 0
	}), out.fields}
	if cfg == a.asked.config && slices.EqualFunc(q.sources, a.asked.sources, func(x, y numbered) bool { return x.entry == y.entry && x.Resource == y.Resource }) {
		return
	}
	a.asked = q
	select {
	case <-a.questions:
	default:
	}
	a.questions <- q
}

func (a *adviser) run(ctx context.Context, reader *catalog.Reader) {
	var q question
	var again <-chan time.Time
	answered, retry := "", adviceRetry // answered is the OpenAPI index for which q has its whole answer
	for {
		select {
		case <-ctx.Done():
			return
		case q = <-a.questions:
			answered, retry = "", adviceRetry
		case <-again:
		}
		if len(q.sources) == 0 {
			again = nil
			a.publish(&advice{config: q.config})
			continue
		}
		again = time.After(advicePoll)
		index, err := reader.OpenAPIIndex(ctx)
		if err == nil && index != answered {
			var findings []Finding
			findings, err = askSchemas(ctx, reader, q.sources, q.fields)
			a.publish(&advice{q.config, findings})
		}
		if err != nil {
			// Some aggregated APIs never publish a schema, so the tries become rare.
			again, retry = time.After(retry), min(2*retry, 10*advicePoll)
			continue
		}
		answered, retry = index, adviceRetry
	}
}

func (a *adviser) publish(next *advice) {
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
