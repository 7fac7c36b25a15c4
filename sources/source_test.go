package sources

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/pipeline"
)

// These tests cover what takes hours or gigabytes on a real server. They run on a fake clock, with no network.

type fakeServer func(*http.Request) (status int, body io.Reader)

func (f fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := f(r)
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}, nil
}

var podResource = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

func clientOf(t *testing.T, server fakeServer) *Client {
	t.Helper()
	client, err := NewClient(&rest.Config{Host: "http://127.0.0.1:1", Transport: server}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// silence is a body that sends nothing until its request ends.
type silence struct{ done <-chan struct{} }

func (s silence) Read([]byte) (int, error) {
	<-s.done
	return 0, context.DeadlineExceeded
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func list(next string, items ...string) io.Reader {
	return strings.NewReader(`{"metadata":{"resourceVersion":"1","continue":"` + next + `"},"items":[` + strings.Join(items, ",") + `]}`)
}

// follow runs a source for each namespace for the given time, and counts the changes by kind.
func follow(t *testing.T, server fakeServer, d time.Duration, namespaces ...string) map[pipeline.Kind]int {
	client := clientOf(t, server)
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	var mu sync.Mutex
	var group sync.WaitGroup
	kinds := map[pipeline.Kind]int{}
	for _, namespace := range namespaces {
		var start pipeline.Start
		source := client.Source(Spec{Resource: podResource, Namespace: namespace})
		group.Go(func() {
			source.Run(ctx, func() pipeline.Start { return start }, func(change pipeline.Change) error {
				mu.Lock()
				defer mu.Unlock()
				kinds[change.Kind]++
				if change.Kind == pipeline.ListEnd || change.Kind == pipeline.Expired {
					start = pipeline.Start{Position: change.Ref.ResourceVersion, Newest: change.Ref.ResourceVersion}
				}
				return nil
			})
		})
	}
	group.Wait()
	return kinds
}

func TestRetriesNeverGiveUpAndNeverSpin(t *testing.T) {
	for name, watch := range map[string]func() (int, io.Reader){
		"an error":               func() (int, io.Reader) { return http.StatusInternalServerError, strings.NewReader("") },
		"a watch that just ends": func() (int, io.Reader) { return http.StatusOK, strings.NewReader("") },
		"a 410 after every list": func() (int, io.Reader) { return http.StatusGone, strings.NewReader("") },
	} {
		synctest.Test(t, func(t *testing.T) {
			began, late := time.Now(), 0
			follow(t, func(r *http.Request) (int, io.Reader) {
				if !isWatch(r) {
					return http.StatusOK, list("")
				}
				if time.Since(began) > 50*time.Minute {
					late++
				}
				return watch()
			}, time.Hour, "a")
			if late < 25 || late > 85 {
				t.Errorf("%s: %d tries in the last ten minutes of an hour, want one about every 15 s", name, late)
			}
		})
	}
}

func TestASilentWatchIsGivenUpAndProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests []string
		var opened time.Time
		var asked int
		kinds := follow(t, func(r *http.Request) (int, io.Reader) {
			query := r.URL.Query()
			if requests = append(requests, query.Get("watch")+query.Get("resourceVersionMatch")); len(requests) == 3 {
				if waited := time.Since(opened) - time.Duration(asked)*time.Second; waited != watchGrace {
					t.Errorf("gave up %v after the agreed time", waited)
				}
			}
			if !isWatch(r) {
				return http.StatusOK, list("")
			}
			opened = time.Now()
			asked, _ = strconv.Atoi(query.Get("timeoutSeconds"))
			return http.StatusOK, silence{r.Context().Done()}
		}, 11*time.Minute, "a")
		if got := strings.Join(requests, ","); !strings.HasPrefix(got, ",true,Exact,true") || kinds[pipeline.ListBegin] != 1 {
			t.Errorf("the requests were %s", got)
		}
	})
}

func TestALaggingServersBookmarkIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOf(t, func(r *http.Request) (int, io.Reader) {
			if !isWatch(r) {
				return http.StatusOK, list("")
			}
			return http.StatusOK, io.MultiReader(strings.NewReader(`
				{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"6"}}}
				{"type":"ADDED","object":{"metadata":{"name":"a","resourceVersion":"7"}}}
				{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"8"}}}`), silence{r.Context().Done()})
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		versions := ""
		client.Source(Spec{Resource: podResource}).Run(ctx,
			func() pipeline.Start { return pipeline.Start{Position: "5", Newest: "7"} },
			func(change pipeline.Change) error { versions += change.Ref.ResourceVersion; return nil })
		if versions != "78" {
			t.Errorf("the versions were %s", versions)
		}
	})
}

// pagedServer serves objects of the given size, and notes each limit that is asked for.
func pagedServer(total, size int, limits *[]int) fakeServer {
	return func(r *http.Request) (int, io.Reader) {
		from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		*limits = append(*limits, limit)
		next := ""
		if from+limit < total {
			next = strconv.Itoa(from + limit)
		}
		object := fmt.Sprintf(`{"pad":"%s"}`, strings.Repeat("x", size-10))
		return http.StatusOK, list(next, slices.Repeat([]string{object}, min(limit, total-from))...)
	}
}

func TestPagesAreSizedInBytesAndInTime(t *testing.T) {
	for name, c := range map[string]struct {
		total, size int
		each        time.Duration
		want        []int
	}{
		"small objects": {total: 20_000, size: 100, want: []int{16, 512, 16384, 50_000}},
		"large objects": {total: 30, size: 1 << 20, want: []int{16, 7, 7}},
		"a slow sink":   {total: 70, size: 100, each: 100 * time.Millisecond, want: []int{16, 29, 29}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var limits []int
			client := clientOf(t, pagedServer(c.total, c.size, &limits))
			seen := 0
			err := listing{lister: client.objects.Resource(podResource), visit: func(*item) error {
				seen++
				time.Sleep(c.each)
				return nil
			}}.run(t.Context(), client.slots)
			if err != nil || seen != c.total || !slices.Equal(limits, c.want) {
				t.Errorf("%s: %d objects in pages of %v, %v", name, seen, limits, err)
			}
		})
	}
}

func TestAPageThatIsCutOffEndsNoResync(t *testing.T) {
	const object = `{"metadata":{"name":"a","resourceVersion":"1"}}`
	for cutPage, begins := range map[string]bool{"": false, "second": true} {
		synctest.Test(t, func(t *testing.T) {
			kinds := follow(t, func(r *http.Request) (int, io.Reader) {
				if r.URL.Query().Get("continue") == cutPage {
					return http.StatusOK, strings.NewReader(`{"metadata":{"resourceVersion":"1"},"items":[` + object)
				}
				return http.StatusOK, list("second", object)
			}, time.Second, "a")
			if kinds[pipeline.ListEnd] > 0 || kinds[pipeline.Failing] == 0 || kinds[pipeline.ListBegin] > 0 != begins {
				t.Errorf("a cut in page %q gives %v", cutPage, kinds)
			}
		})
	}
}

func TestFewFeedsListAtOnceAndHangingOnesStopNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var early atomic.Int32
		began := time.Now()
		kinds := follow(t, func(r *http.Request) (int, io.Reader) {
			hangs := strings.Contains(r.URL.Path, "/hangs/")
			if hangs && time.Since(began) < slotIdleTimeout {
				early.Add(1)
			}
			if hangs || isWatch(r) {
				return http.StatusOK, silence{r.Context().Done()}
			}
			return http.StatusOK, list("")
		}, 10*time.Second, append(strings.Fields(strings.Repeat("hangs ", 3*pagesAtOnce)), "works")...)
		if early.Load() != pagesAtOnce || kinds[pipeline.ListEnd] != 1 {
			t.Errorf("%d lists began at once, and %d ended", early.Load(), kinds[pipeline.ListEnd])
		}
	})
}
