package testenv

import "golang.org/x/sys/unix"

// FillDisk makes every write of the server to a file fail, until FreeDisk or its next start.
// It lowers the process's limit on a file's size, so the error is EFBIG where a full disk gives ENOSPC.
// Once a write has failed, NATS 2.15 stores nothing more in that stream until it restarts.
func (n *NATS) FillDisk(t TB) {
	t.Helper()
	n.limitFiles(t, func(uint64) uint64 { return 0 })
}

// FreeDisk undoes FillDisk.
func (n *NATS) FreeDisk(t TB) {
	t.Helper()
	n.limitFiles(t, func(hard uint64) uint64 { return hard })
}

func (n *NATS) limitFiles(t TB, soft func(hard uint64) uint64) {
	t.Helper()
	var limit unix.Rlimit
	Must(t, unix.Prlimit(n.Process().PID(), unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = soft(limit.Max)
	Must(t, unix.Prlimit(n.Process().PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

// CanFillDisk says whether [NATS.FillDisk] works on this system.
const CanFillDisk = true
