// Package web is the page: a timeline of a cluster's history, its entries, and one change in full.
//
// The server makes all of the HTML, from package history's answers. What has been read is shared among callers,
// and each caller's rights are applied whenever a page is made. Nothing here writes to a cluster or a log.
package web

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
)

// Path is where the page is.
const Path = "/ui/"

const (
	// maxRequests bounds the pages that are being made, and maxReads those of them that read the log.
	maxRequests = 32
	maxReads    = 2
	// writeTimeout is how long a browser may take to send a form, or to accept a page.
	writeTimeout = 30 * time.Second

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed page.html
	pageHTML string
	// text spells out the characters that would hide or reorder others. The template escapes the rest.
	templates = template.Must(template.New("").Funcs(template.FuncMap{"text": render.Text}).Parse(pageHTML))
)

// Options say what a [Site] shows, and to whom.
type Options struct {
	Gate *access.Gate
	// Clusters names the log's. Find returns one of them, or for "" the main one.
	Clusters func() []string
	Find     func(name string) (access.Cluster, error)
	// Open returns a reader of one cluster whose log has a window.
	Open      func(context.Context, string, state.Window) (log.Reader, error)
	ParseTime func(string) (time.Time, error)
	// Until is where a window ends if the address does not say. Zero is now, and follows the log.
	Until time.Time
	Log   *slog.Logger
}

// Site answers for all under [Path].
type Site struct {
	Options
	routes          http.Handler
	requests, reads *semaphore.Weighted
	// sessions has the logins by their cookies, and invitations the tokens by their one-time codes.
	sessions, invitations *cache.LRUExpireCache
	// inviting is held while a code is spent.
	inviting sync.Mutex
	records  records
}

// New returns a site.
func New(options Options) *Site {
	s := &Site{
		Options: options, requests: semaphore.NewWeighted(maxRequests), reads: semaphore.NewWeighted(maxReads),
		sessions: cache.NewLRUExpireCache(maxSessions), invitations: cache.NewLRUExpireCache(1),
	}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusFound))
	mux.HandleFunc("GET "+Path+"{$}", s.show)
	mux.HandleFunc("GET "+Path+"login", s.acceptCode)
	mux.HandleFunc("POST "+Path+"login", s.login)
	mux.HandleFunc("POST "+Path+"logout", s.logout)
	mux.Handle("GET "+Path+"assets/{file}", http.StripPrefix(Path, http.FileServerFS(assets)))
	s.routes = http.NewCrossOriginProtection().Handler(mux)
	return s
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	// Another site may link to the page, and no more. To a cookie, another port of this host is the same site.
	if from := r.Header.Get("Sec-Fetch-Site"); (from == "cross-site" || from == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document" {
		http.Error(w, "another site may only link to this page", http.StatusForbidden)
		return
	}
	s.routes.ServeHTTP(w, r)
}

func (s *Site) write(w http.ResponseWriter, code int, p *page) {
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, "page", p); err != nil {
		s.Log.Error("cannot make the page", "error", err)
		http.Error(w, "the page cannot be made", http.StatusInternalServerError)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // If that fails, so does the write.
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = out.WriteTo(w)
}

// explain returns an error's status and words. One that has no status comes from reading the log, and may tell of any namespace.
func (s *Site) explain(ctx context.Context, caller *access.Caller, err error) (code int, text string) {
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(known.ErrStatus.Code), known.Error()
	}
	if caller != nil && !caller.Restricted() {
		return http.StatusServiceUnavailable, "reading the record: " + err.Error()
	}
	if ctx.Err() == nil {
		s.Log.Warn("cannot read the stream", "error", err)
	}
	return http.StatusServiceUnavailable, "the record cannot be read: the server's log says why"
}

func refusal(code int32, text string) error {
	err := apierrors.NewBadRequest(text)
	err.ErrStatus.Code = code
	return err
}
