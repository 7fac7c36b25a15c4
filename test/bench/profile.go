package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// startProfiles starts the profiles that the flags ask for, and returns the function that saves them.
func (b *bench) startProfiles(t testenv.TB, c *contender, name string) func() {
	save := func(dir, kind, profile string) {
		testenv.Must(t, os.MkdirAll(dir, 0o750))
		path := filepath.Join(dir, name+"."+kind+".pprof")
		testenv.Must(t, os.WriteFile(path, []byte(profile), 0o600))
		t.Logf("  saved %s", path)
	}
	var endCPU func() string
	if b.cpuProfiles != "" {
		endCPU = c.profileCPU(t)
	}
	return func() {
		if endCPU != nil {
			save(b.cpuProfiles, "cpu", endCPU())
		}
		if b.heapProfiles != "" {
			save(b.heapProfiles, "heap", c.debug(t, "heap?gc=1"))
		}
	}
}

func (c *contender) debug(t testenv.TB, path string) string {
	status, body := testenv.Get(c.bridge.HTTP + "/debug/pprof/" + path)
	if status != http.StatusOK {
		t.Fatalf("/debug/pprof/%s: %d %s", path, status, body)
	}
	return body
}

// profileCPU profiles the bridge until the returned function is called. The handler wants
// a length in advance, but ends early, and still answers, when the client closes its sending side.
func (c *contender) profileCPU(t testenv.TB) func() string {
	var conn net.Conn
	c.until(t, "the bridge's listener", func() (err error) {
		conn, err = net.Dial("tcp", strings.TrimPrefix(c.bridge.HTTP, "http://"))
		return err
	})
	t.Cleanup(func() { _ = conn.Close() })
	request, err := http.NewRequest(http.MethodGet, c.bridge.HTTP+"/debug/pprof/profile?seconds=3600", nil)
	testenv.Must(t, err)
	testenv.Must(t, request.Write(conn))
	return func() string {
		testenv.Must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
		testenv.Must(t, conn.(*net.TCPConn).CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), request)
		testenv.Must(t, err)
		defer response.Body.Close()
		profile, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("reading the CPU profile: %s, %v", response.Status, err)
		}
		return string(profile)
	}
}
