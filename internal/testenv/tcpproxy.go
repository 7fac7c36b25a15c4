package testenv

import (
	"net"
	"sync"
	"sync/atomic"
)

// TCPProxy forwards connections to one address, and breaks them on request.
type TCPProxy struct {
	// Addr is where clients connect.
	Addr string

	mu     sync.Mutex
	target string
	fault  fault
	links  map[*link]struct{}
	wg     sync.WaitGroup
	count  atomic.Int64
}

type fault int

const (
	healthy fault = iota
	refusing
	blackHole
	noReplies
)

// link is one connection. Once it has lost bytes it never works again.
type link struct {
	client, server            net.Conn
	dropRequests, dropReplies atomic.Bool
}

// StartTCPProxy starts a proxy to target, a host and port.
func StartTCPProxy(t TB, target string) *TCPProxy {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddr(t))
	Must(t, err)
	return StartTCPProxyOn(t, listener, target)
}

// StartTCPProxyOn is [StartTCPProxy] for a listener, which it closes in the end.
func StartTCPProxyOn(t TB, listener net.Listener, target string) *TCPProxy {
	p := &TCPProxy{Addr: listener.Addr().String(), target: target, links: map[*link]struct{}{}}
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.count.Add(1)
			p.wg.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.wg.Wait()
	})
	return p
}

// Connections returns how many connections clients have tried so far.
func (p *TCPProxy) Connections() int64 { return p.count.Load() }

// Cut closes every open connection. New ones are treated as before.
func (p *TCPProxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Refuse closes every open connection, and each new one, until Heal.
func (p *TCPProxy) Refuse() { p.set(refusing) }

// BlackHole discards all traffic, on new connections too, and closes nothing.
func (p *TCPProxy) BlackHole() { p.set(blackHole) }

// DropReplies delivers what clients send and discards what the server sends.
func (p *TCPProxy) DropReplies() { p.set(noReplies) }

// Heal lets new connections work. Those that met a fault stay half-open until the
// client gives up on them, or Cut closes them.
func (p *TCPProxy) Heal() { p.set(healthy) }

// Retarget sends new connections to another address.
func (p *TCPProxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

func (p *TCPProxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	for l := range p.links {
		l.suffer(f)
	}
}

func (p *TCPProxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target, refused := p.target, p.fault == refusing
	p.mu.Unlock()
	if refused {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = struct{}{}
	l.suffer(p.fault)
	p.mu.Unlock()

	p.wg.Go(func() {
		pump(client, server, &l.dropReplies)
		if !l.dropReplies.Load() { // else the close is lost too
			l.close()
		}
	})
	pump(server, client, &l.dropRequests)
	l.close()
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (l *link) suffer(f fault) {
	switch f {
	case refusing:
		l.close()
	case blackHole:
		l.dropRequests.Store(true)
		l.dropReplies.Store(true)
	case noReplies:
		l.dropReplies.Store(true)
	case healthy:
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func pump(to, from net.Conn, drop *atomic.Bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && !drop.Load() {
			if _, err := to.Write(buffer[:n]); err != nil && !drop.Load() {
				return
			}
		}
		if err != nil {
			return
		}
	}
}
