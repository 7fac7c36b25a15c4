//go:build !linux

package testenv

// FillDisk fails the test: only Linux can change the limits of a running process.
func (n *NATS) FillDisk(t TB) {
	t.Helper()
	t.Fatalf("the disk of %s can be filled on Linux only", n.Name)
}

// FreeDisk fails the test, as FillDisk does.
func (n *NATS) FreeDisk(t TB) {
	t.Helper()
	n.FillDisk(t)
}

// CanFillDisk says whether [NATS.FillDisk] works on this system.
const CanFillDisk = false
