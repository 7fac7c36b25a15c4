package web

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	// maxEntries is how many are listed, and maxSuggestions how many values a filter offers.
	maxEntries     = 200
	maxSuggestions = 200
	// around is how much is shown on each side of a time that a link names.
	around = 15 * time.Minute
	// usualSpan is the window of an address that names none.
	usualSpan = "1h"
)

// page is what the template shows. It has a Login, or else what follows that.
type page struct {
	Problem string
	Login   *loginForm

	// Params is the query of the page's address, with the cluster.
	Params   url.Values
	Caller   string
	Clusters []string
	// Live means that the window ends now. Zone is that of the times.
	Live bool
	Zone string
	// Suggestions are by the filters' names.
	Suggestions map[string][]string
	Notes       []string
	Timeline    *timeline
	// Entries has the newest first. Earlier counts the rest, and Before is their address.
	Entries []entry
	Earlier int
	Before  string
	Change  *change
}

type entry struct {
	line.Line
	Mark        mark
	Clock, Link string
	Chosen      bool
}

func address(query url.Values) string { return strings.TrimSuffix(Path+"?"+query.Encode(), "?") }

// With returns the page's address with other values for some names. An empty value takes its name out.
func (p *page) With(pairs ...string) string {
	query := maps.Clone(p.Params)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(name string, _ []string) bool { return query.Get(name) == "" })
	return address(query)
}

// During returns the page's address for a window.
func (p *page) During(since, until time.Time) string {
	return p.With("since", stamp(since), "until", stamp(until))
}

// Filters are the names of those that take text.
func (*page) Filters() []string { return []string{"namespace", "kind", "name", "user"} }

// Spans are the windows that the page offers.
func (*page) Spans() []string { return []string{"15m", "1h", "6h", "1d", "7d", "30d", "365d"} }

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// visit is one request for the page.
type visit struct {
	*Site
	*page
	caller *access.Caller
	question
	// window's Until is zero for now.
	window state.Window
	// view is the whole cluster's.
	view *state.View
}

func (s *Site) show(w http.ResponseWriter, r *http.Request) {
	caller, name, err := s.admit(r)
	if code, text := http.StatusUnauthorized, ""; err != nil {
		if !apierrors.IsUnauthorized(err) {
			code, text = s.explain(r.Context(), nil, err)
		} else if r.Header.Get("Sec-Fetch-Dest") == "document" && access.Bearer(r) == "" {
			code = http.StatusOK // To a browser, the form is no error.
		}
		s.askLogin(w, r, code, r.URL.Query(), text)
		return
	}
	v := &visit{Site: s, caller: caller, page: &page{Params: r.URL.Query(), Zone: time.Now().Format("MST")}}
	if v.Clusters = s.Clusters(); caller.Restricted() {
		v.Caller = caller.User.Username
	}
	code := http.StatusOK
	if !s.requests.TryAcquire(1) {
		err = refusal(http.StatusTooManyRequests, fmt.Sprintf("kubewake makes at most %d pages at once: try again", maxRequests))
	} else {
		defer s.requests.Release(1)
		err = v.fill(r.Context(), name)
	}
	if err != nil {
		code, v.Problem = s.explain(r.Context(), caller, err)
	}
	s.write(w, code, v.page)
}

func (v *visit) fill(ctx context.Context, name string) error {
	cluster, err := v.Find(name)
	if err != nil && name == "" && len(v.Clusters) > 0 {
		cluster, err = v.Find(v.Clusters[0])
	}
	if err != nil {
		return err
	} else if !v.caller.Of(cluster) {
		return refusal(http.StatusServiceUnavailable, "the stream's clusters have just changed: try again")
	}
	v.Params.Set("cluster", cluster.Name)
	if err := v.parse(); err != nil {
		return err
	}
	// The outline is the log's as of the window, so that it also has sources which have since gone.
	reader, err := v.Open(ctx, v.cluster, v.window)
	if err != nil {
		return err
	}
	// What comes between these two is read again next time.
	newest, err := reader.Newest(ctx)
	if err != nil {
		return err
	}
	if v.view, err = state.Open(ctx, reader); err != nil {
		return err
	}
	if v.Source != "" {
		if v.Source, err = catalog.Resolve(v.Source, v.view.SourceNames(true), v.view.Descriptions.Newest()); err != nil {
			return refusal(http.StatusNotFound, fmt.Sprintf("the record has no kind %q, or more than one: write it as kubectl does, such as deployments.apps", v.Params.Get("kind")))
		}
	}
	// A link to one change works also for a caller who may get only that object. An update of the page keeps the change that it has.
	var errChange error
	if !v.Params.Has("update") {
		errChange = v.findChange(ctx)
	}
	v.Params.Del("update")
	if err := v.checkRights(ctx); err != nil {
		return err
	}
	rows, err := v.rows(ctx, newest.At)
	if err == nil {
		rows, err = v.visible(ctx, rows)
	}
	if err != nil {
		return err
	}
	v.list(rows)
	v.draw(rows)
	return errChange
}

func (v *visit) parse() error {
	get := func(name string) string { return strings.TrimSpace(v.Params.Get(name)) }
	v.question = question{get("cluster"), history.Query{Source: get("kind"), Namespace: get("namespace"), Name: get("name"), User: get("user")}, get("all") != ""}
	if namespace, name, ok := strings.Cut(v.Name, "/"); ok {
		v.Namespace, v.Name = namespace, name
	}
	times := map[string]time.Time{}
	for _, name := range []string{"since", "until", "at"} {
		var err error
		if get(name) != "" {
			times[name], err = v.ParseTime(get(name))
		}
		if err != nil {
			return refusal(http.StatusBadRequest, fmt.Sprintf("%s %q: %v", name, get(name), err))
		}
	}
	w, at := state.Window{Since: times["since"], Until: cmp.Or(times["until"], v.Until)}, times["at"]
	if w.Since.IsZero() && get("until") == "" && !at.IsZero() {
		if w.Since = at.Add(-around); time.Since(at) > around {
			w.Until = at.Add(around)
		}
	}
	if w.Until.After(time.Now()) {
		w.Until = time.Time{}
	}
	end := cmp.Or(w.Until, time.Now())
	if w.Since = cmp.Or(w.Since, end.Add(-time.Hour)); !w.Since.Before(end) {
		return refusal(http.StatusBadRequest, "since must be before until")
	}
	v.window, v.Live = w, w.Until.IsZero()
	return nil
}

// list gives the page the newest entries, with repeats folded as history does.
func (v *visit) list(rows []*row) {
	type folded struct {
		*row
		remark string
	}
	var lines []folded
	var folder line.Folder
	offered := map[string]map[string]bool{"namespace": {}, "kind": {}, "name": {}, "user": {}}
	for _, r := range rows {
		if r.hole == nil {
			offered["namespace"][r.key.Namespace], offered["kind"][r.key.Source], offered["name"][r.key.Name], offered["user"][r.user] = true, true, true, true
		}
		if r.summed {
			v.Earlier += r.count
			continue
		}
		_ = folder.Add(r.Line, func(l line.Line) error { // It passes on only this function's errors.
			lines = append(lines, folded{r, l.Remark})
			return nil
		})
	}
	_ = folder.Close()
	cut := max(len(lines)-maxEntries, 0)
	// If all that there is has been summed up, the later half of the window may have few enough.
	if v.Earlier += cut; len(lines) > 0 {
		v.Before = v.During(v.window.Since, lines[cut].at.Add(-time.Nanosecond))
	} else {
		v.Before = v.During(v.window.Since.Add(spanOf(v.window)/2), v.window.Until)
	}
	for _, l := range slices.Backward(lines[cut:]) {
		e := entry{Line: l.Line, Mark: l.mark, Clock: words.Clock(l.Time), Link: v.link(l.row), Chosen: l.id != "" && l.id == v.Params.Get("change")}
		e.Remark = l.remark
		v.Entries = append(v.Entries, e)
	}
	v.Suggestions = map[string][]string{}
	for name, values := range offered {
		delete(values, "")
		v.Suggestions[name] = slices.Sorted(maps.Keys(values))[:min(len(values), maxSuggestions)]
	}
}

// link returns the address that opens a row's change beside the same window, or "" for a hole.
func (v *visit) link(r *row) string {
	if r.id == "" {
		return ""
	}
	// A link's own window is around its time, which is about to change.
	since, until := v.Params.Get("since"), v.Params.Get("until")
	if since == "" && v.Params.Has("at") {
		since, until = stamp(v.window.Since), stamp(v.window.Until)
	} else if since == "" && until == "" {
		since = usualSpan
	}
	return v.With("change", r.id, "of", r.key.Source+"/"+r.key.Namespace+"/"+r.key.Name, "at", stamp(r.at), "since", since, "until", until)
}
