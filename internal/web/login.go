package web

import (
	"cmp"
	"crypto/rand"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewake/kubewake/internal/access"
)

const (
	maxSessions  = 10_000
	sessionLife  = 12 * time.Hour
	maxFormBytes = 64 << 10
)

// session is a login. The cookie is only its name, so the token never leaves memory.
type session struct {
	token string
	// cluster is the one that the token is of, and the only one that is shown it. It is empty for the shared token.
	cluster string
}

// cookie returns the login's, with no value. Without TLS the page is on loopback, where not every browser keeps a Secure cookie, and other ports have other logins.
func cookie(r *http.Request) *http.Cookie {
	c := &http.Cookie{Name: "__Host-kubewake", Path: "/", HttpOnly: true, Secure: true, SameSite: http.SameSiteLaxMode}
	if _, port, _ := net.SplitHostPort(r.Host); r.TLS == nil {
		c.Name, c.Path, c.Secure = "kubewake-"+port, Path, false
	}
	return c
}

// Invite returns a path that logs in with a token, once.
func (s *Site) Invite(token string) string {
	code := rand.Text()
	s.invitations.Add(code, token, sessionLife)
	return Path + "login?code=" + code
}

// admit returns a request's caller, and the name of the cluster that it is for, which is empty for the main one.
func (s *Site) admit(r *http.Request) (*access.Caller, string, error) {
	login, name := session{token: access.Bearer(r)}, r.URL.Query().Get("cluster")
	if c, err := r.Cookie(cookie(r).Name); err == nil && login.token == "" {
		found, _ := s.sessions.Get(c.Value)
		login, _ = found.(session)
	}
	if name = cmp.Or(name, login.cluster); login.cluster != "" && login.cluster != name {
		login.token = ""
	}
	caller, err := s.Gate.Admit(r.Context(), login.token, func() (access.Cluster, error) { return s.Find(name) })
	return caller, name, err
}

func (s *Site) login(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(writeTimeout)) // If that fails, so does the read.
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	// Only a query is taken from the form, so that it can lead nowhere else.
	next, _ := url.ParseQuery(r.PostFormValue("next"))
	if r.PostForm.Has("cluster") {
		next.Set("cluster", strings.TrimSpace(r.PostFormValue("cluster")))
	}
	login := session{token: strings.TrimPrefix(strings.TrimSpace(r.PostFormValue("token")), "Bearer ")}
	_, err := s.Gate.Admit(r.Context(), login.token, func() (cluster access.Cluster, err error) {
		cluster, err = s.Find(next.Get("cluster"))
		login.cluster = cluster.Name
		return cluster, err
	})
	if err == nil {
		s.begin(w, r, login, next)
		return
	}
	code, text := s.explain(r.Context(), nil, err)
	if apierrors.IsUnauthorized(err) {
		text = "That token is wrong, or has expired."
	}
	s.askLogin(w, r, code, next, text)
}

func (s *Site) acceptCode(w http.ResponseWriter, r *http.Request) {
	code := r.URL.Query().Get("code")
	s.inviting.Lock()
	found, _ := s.invitations.Get(code)
	s.invitations.Remove(code)
	s.inviting.Unlock()
	if token, ok := found.(string); ok {
		s.begin(w, r, session{token: token}, nil)
	} else {
		// The page says what to do, unless this browser has used the code before.
		http.Redirect(w, r, Path, http.StatusSeeOther)
	}
}

func (s *Site) begin(w http.ResponseWriter, r *http.Request, login session, next url.Values) {
	c := cookie(r)
	c.Value = rand.Text()
	s.sessions.Add(c.Value, login, sessionLife)
	http.SetCookie(w, c)
	http.Redirect(w, r, address(next), http.StatusSeeOther)
}

func (s *Site) logout(w http.ResponseWriter, r *http.Request) {
	c := cookie(r)
	if had, err := r.Cookie(c.Name); err == nil {
		s.sessions.Remove(had.Value)
	}
	c.MaxAge = -1
	http.SetCookie(w, c)
	http.Redirect(w, r, Path, http.StatusSeeOther)
}

// loginForm is what a caller with no login sees.
type loginForm struct {
	// Next is the query to go on with.
	Next, Cluster string
	// ByCode means that there is no token to paste. AsksCluster means that Kubernetes' own are taken, and OfMany that they must say whose they are.
	ByCode, AsksCluster, OfMany bool
}

func (s *Site) askLogin(w http.ResponseWriter, r *http.Request, code int, next url.Values, problem string) {
	asks := s.Gate.AsksCluster()
	s.write(w, code, &page{Problem: problem, Login: &loginForm{next.Encode(), next.Get("cluster"), r.TLS == nil, asks, asks && len(s.Clusters()) > 1}})
}
