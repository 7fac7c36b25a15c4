package sources

import (
	"context"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubewake/kubewake/pipeline"
)

// checksAtOnce bounds the list requests of all feeds' self-checks. They have slots of their own, so that no resync waits for one.
const checksAtOnce = 4

// lister lists for a feed's self-check. It shares nothing with the feed's source, which runs meanwhile.
type lister struct {
	*source
	bodies bool
}

// Lister returns what a feed checks itself against. bodies says that its objects' content decides what is published.
func (c *Client) Lister(spec Spec, bodies bool) pipeline.Lister {
	return lister{c.newSource(spec), bodies}
}

func (l lister) List(ctx context.Context, exact string, bodies bool, visit func(pipeline.Change) error) (version string, err error) {
	bodies = bodies || l.bodies
	list := listing{
		lister: l.metadata(l.spec.Namespace), options: at(l.selectors(), exact),
		begin: func(listed string) error {
			version = listed
			return nil
		},
		visit: func(i *item) error {
			change, err := l.changeOf(pipeline.Change{Kind: pipeline.Put}, i)
			if err != nil {
				return err
			}
			if !bodies {
				change.Object = nil
			}
			return visit(change)
		},
	}
	if bodies {
		list.lister = l.lister
	}
	switch err = list.run(ctx, l.client.checkSlots); {
	case l.namespaces.refusedBy(err):
		l.namespaces.local = true
		return l.List(ctx, exact, bodies, visit)
	case err != nil:
		return "", l.describe("list", err)
	}
	return version, nil
}

func (lister) Reached(position, version string) (reached, ordered bool) {
	order, err := resourceversion.CompareResourceVersion(position, version)
	return position == version || err == nil && order > 0, err == nil
}
