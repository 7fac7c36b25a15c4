package testenv

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Delivery is a request that a [Receiver] got whole.
type Delivery struct {
	At     time.Time
	Path   string
	Header http.Header
	Body   []byte
	// Status is what was answered, or zero for a request that was left hanging.
	Status int
}

// ID is the same on every try of one event.
func (d Delivery) ID() string { return d.Header.Get("Webhook-Id") }

// Answer returns the status for a request, and may set headers. Zero leaves it hanging until its sender gives up.
// A receiver calls one at a time, in the order that it records them.
type Answer func(Delivery, http.Header) int

// Receiver is a webhook's other end, which can fail, hang and restart. Its methods are safe for concurrent use.
type Receiver struct {
	// URL has no path.
	URL  string
	addr string

	mu     sync.Mutex
	answer Answer
	// server is nil while it is down.
	server  *http.Server
	serving sync.WaitGroup
	got     []Delivery
}

// StartReceiver starts a receiver that takes everything.
func StartReceiver(t TB) *Receiver {
	t.Helper()
	addr := FreeAddr(t)
	r := &Receiver{URL: "http://" + addr, addr: addr}
	r.Start(t)
	t.Cleanup(func() {
		r.Kill()
		r.serving.Wait()
	})
	return r
}

// Start listens again after Kill, on the same port.
func (r *Receiver) Start(t TB) {
	t.Helper()
	listener, err := net.Listen("tcp", r.addr)
	Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(r.serve), ReadHeaderTimeout: Patience}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server = server
	r.serving.Go(func() { _ = server.Serve(listener) }) // It ends only with Kill.
}

// Kill closes the port and every connection. What was recorded stays.
func (r *Receiver) Kill() {
	r.mu.Lock()
	server := r.server
	r.server = nil
	r.mu.Unlock()
	if server != nil {
		_ = server.Close()
	}
}

// SetAnswer decides the answers from now on. Nil takes everything.
func (r *Receiver) SetAnswer(answer Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

// Fail answers every request with a status, until the next SetAnswer or Heal.
func (r *Receiver) Fail(status int) { r.SetAnswer(func(Delivery, http.Header) int { return status }) }

// Hang answers no request, until the next SetAnswer or Heal. Those that hang by then stay so.
func (r *Receiver) Hang() { r.Fail(0) }

// Heal takes everything again.
func (r *Receiver) Heal() { r.SetAnswer(nil) }

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	d := Delivery{At: time.Now(), Path: request.URL.Path, Header: request.Header, Body: body, Status: http.StatusOK}
	r.mu.Lock()
	if r.answer != nil {
		d.Status = r.answer(d, w.Header())
	}
	r.got = append(r.got, d)
	r.mu.Unlock()
	if d.Status == 0 {
		<-request.Context().Done()
		return
	}
	w.WriteHeader(d.Status)
}

// Tries returns every request so far.
func (r *Receiver) Tries() []Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

// Accepted returns the requests that were answered with success, in that order and with any repeats.
func (r *Receiver) Accepted() []Delivery {
	return slices.DeleteFunc(r.Tries(), func(d Delivery) bool { return d.Status/100 != 2 })
}
