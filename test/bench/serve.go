package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	acceptJSON  = "application/json"
	allPodsPath = "/api/v1/pods"
)

// apiServer is the real one, or `kubewake serve`.
type apiServer struct {
	config *rest.Config
}

// open sends a request on a connection of its own, as each of many clients would. Nothing is compressed, which suits loopback.
func (a apiServer) open(ctx context.Context, t testenv.TB, path, accept string) io.ReadCloser {
	tls, err := rest.TLSConfigFor(a.config)
	testenv.Must(t, err)
	transport := &http.Transport{TLSClientConfig: tls, ForceAttemptHTTP2: true, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.config.Host+path, nil)
	testenv.Must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + a.config.BearerToken}, "Accept": {accept}}
	response, err := transport.RoundTrip(request)
	testenv.Must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", path, response.Status)
	}
	return response.Body
}

// list reads a list of so many pods and throws it away. It returns the seconds and the bytes.
func (a apiServer) list(t testenv.TB, path, accept string, pods int) (seconds, size float64) {
	began := time.Now()
	body := a.open(t.Context(), t, path, accept)
	defer body.Close()
	n, err := io.Copy(io.Discard, body)
	testenv.Must(t, err)
	if each := int(n) / pods; each < 2500 || each > 4800 {
		t.Fatalf("%s has %d bytes for each pod", path, each)
	}
	return time.Since(began).Seconds(), float64(n)
}

func (b *bench) startServe(t testenv.TB, s *stream, flags ...string) (*contender, apiServer) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	args := append([]string{"serve", "--listen", testenv.FreeAddr(t), "--write-kubeconfig", kubeconfig}, flags...)
	c := b.newContender(t)
	c.Process = testenv.StartBridge(t, testenv.BridgeOptions{Args: args, NATS: s.url, Config: "cluster: " + s.cluster, Env: b.env}).Process
	c.until(t, "its kubeconfig", func() error {
		_, err := os.Stat(kubeconfig)
		return err
	})
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	return c, apiServer{config}
}

func (b *bench) readers(t testenv.TB) {
	n := b.loadPods(t).count()
	s := b.newStream(t, b.nats)
	b.syncBridge(t, "readers", s, plainPods, b.pods)
	var mirror, informer, serve costs
	var held, ours, theirs series
	judge := func() {
		b.compare("a Mirror's cold start on those pods, which it decodes only on use", "/s", mirror.seconds.rates(n), "tuned informer", informer.seconds.rates(n), noTarget)
		b.compare("`serve`: a warm list of them", "/s", ours.rates(n), "the API server's cache", theirs.rates(n), atLeast(3))
		b.compare("its peak memory", " MiB", serve.peakMiB, "the JSON that it holds", held, atMost(1.5))
	}
	b.interleave(t, judge,
		func(t testenv.TB) { mirror.add(b.runCounter(t, n, "mirror", "-nats", s.url, "-cluster", s.cluster)) },
		func(t testenv.TB) {
			informer.add(b.runCounter(t, n, "informer", "-kubeconfig", b.kubeconfig, "-tuned"))
		},
		func(t testenv.TB) {
			c, server := b.startServe(t, s)
			server.list(t, allPodsPath, acceptJSON, n)
			b.settle(t)
			seconds, size := server.list(t, allPodsPath, acceptJSON, n)
			ours, held = append(ours, seconds), append(held, size/(1<<20))
			serve.add(c.finish(t, time.Now()))
			seconds, _ = apiServer{b.kube.Config()}.list(t, allPodsPath+"?resourceVersion=0", acceptJSON, n)
			theirs = append(theirs, seconds)
		},
	)
}
