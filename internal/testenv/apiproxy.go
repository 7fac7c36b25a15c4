package testenv

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIProxy stands in front of an API server, with its certificate and with HTTP/2,
// and lets a test see and change requests and responses. Credentials pass through.
type APIProxy struct {
	// Addr is where clients connect.
	Addr string

	kube     *Kube
	server   *httptest.Server
	mu       sync.Mutex
	hook     Hook
	requests []*url.URL
}

// Hook handles a request. It may change r, answer by itself, or call next, which is the API server.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// StartProxy starts a proxy. The hook may be nil.
func (k *Kube) StartProxy(t TB, hook Hook) *APIProxy {
	t.Helper()
	pair, err := tls.X509KeyPair(k.CA, k.key)
	Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(k.CA)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true}
	quiet := log.New(io.Discard, "", 0)
	next := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: k.Addr})
			r.Out.Header.Del("Accept-Encoding") // hooks read bodies
		},
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
	}
	p := &APIProxy{kube: k, hook: hook}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := *r.URL
		p.mu.Lock()
		p.requests = append(p.requests, &seen)
		hook := p.hook
		p.mu.Unlock()
		if hook == nil {
			next.ServeHTTP(w, r)
			return
		}
		hook(w, r, next)
	}))
	p.server.EnableHTTP2 = true
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	p.server.Config.ErrorLog = quiet
	p.server.StartTLS()
	p.Addr = p.server.Listener.Addr().String()
	t.Cleanup(func() {
		_ = p.server.Listener.Close()
		p.Cut()
		p.server.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// SetHook replaces the hook for requests from now on. Nil forwards them unchanged.
func (p *APIProxy) SetHook(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// Cut closes every client's connection, which ends the open watches.
func (p *APIProxy) Cut() { p.server.CloseClientConnections() }

// Requests returns the URL of every request so far, as the client sent it.
func (p *APIProxy) Requests() []*url.URL {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Kubeconfig writes the admin's kubeconfig for this proxy and returns its path.
func (p *APIProxy) Kubeconfig(t TB) string {
	t.Helper()
	return p.kube.KubeconfigFor(t, p.Addr, p.kube.AdminToken)
}

// IsWatch reports whether a request's URL asks for a watch.
func IsWatch(u *url.URL) bool {
	watch, _ := strconv.ParseBool(u.Query().Get("watch"))
	return watch
}

// SetQuery sets a request's query parameter.
func SetQuery(r *http.Request, key, value string) {
	query := r.URL.Query()
	query.Set(key, value)
	r.URL.RawQuery = query.Encode()
}

// Status returns the JSON of a failure as the API server words it.
func Status(code int, reason metav1.StatusReason, message string) []byte {
	body, _ := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
	return body
}

// WriteStatus answers a request with a failure.
func WriteStatus(w http.ResponseWriter, code int, reason metav1.StatusReason, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(Status(code, reason, message))
}

// EditLines returns a writer for a hook to pass to next. It sends each line of the response,
// which in JSON is a whole list or one watch event, through edit, newline included.
// edit may block, return nothing, or panic with [http.ErrAbortHandler] to cut the response.
func EditLines(w http.ResponseWriter, edit func(line []byte) []byte) http.ResponseWriter {
	return &lineEditor{ResponseWriter: w, edit: edit}
}

type lineEditor struct {
	http.ResponseWriter
	edit    func([]byte) []byte
	pending []byte
	plain   bool
}

func (e *lineEditor) WriteHeader(code int) {
	e.Header().Del("Content-Length")
	e.plain = !strings.HasPrefix(e.Header().Get("Content-Type"), "application/json")
	e.ResponseWriter.WriteHeader(code)
}

func (e *lineEditor) Write(b []byte) (int, error) {
	if e.plain {
		return e.ResponseWriter.Write(b)
	}
	for line := range bytes.Lines(b) {
		e.pending = append(e.pending, line...)
		if line[len(line)-1] != '\n' {
			break
		}
		whole := e.pending
		e.pending = nil
		if _, err := e.ResponseWriter.Write(e.edit(whole)); err != nil {
			return 0, err
		}
		_ = http.NewResponseController(e.ResponseWriter).Flush()
	}
	return len(b), nil
}

func (e *lineEditor) Unwrap() http.ResponseWriter { return e.ResponseWriter }
