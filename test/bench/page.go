package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// timeline asks the page for the whole of a stream of changes, hidden ones too: first of a program that has read nothing, and then again.
func (b *bench) timeline(t testenv.TB) {
	s, n := b.newStream(t, b.nats), b.scaled(100_000)
	s.fill(t, n)
	var first, again, peak series
	judge := func() {
		b.bound(fmt.Sprintf("the page of a day of %s changes", whole(n)), " s", again, under(1))
		b.bound("the same at first, when they must be read", " s", first, under(1))
		b.bound("its server's peak memory", " MiB", peak, noTarget)
	}
	b.interleave(t, judge, func(t testenv.TB) {
		c := b.newContender(t)
		c.Process = testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"ui", "--no-browser"}, NATS: s.url, Env: b.env, Config: "cluster: " + s.cluster}).Process
		c.WaitLog(t, "/ui/login")
		jar, _ := cookiejar.New(nil) // It never fails.
		client := &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		get := func(address, want string) float64 {
			began := time.Now()
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
			testenv.Must(t, err)
			response, err := client.Do(request)
			testenv.Must(t, err)
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), want) {
				t.Fatalf("%v: the page is %.2000s", err, body)
			}
			return time.Since(began).Seconds()
		}
		login := strings.TrimSpace(c.Stdout())
		get(login, "")
		address, _, _ := strings.Cut(login, "login")
		draw := func() float64 { return get(address+"?since=1d&all=1", " earlier entries") }
		first = append(first, draw())
		again = append(again, series{draw(), draw(), draw()}.median())
		peak = append(peak, c.finish(t, time.Now()).peakMiB)
	})
}
