// Package integration tests the bridge's binary from outside, against real servers.
package integration

import (
	"sync"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

var (
	// calm is shared by the tests that disturb nothing beyond their own namespace.
	calm *testenv.Kube
	// compacted is a cluster whose history tests discard, one test at a time.
	compacted struct {
		turn             sync.Mutex
		cached, uncached *testenv.Kube
	}
)

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) {
		testenv.Binary(t)
		calm = testenv.StartKube(t)
		compacted.cached = testenv.StartKube(t)
		compacted.uncached = compacted.cached.StartReplica(t, "--watch-cache=false")
	})
}

// compactable returns an API server with no watch cache, whose etcd is this test's until it ends.
func compactable(t *testing.T) *testenv.Kube {
	compacted.turn.Lock()
	t.Cleanup(compacted.turn.Unlock)
	return compacted.uncached
}

// each runs a parallel subtest for every case.
func each[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
