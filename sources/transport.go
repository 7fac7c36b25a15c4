package sources

import (
	"net"
	"net/http"
	"net/netip"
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
	return rest.HTTPClientFor(config)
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
