package bridge

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/config"
)

func bridgeAccepting(cluster string) *bridge {
	return &bridge{Options: Options{Config: &config.Config{}, AcceptCluster: cluster, Log: slog.New(slog.DiscardHandler)}}
}

func TestWhichClusterAStreamBelongsTo(t *testing.T) {
	for _, c := range []struct{ stored, found, accepted, want string }{
		{stored: "", found: "", want: ""},
		{stored: "", found: "a", want: "a"},
		{stored: "a", found: "", want: "a"},
		{stored: "a", found: "", accepted: "b", want: "a"},
		{stored: "a", found: "a", accepted: "b", want: "a"},
		{stored: "a", found: "b", accepted: "b", want: "b"},
		{stored: "a", found: "b", want: "refused"},
		{stored: "a", found: "b", accepted: "a", want: "refused"},
	} {
		got, err := bridgeAccepting(c.accepted).chooseIdentity(c.stored, c.found)
		if err != nil && strings.Contains(err.Error(), "--accept-cluster "+c.found) {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheGuardPassesOnlyWhatIsNotAnotherCluster(t *testing.T) {
	if bridgeAccepting("").guard("") != nil {
		t.Error("a cluster with no identity is guarded")
	}
	for _, c := range []struct {
		status    int
		uid, want string
	}{
		{http.StatusOK, "a", ""},
		{http.StatusOK, "b", `that of "b"`},
		{http.StatusForbidden, "b", ""},
		{http.StatusBadGateway, "a", "reading the cluster's identity"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Namespace","metadata":{"uid":%q}}`, c.uid)
		}))
		b := bridgeAccepting("b") // which counts only at a claim
		b.rest = &rest.Config{Host: server.URL}
		if err := b.guard("a")(t.Context()); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		server.Close()
	}
}
