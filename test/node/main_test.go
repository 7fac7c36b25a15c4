//go:build node

// Package node tests on a real one-node cluster. Run it with `make test-node`.
// All tests share the node and run in parallel, each in namespaces of its own.
package node

import (
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

var node *testenv.Node

func TestMain(m *testing.M) {
	testenv.MainOnNode(m, func(_ testenv.TB, started *testenv.Node) { node = started })
}
