package sources

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// streamWindow is what HTTP/2 buffers for a watch that is not being read. At the
// default of 4 MiB, a thousand feeds could take gigabytes while NATS is away.
const streamWindow = 256 << 10

// httpClientFor changes config, and gives feeds connections of their own.
func httpClientFor(config *rest.Config) (*http.Client, error) {
	config.DisableCompression = config.DisableCompression || isNear(config)
	if config.Dial == nil { // with none, client-go would share one transport among all clients
		config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		if transport := baseOf(next); transport != nil && config.Transport == nil {
			transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow}
		}
		return cappedTransport{next}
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

// isNear reports whether the API server is on this machine or its network, where gzip costs more than it saves.
func isNear(config *rest.Config) bool {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(server.Hostname())
	return server.Hostname() == "localhost" || err == nil && (address.IsLoopback() || address.IsPrivate())
}

type cappedKey struct{}

// cappedTransport cuts off a page that could have been asked for with a smaller limit.
type cappedTransport struct{ next http.RoundTripper }

func (t cappedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && request.Context().Value(cappedKey{}) != nil {
		response.Body = &cappedBody{ReadCloser: response.Body}
	}
	return response, err
}

type cappedBody struct {
	io.ReadCloser
	read int
}

func (b *cappedBody) Read(p []byte) (int, error) {
	if b.read > maxPageBytes {
		return 0, errPageTooLarge
	}
	n, err := b.ReadCloser.Read(p)
	b.read += n
	return n, err
}
