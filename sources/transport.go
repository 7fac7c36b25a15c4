package sources

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// streamWindow is what HTTP/2 buffers for a watch or a list that is not being read. At the
// default of 4 MiB, a thousand feeds could take gigabytes while NATS is away.
const streamWindow = 256 << 10

// httpClientFor changes config, and gives feeds connections of their own.
func httpClientFor(config *rest.Config) (*http.Client, error) {
	config.DisableCompression = config.DisableCompression || isLocalNetwork(config)
	if config.Dial == nil { // with none, client-go would share one transport among all clients
		config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		if transport := baseOf(next); transport != nil && config.Transport == nil {
			transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow}
		}
		return itemTransport{next}
	})
	plain := rest.CopyConfig(config)
	plain.NextProtos = []string{"http/1.1"}
	plain.Wrap(func(next http.RoundTripper) http.RoundTripper {
		// HTTP/1.1 has no pings, so a connection is kept only from one page to the next.
		if items, ok := next.(itemTransport); ok && config.Transport == nil && baseOf(items.next) != nil {
			baseOf(items.next).IdleConnTimeout = time.Second
		}
		return next
	})
	shared, errShared := rest.TransportFor(config)
	own, errOwn := rest.TransportFor(plain)
	return &http.Client{Transport: pageTransport{shared, own}}, cmp.Or(errShared, errOwn)
}

// pageTransport gives a long list's large pages a connection of their own, over HTTP/1.1. That halves what they cost the API server.
type pageTransport struct{ shared, own http.RoundTripper }

func (t pageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if limit, _ := strconv.Atoi(request.URL.Query().Get("limit")); limit > firstLimit*limitGrowth {
		return t.own.RoundTrip(request)
	}
	return t.shared.RoundTrip(request)
}

func baseOf(rt http.RoundTripper) *http.Transport {
	if wrapper, ok := rt.(utilnet.RoundTripperWrapper); ok {
		return baseOf(wrapper.WrappedRoundTripper())
	}
	transport, _ := rt.(*http.Transport)
	return transport
}

// isLocalNetwork reports whether the API server is on this machine or its network, where gzip costs more than it saves.
func isLocalNetwork(config *rest.Config) bool {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(server.Hostname())
	return server.Hostname() == "localhost" || err == nil && (address.IsLoopback() || address.IsPrivate())
}
