package main

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// distant returns the URL of a proxy that puts a NATS server a round trip away. It limits no bandwidth.
func distant(t testenv.TB, url string, roundTrip time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	var links sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		links.Wait()
	})
	links.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
			if err != nil {
				client.Close()
				continue
			}
			links.Go(func() { delayed(server, client, roundTrip/2) })
			links.Go(func() { delayed(client, server, roundTrip/2) })
		}
	})
	return "nats://" + listener.Addr().String()
}

// delayed copies one direction of a connection, and closes both ends when it is done.
func delayed(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		due  time.Time
		data []byte
	}
	line := make(chan chunk, 4096)
	go func() {
		defer close(line)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			line <- chunk{time.Now().Add(delay), bytes.Clone(buffer[:n])}
		}
	}()
	for c := range line {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close()
		}
	}
	to.Close()
}
