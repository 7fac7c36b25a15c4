package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	watchers     = 200
	watchedRate  = 50
	acceptJSON   = "application/json"
	acceptProto  = "application/vnd.kubernetes.protobuf"
	allPodsPath  = "/api/v1/pods"
	firstPodPage = allPodsPath + "?limit=500"
)

// apiServer is the real one, or `kubewake serve`.
type apiServer struct {
	config *rest.Config
	pid    int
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
	b.settle(t)
	c := &contender{started: time.Now(), endProfiles: func() {}}
	c.Process = testenv.StartBridge(t, testenv.BridgeOptions{Args: args, NATS: s.url, Config: "cluster: " + s.cluster, Env: b.env}).Process
	// This wait is a part of a time that is measured, so it looks more often than the others.
	for _, err := os.Stat(kubeconfig); err != nil && c.Running(); _, err = os.Stat(kubeconfig) {
		time.Sleep(time.Millisecond)
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	return c, apiServer{config, c.PID()}
}

// feedWatchers returns the server's CPU seconds for giving the same changes to many watchers.
func (b *bench) feedWatchers(t testenv.TB, server apiServer) float64 {
	indexes := b.pods.every(podNamespaces)
	changes := int(b.lasting(5*time.Second).Seconds() * watchedRate)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var group errgroup.Group
	for range watchers {
		body := server.open(ctx, t, allPodsPath+"?watch=1&sendInitialEvents=false&resourceVersionMatch=NotOlderThan", acceptJSON)
		group.Go(func() error {
			buffer := make([]byte, 64<<10)
			for events, size := 0, 0; events < changes; {
				n, err := body.Read(buffer)
				events, size = events+bytes.Count(buffer[:n], []byte("\n")), size+n
				if err != nil || size < 4000*events {
					return fmt.Errorf("a watcher got %d of %d events, in %d bytes: %w", events, changes, size, err)
				}
			}
			return nil
		})
	}
	b.settle(t)
	before, began := cpuSoFar(t, server.pid), time.Now()
	for i := range changes {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / watchedRate)))
		_, err := b.pods.put(t, b.kube.Etcd.Client, indexes[i%len(indexes)])
		testenv.Must(t, err)
	}
	testenv.Must(t, group.Wait())
	return (cpuSoFar(t, server.pid) - before).Seconds()
}

func (b *bench) serve(t testenv.TB) {
	n := b.loadPods(t).count()
	s := b.newStream(t, b.nats)
	bridge := b.startBridge(t, "serve", s, plainPods)
	s.awaitWatching(t, bridge, "pods", 0)
	at, cluster := time.Now().Format(time.RFC3339Nano), apiServer{b.kube.Config(), b.kube.Process().PID()}

	var live costs
	var past, mirror, held, ours, theirs, proto, ourCPU, theirCPU series
	b.interleave(t,
		func(t testenv.TB) {
			c, server := b.startServe(t, s, "--at", at)
			server.list(t, firstPodPage, acceptJSON, min(n, 500))
			past = append(past, time.Since(c.started).Seconds())
			server.list(t, allPodsPath, acceptJSON, n)
		},
		func(t testenv.TB) {
			mirror = append(mirror, b.runCounter(t, n, "mirror", "-nats", s.url, "-cluster", s.cluster).seconds)
		},
	)
	b.interleave(t,
		func(t testenv.TB) {
			c, server := b.startServe(t, s)
			server.list(t, allPodsPath, acceptJSON, n)
			b.settle(t)
			seconds, size := server.list(t, allPodsPath, acceptJSON, n)
			ours, held = append(ours, seconds), append(held, size/(1<<20))
			live.add(c.finish(t, time.Now()))
		},
		func(t testenv.TB) {
			for accept, into := range map[string]*series{acceptJSON: &theirs, acceptProto: &proto} {
				b.settle(t)
				seconds, _ := cluster.list(t, allPodsPath+"?resourceVersion=0", accept, n)
				*into = append(*into, seconds)
			}
		},
	)
	_, server := b.startServe(t, s)
	b.interleave(t,
		func(t testenv.TB) { ourCPU = append(ourCPU, b.feedWatchers(t, server)) },
		func(t testenv.TB) { theirCPU = append(theirCPU, b.feedWatchers(t, cluster)) },
	)
	bridge.finish(t, time.Now())

	b.compare(fmt.Sprintf("`serve`: a warm list of %s pods", whole(n)), "/s", ours.rates(n), "the API server's cache", theirs.rates(n), atLeast(3))
	b.compare("the same", "/s", ours.rates(n), "that in protobuf", proto.rates(n), noTarget)
	b.compare("its peak memory", " MiB", live.peakMiB, "the JSON that it holds", held, atMost(1.5))
	b.compare("that without the program's own file", " MiB", live.dataMiB, "the JSON that it holds", held, noTarget)
	b.compare(fmt.Sprintf("its CPU for %d watchers of %d changes a second", watchers, watchedRate), " s", ourCPU, "the API server", theirCPU, atMost(1.0/3))
	b.compare("its first answer for a past moment", " s", past, "a Mirror's cold start", mirror, atMost(2))
}
