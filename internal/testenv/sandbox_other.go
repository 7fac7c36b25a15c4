//go:build !linux

package testenv

func inSandbox() bool   { return false }
func furnishSandbox(TB) {}

func runInSandbox(t TB, _ []string) int {
	t.Fatalf("a node needs Linux")
	return 1
}
