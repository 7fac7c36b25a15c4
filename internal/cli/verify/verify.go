// Package verify compares the state in a stream with that of its cluster.
//
// The stream is read first and the cluster listed after, so the cluster can only be
// ahead. An object that differs is a suspect. It is cleared as soon as the stream has
// shown any version that the cluster has shown, which holds however often it changes.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Report is the outcome.
type Report struct {
	// Agree means that there is no difference, and that every source could be compared.
	Agree       bool              `json:"agree"`
	Writer      state.WriterState `json:"writer"`
	Sources     []Source          `json:"sources"`
	Differences []Difference      `json:"differences"`
	Waiting     []event.Waiting   `json:"waiting,omitempty"`
}

// Source is one source that was compared.
type Source struct {
	Source string `json:"source"`
	// Objects is how many objects the cluster has for it.
	Objects int `json:"objects"`
	// Errors says what could not be compared.
	Errors []string `json:"errors,omitempty"`
}

// Difference is an object on which the two sides disagree. It holds nothing of the object's content.
type Difference struct {
	Problem   Problem  `json:"problem"`
	Source    string   `json:"source"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Stream    *Version `json:"stream,omitempty"`
	Cluster   *Version `json:"cluster,omitempty"`
	// Unconfigured marks an extra object that no feed of the config covers.
	Unconfigured bool `json:"unconfigured,omitempty"`
}

// Problem is how an object differs, from the stream's side.
type Problem string

// The ways to differ.
const (
	Missing Problem = "missing"
	Extra   Problem = "extra"
	Stale   Problem = "stale"
)

type verifier struct {
	session *cli.Session
	config  *config.Config
	// guessed is set if config was made up from the stream's sources, and so cannot tell how objects were shaped.
	guessed bool
	rest    *rest.Config
	typed   string
	wait    time.Duration
	// progress is told what is going on. A line that is not final is replaced by the next.
	progress func(line string, final bool)

	client dynamic.Interface
	plan   plan.Plan
	// feeds holds the plan's feeds by source and namespace, which is empty for all.
	feeds    map[string]map[string]plan.Feed
	results  map[string]*Source
	suspects map[key]*suspect
}

func (v *verifier) run(ctx context.Context) (Report, error) {
	writer := v.session.Whole.Writer(ctx)
	err := sameCluster(ctx, v.rest, writer.ClusterID)
	if err != nil {
		return Report{}, err
	}
	v.results, v.suspects = map[string]*Source{}, map[key]*suspect{}
	if v.client, err = dynamic.NewForConfig(v.rest); err != nil {
		return Report{}, err
	}
	if err := v.resolve(ctx); err != nil {
		return Report{}, err
	}
	only, sources, err := v.sources()
	if err != nil {
		return Report{}, err
	}
	for _, source := range sources {
		if err := v.compare(ctx, source); err != nil {
			return Report{}, err
		}
	}
	if writer.State != state.WriterRunning {
		v.wait = 0
	}
	if err := v.settle(ctx, only); err != nil {
		return Report{}, err
	}
	return v.report(writer.State), nil
}

func sameCluster(ctx context.Context, rc *rest.Config, want string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	id, err := kube.Identity(ctx, rc)
	if err != nil {
		return fmt.Errorf("cannot ask the API server; check kubernetes.kubeconfig and kubernetes.context: %w", err)
	}
	if id != "" && want != "" && id != want {
		return fmt.Errorf("the stream is of cluster %s, and the kubeconfig leads to cluster %s; check kubernetes.kubeconfig and kubernetes.context", want, id)
	}
	return nil
}

func (v *verifier) resolve(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if v.plan, err = plan.Resolve(ctx, v.rest, v.config); err != nil {
		return err
	}
	v.feeds = map[string]map[string]plan.Feed{}
	for _, feed := range v.plan.Feeds {
		source := wire.Name(feed.Source)
		if v.feeds[source] == nil {
			v.feeds[source] = map[string]plan.Feed{}
		}
		v.feeds[source][feed.Namespace] = feed
	}
	return nil
}

// sources returns the name that the user chose, if any, and those to compare: the config's and the stream's.
func (v *verifier) sources() (only string, all []string, err error) {
	planned := slices.Collect(maps.Keys(v.feeds))
	if v.typed != "" {
		only, err = cli.Source(v.session.Whole, v.typed, planned...)
		return only, []string{only}, err
	}
	all = slices.Compact(slices.Sorted(slices.Values(append(v.session.Whole.SourceNames(true), planned...))))
	if len(all) == 0 {
		err = errors.New("there is nothing to compare: neither the config nor the stream has a feed; see `kubewake validate --live`")
	}
	return "", all, err
}

// compare reads one source from both sides, and notes the suspects.
func (v *verifier) compare(ctx context.Context, source string) error {
	result := &Source{Source: source}
	v.progress(result.Source+": reading the stream", false)
	read, err := state.Read(ctx, v.session.Whole.Narrow(source, "", ""), time.Time{}, func(e *wire.Event) entry {
		return entry{key{source, e.Key.Namespace, e.Key.Name}, v.versionOf(source, e.Ref, e.Object)}
	})
	if err != nil {
		return err
	}
	for _, problem := range state.Only(state.Incomplete, read.Problems) {
		v.progress(problem.Error(), true)
	}
	// Nothing else of the state is used below, so that it can be collected before the list comes.
	inStream, offset := len(read.Objects), read.Offset
	published := make(map[key]*Version, inStream)
	for _, e := range read.Objects {
		published[e.key] = e.version
	}
	unlisted := map[string]bool{}
	for _, namespace := range slices.Sorted(maps.Keys(v.feeds[source])) {
		listed, err := v.list(ctx, v.feeds[source][namespace], "", func(n int) {
			v.progress(fmt.Sprintf("%s: listed %d of about %d objects", result.Source, result.Objects+n, inStream), false)
		})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			result.fail(err)
			unlisted[namespace] = true
		}
		result.Objects += len(listed)
		for k, e := range listed {
			if was := published[k]; !same(was, e.version) {
				v.suspects[k] = newSuspect(was, e.version, offset)
			}
			delete(published, k)
		}
	}
	for k, version := range published {
		if !unlisted[""] && !unlisted[k.namespace] {
			v.suspects[k] = newSuspect(version, nil, offset)
		}
	}
	// A closed source with nothing left is history.
	if len(v.feeds[source])+inStream > 0 || v.typed != "" {
		v.results[source] = result
		v.progress(fmt.Sprintf("%s: %d in the cluster, %d in the stream", result.Source, result.Objects, inStream), true)
	}
	return nil
}

func (s *Source) fail(err error) {
	if !slices.Contains(s.Errors, err.Error()) {
		s.Errors = append(s.Errors, err.Error())
	}
}

func (v *verifier) feedOf(k key) (plan.Feed, bool) {
	if feed, ok := v.feeds[k.source][""]; ok {
		return feed, true
	}
	feed, ok := v.feeds[k.source][k.namespace]
	return feed, ok
}

func (v *verifier) report(writer state.WriterState) Report {
	r := Report{Agree: len(v.suspects) == 0, Writer: writer, Sources: []Source{}, Differences: []Difference{}}
	if v.typed == "" {
		r.Waiting = v.plan.Waiting
	}
	for _, source := range slices.Sorted(maps.Keys(v.results)) {
		r.Sources = append(r.Sources, *v.results[source])
		r.Agree = r.Agree && len(v.results[source].Errors) == 0
	}
	for k, s := range v.suspects {
		d := Difference{Stale, k.source, k.namespace, k.name, s.stream, s.cluster[len(s.cluster)-1], false}
		if d.Stream == nil {
			d.Problem = Missing
		} else if d.Cluster == nil {
			_, covered := v.feedOf(k)
			d.Problem, d.Unconfigured = Extra, !covered
		}
		r.Differences = append(r.Differences, d)
	}
	slices.SortFunc(r.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return r
}
