package sources

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/pipeline"
)

// seen is a change, and how long after the start it came.
type seen struct {
	pipeline.Change
	after time.Duration
}

type record []seen

func (r record) of(kind pipeline.Kind) record {
	return slices.DeleteFunc(slices.Clone(r), func(s seen) bool { return s.Kind != kind })
}

// resume runs a source from a version for the given time, and keeps its position as the pipeline would.
func resume(t *testing.T, spec Spec, version string, d time.Duration, server fakeServer) (changes record) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	spec.Resource = podResource
	began, start := time.Now(), pipeline.Start{Position: version, Newest: version}
	clientOf(t, server).Source(spec).Run(ctx, func() pipeline.Start { return start }, func(change pipeline.Change) error {
		change.Ref.Name = strings.Clone(change.Ref.Name)
		changes = append(changes, seen{change, time.Since(began)})
		switch version := change.Ref.ResourceVersion; change.Kind {
		case pipeline.ListEnd, pipeline.Bookmark:
			start = pipeline.Start{Position: version, Newest: version}
		case pipeline.Expired, pipeline.Rewound:
			start = pipeline.Start{}
		case pipeline.Put, pipeline.Deleted, pipeline.Left:
			if start.Position != "" && version != start.Newest {
				start = pipeline.Start{Position: start.Newest, Newest: version}
			}
		default:
		}
		return nil
	})
	return changes
}

func listAt(version string, items ...string) (int, io.Reader) {
	return http.StatusOK, strings.NewReader(`{"metadata":{"resourceVersion":"` + version + `"},"items":[` + strings.Join(items, ",") + `]}`)
}

func pod(name, version string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":"uid-%[1]s","resourceVersion":%q}}`, name, version)
}

func watchLine(typ, object string) io.Reader {
	return strings.NewReader(`{"type":"` + typ + `","object":` + object + "}\n")
}

func failure(status int, details string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"details":{%s}}`, status, details)
}

// delay is a piece of a body that takes a while, and has nothing.
type delay struct {
	r *http.Request
	d time.Duration
}

func (w delay) Read([]byte) (int, error) {
	wait.Sleep(w.r.Context(), w.d)
	return 0, io.EOF
}

func asked(r *http.Request) time.Duration {
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	return time.Duration(seconds) * time.Second
}

func versionOf(r *http.Request) string { return r.URL.Query().Get("resourceVersion") }
