package sources

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/pipeline"
)

// uncached is a server with no bookmarks, whose version is its age in seconds and which forgets after five minutes.
func uncached(watch func(r *http.Request, now int) io.Reader) fakeServer {
	began := time.Now()
	return func(r *http.Request) (int, io.Reader) {
		now := 1 + int(time.Since(began).Seconds())
		if from, err := strconv.Atoi(versionOf(r)); err == nil && from < now-300 {
			return http.StatusGone, strings.NewReader("")
		}
		if isWatch(r) {
			return http.StatusOK, watch(r, now)
		}
		return listAt(strconv.Itoa(now))
	}
}

// Nothing proves that a watch with no bookmarks has had every change, however quiet and punctual it is.
func TestAQuietFeedWithNoBookmarksKeepsItsPositionUntilThatExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := resume(t, Spec{}, "1", time.Hour, uncached(func(r *http.Request, _ int) io.Reader { return delay{r, asked(r)} }))
		if moved, failures := len(changes.of(pipeline.Bookmark)), len(changes.of(pipeline.Failing)); moved+failures > 0 {
			t.Errorf("the position moved %d times, and %d watches failed", moved, failures)
		}
		if gaps := len(changes.of(pipeline.Expired)); gaps < 9 || gaps > 12 {
			t.Errorf("%d gaps in an hour, with five minutes of history", gaps)
		}
		if asked := len(changes.of(pipeline.Resumed)); asked != 2 {
			t.Errorf("%d checks were asked for, want one at the start and one after the first silent watch", asked)
		}
	})
}

// bookmarked is a watch's body with a bookmark each minute and one at its end.
func bookmarked(r *http.Request) io.Reader {
	var body []io.Reader
	for left := asked(r); left > 0; left -= time.Minute {
		body = append(body, delay{r, min(left, time.Minute)}, watchLine("BOOKMARK", pod("", "2")))
	}
	return io.MultiReader(body...)
}

func TestAWatchThatLacksItsBookmarkAsksForACheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watches := 0
		changes := resume(t, Spec{}, "1", time.Hour, func(r *http.Request) (int, io.Reader) {
			if !isWatch(r) {
				return listAt("1")
			}
			if watches++; watches == 3 || watches == 4 {
				return http.StatusOK, delay{r, asked(r)}
			}
			return http.StatusOK, bookmarked(r)
		})
		if asked := len(changes.of(pipeline.Resumed)); asked != 3 {
			t.Errorf("%d checks were asked for, want one at the start and one for each of the two", asked)
		}
		if failures := changes.of(pipeline.Failing); len(failures) > 0 || watches > 16 {
			t.Errorf("%d watches in an hour, with the failures %v", watches, failures)
		}
	})
}

func TestSilenceIsReportedWithinTwoMinutesAndDoesNotFlap(t *testing.T) {
	for _, bookmarks := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var silent time.Duration
			began := time.Now()
			changes := resume(t, Spec{}, "1", time.Hour, func(r *http.Request) (int, io.Reader) {
				switch {
				case !isWatch(r):
					return listAt("1")
				case bookmarks && time.Since(began) == 0:
					silent = asked(r)
					return http.StatusOK, io.MultiReader(watchLine("BOOKMARK", pod("", "2")), delay{r, silent})
				}
				return http.StatusOK, silence{r.Context().Done()}
			})
			failures, watching := changes.of(pipeline.Failing), changes.of(pipeline.Watching)
			if len(failures) == 0 || failures[0].after-silent > 2*time.Minute || !strings.Contains(failures[0].Err.Error(), "silent") {
				t.Fatalf("the failures were %v", failures)
			}
			if last := watching[len(watching)-1].after; last > failures[1].after {
				t.Errorf("the feed was still called watching after %s", last)
			}
		})
	}
}

func TestAStreamingListThatIsNeverAnsweredFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := NewClient(&rest.Config{Host: "http://127.0.0.1:1", Transport: unanswering{}}, Options{Streaming: true})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var last pipeline.Change
		client.Source(Spec{Resource: podResource}).Run(ctx,
			func() pipeline.Start { return pipeline.Start{} },
			func(change pipeline.Change) error { last = change; return nil })
		if last.Kind != pipeline.Failing {
			t.Errorf("after two minutes: %+v", last)
		}
	})
}

type unanswering struct{}

func (unanswering) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAPositionIsGivenUpOnlyIfThePresentCanBeWatched(t *testing.T) {
	faults := map[string]func(*http.Request) io.Reader{
		"an empty answer":      func(*http.Request) io.Reader { return strings.NewReader("") },
		"a slow empty answer":  func(r *http.Request) io.Reader { return delay{r, 3 * time.Second} },
		"an undecodable event": func(*http.Request) io.Reader { return watchLine("ERROR", failure(500, "")) },
	}
	for name, fault := range faults {
		for everyWatch, want := range map[bool]int{false: 1, true: 0} {
			synctest.Test(t, func(t *testing.T) {
				changes := resume(t, Spec{}, "1", 30*time.Minute, func(r *http.Request) (int, io.Reader) {
					switch {
					case !isWatch(r):
						return listAt("9")
					case everyWatch || versionOf(r) == "1":
						return http.StatusOK, fault(r)
					}
					return http.StatusOK, delay{r, asked(r)}
				})
				if gaps := changes.of(pipeline.Expired); len(gaps) != want || want > 0 && gaps[0].after > 30*time.Second {
					t.Errorf("%s, to every watch %v: the gaps were %v", name, everyWatch, gaps)
				}
			})
		}
	}
}

func TestAPositionIsKeptWhileNothingCanBeDecrypted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := resume(t, Spec{}, "1", time.Hour, func(r *http.Request) (int, io.Reader) {
			switch {
			case isWatch(r) && versionOf(r) == "1":
				return http.StatusOK, watchLine("ERROR", failure(500, ""))
			case isWatch(r):
				return http.StatusOK, delay{r, asked(r)}
			case r.URL.Query().Get("limit") == "1":
				return listAt("9")
			}
			return http.StatusInternalServerError, strings.NewReader("")
		})
		if len(changes.of(pipeline.Expired)) > 0 || len(changes.of(pipeline.Failing)) == 0 {
			t.Errorf("%d gaps", len(changes.of(pipeline.Expired)))
		}
	})
}

func TestAVersionThatIsTooLarge(t *testing.T) {
	for name, c := range map[string]struct {
		position, current string
		lag               time.Duration
		// rewound is about when the feed must say so, or negative for never.
		rewound time.Duration
		failing bool
	}{
		"a restore":             {position: "100", current: "99", lag: time.Hour},
		"a short lag":           {position: "100", current: "100", lag: 10 * time.Second, rewound: -1},
		"a long lag":            {position: "100", current: "101", lag: 40 * time.Second, rewound: -1, failing: true},
		"an unordered lag":      {position: "b", current: "a", lag: 10 * time.Second, rewound: -1},
		"an unordered restore":  {position: "b", current: "a", lag: time.Hour, rewound: lagTimeout, failing: true},
		"a lag that never ends": {position: "100", current: "101", lag: time.Hour, rewound: lagTimeout, failing: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			changes := resume(t, Spec{}, c.position, 5*time.Minute, func(r *http.Request) (int, io.Reader) {
				switch {
				case isWatch(r):
					return http.StatusOK, delay{r, asked(r)}
				case versionOf(r) != "" && time.Since(began) < c.lag:
					return http.StatusGatewayTimeout, strings.NewReader(failure(504, `"causes":[{"reason":"ResourceVersionTooLarge"}]`))
				}
				return listAt(c.current)
			})
			rewound := changes.of(pipeline.Rewound)
			if len(rewound) > 0 != (c.rewound >= 0) || len(rewound) > 0 && (rewound[0].after < c.rewound || rewound[0].after > c.rewound*3/2) {
				t.Errorf("%s: rewound %v", name, rewound)
			}
			if failures := len(changes.of(pipeline.Failing)); failures > 0 != c.failing || len(changes.of(pipeline.Watching)) == 0 {
				t.Errorf("%s: %d failures, and %d times watching", name, failures, len(changes.of(pipeline.Watching)))
			}
		})
	}
}

func TestAPageThatWasCutOffGoesOnWhereItStopped(t *testing.T) {
	for again, want := range map[string]string{"b": "a b c", "other": "a b a other c"} {
		synctest.Test(t, func(t *testing.T) {
			cut := false
			changes := resume(t, Spec{}, "", time.Minute, func(r *http.Request) (int, io.Reader) {
				switch {
				case isWatch(r):
					return http.StatusOK, delay{r, asked(r)}
				case !r.URL.Query().Has("continue"):
					return http.StatusOK, list("second", pod("a", "1"))
				case !cut:
					cut = true
					return http.StatusOK, strings.NewReader(`{"items":[` + pod("b", "1") + `,{"meta`)
				}
				return http.StatusOK, list("", pod(again, "1"), pod("c", "1"))
			})
			var names []string
			for _, put := range changes.of(pipeline.Put) {
				names = append(names, put.Ref.Name)
			}
			if got := strings.Join(names, " "); got != want || len(changes.of(pipeline.ListEnd)) != 1 {
				t.Errorf("listed %q, want %q", got, want)
			}
		})
	}
}

func TestAListThatAlwaysFailsHalfWayBeginsOnce(t *testing.T) {
	for name, second := range map[string]func() (int, io.Reader){
		"an error":                func() (int, io.Reader) { return http.StatusInternalServerError, strings.NewReader("") },
		"an item with no version": func() (int, io.Reader) { return listAt("1", pod("b", "")) },
		"a page with no version":  func() (int, io.Reader) { return listAt("") },
		"endless throttling":      func() (int, io.Reader) { return http.StatusTooManyRequests, strings.NewReader("") },
	} {
		synctest.Test(t, func(t *testing.T) {
			changes := resume(t, Spec{}, "", time.Hour, func(r *http.Request) (int, io.Reader) {
				if r.URL.Query().Has("continue") {
					return second()
				}
				return http.StatusOK, list("second", pod("a", "1"))
			})
			if begins := len(changes.of(pipeline.ListBegin)); begins != 1 || changes[len(changes)-1].Kind != pipeline.Failing {
				t.Errorf("%s: %d begins, and in the end %v", name, begins, changes[len(changes)-1])
			}
		})
	}
}

func TestADepartureOnAServerWithNoHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := resume(t, Spec{LabelSelector: "a=b", Leavable: true}, "1", 30*time.Second, func(r *http.Request) (int, io.Reader) {
			query := r.URL.Query()
			switch {
			case isWatch(r) && query.Has("labelSelector"):
				return http.StatusOK, io.MultiReader(watchLine("DELETED", pod("left", "2")), watchLine("DELETED", pod("gone", "3")), delay{r, asked(r)})
			case isWatch(r):
				return http.StatusOK, delay{r, asked(r)}
			}
			return listAt("9", pod("left", "2")) // whatever version and name were asked for
		})
		left, deleted := changes.of(pipeline.Left), changes.of(pipeline.Deleted)
		if len(left) != 1 || left[0].Ref.Name != "left" || len(deleted) != 1 || deleted[0].Ref.Name != "gone" {
			t.Errorf("left %v, deleted %v", left, deleted)
		}
	})
}
