//go:build !linux

package postgres

import "net"

// setUserTimeout does nothing. Only Linux has TCP_USER_TIMEOUT, and libpq too ignores it elsewhere.
func setUserTimeout(*net.Dialer, int) {}
