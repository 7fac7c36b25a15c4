package postgres

import (
	"cmp"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// setUserTimeout limits how long sent data may stay unacknowledged. Zero keeps the system's default.
func setUserTimeout(d *net.Dialer, milliseconds int) {
	d.Control = func(network, _ string, conn syscall.RawConn) error {
		if network == "unix" || milliseconds == 0 {
			return nil
		}
		var refused error
		err := conn.Control(func(fd uintptr) {
			refused = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
		})
		return cmp.Or(err, refused)
	}
}
