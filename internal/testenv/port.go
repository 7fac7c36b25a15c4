package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// FreeAddr returns a loopback address that stays reserved until t ends, also
// while its server restarts. The port lies below the range that outgoing connections
// use, and a UDP socket on the same number keeps other test processes off it.
func FreeAddr(t TB) string {
	t.Helper()
	var config net.ListenConfig
	var last error
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(15000+rand.IntN(15000))
		reservation, err := config.ListenPacket(t.Context(), "udp", addr)
		if err != nil {
			last = err
			continue
		}
		probe, err := config.Listen(t.Context(), "tcp", addr)
		if err != nil {
			last = err
			_ = reservation.Close()
			continue
		}
		// A child that is being forked holds a copy of the probe for a moment. Such a port is passed over.
		_ = probe.Close()
		t.Cleanup(func() { _ = reservation.Close() })
		if !accepts(addr) {
			return addr
		}
	}
	t.Fatalf("no free port on loopback: %v", last)
	return ""
}

func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
