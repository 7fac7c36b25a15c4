package testenv

import "os"

// OtherUser is a uid and a gid that no test runs as.
const OtherUser = 64999

// NeedRoot is for a test that acts as another user or mounts a volume. Without root it fails in CI, and is skipped elsewhere.
func NeedRoot(t Skipper) {
	t.Helper()
	if os.Geteuid() == 0 {
		return
	}
	if os.Getenv("CI") != "true" {
		t.Skipf("this needs root")
	}
	t.Fatalf("this needs root")
}
