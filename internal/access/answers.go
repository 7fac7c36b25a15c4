package access

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
)

const maxAnswers = 1 << 16

// answers keeps the cluster's for [answerLife]. Callers with the same question share one request. An error is not kept.
type answers[K comparable, V any] struct {
	once   sync.Once
	known  *cache.LRUExpireCache
	asking singleflight.Group
}

func (a *answers[K, V]) get(ctx context.Context, key K, ask func(context.Context) (V, error)) (V, error) {
	a.once.Do(func() { a.known = cache.NewLRUExpireCache(maxAnswers) })
	found, ok := a.known.Get(key)
	var err error
	if !ok {
		found, err, _ = a.asking.Do(fmt.Sprintf("%#v", key), func() (any, error) {
			// The first caller may leave before the others.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
			defer cancel()
			answer, err := ask(ctx)
			if err == nil {
				a.known.Add(key, answer, answerLife)
			}
			return answer, err
		})
	}
	answer, _ := found.(V)
	return answer, err
}
