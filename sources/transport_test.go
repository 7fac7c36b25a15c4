package sources

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestAWatchThatIsNotReadBuffersLittle(t *testing.T) {
	written := make(chan int, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// The deadline only ends the write that blocks. A slow machine writes less, not more.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
		total := 0
		for chunk := make([]byte, 16<<10); total < 8<<20; total += len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				break
			}
		}
		written <- total
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	client, err := httpClientFor(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		t.Fatal(err)
	}
	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if total := <-written; response.ProtoMajor != 2 || total > streamWindow {
		t.Errorf("%s buffered %d bytes", response.Proto, total)
	}
}

func TestCompressionIsForDistantServers(t *testing.T) {
	for host, want := range map[string]bool{"https://10.96.0.1": true, "localhost:6443": true, "https://[::1]:1": true, "https://api.example.com": false} {
		if got := isLocalNetwork(&rest.Config{Host: host}); got != want {
			t.Errorf("%s: near is %v", host, got)
		}
	}
}

func TestOnlyLargePagesLeaveTheSharedConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	client, err := httpClientFor(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	testenv.Must(t, err)
	for query, want := range map[string]int{"watch=true": 2, "limit=512": 2, "limit=2000": 1} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"?"+query, nil)
		testenv.Must(t, err)
		response, err := client.Do(request)
		testenv.Must(t, err)
		if response.Body.Close(); response.ProtoMajor != want {
			t.Errorf("%s went over %s", query, response.Proto)
		}
	}
}
