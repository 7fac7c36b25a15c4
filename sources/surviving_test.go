package sources

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
)

// An answer without the failed lookup's object would turn it into a false delete.
func TestOneFailedLookupFailsThemAll(t *testing.T) {
	var refs []event.Ref
	for i := range lookupsByName {
		refs = append(refs, event.Ref{Namespace: "a", Name: fmt.Sprint(i), UID: fmt.Sprint("uid-", i)})
	}
	for _, failing := range []string{"none", refs[0].Name, refs[len(refs)-1].Name} {
		synctest.Test(t, func(t *testing.T) {
			var open atomic.Int32
			client := clientOf(t, func(r *http.Request) (int, io.Reader) {
				if n := open.Add(1); n > lookupsAtOnce {
					t.Errorf("%d lookups at once", n)
				}
				defer open.Add(-1)
				time.Sleep(time.Second)
				name := strings.TrimPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
				if name == failing {
					return http.StatusServiceUnavailable, strings.NewReader("")
				}
				return http.StatusOK, list("", `{"metadata":{"name":"`+name+`","uid":"uid-`+name+`","resourceVersion":"1"}}`)
			})
			source := client.Source(Spec{Resource: podResource, Leavable: true})
			surviving, err := source.Surviving(t.Context(), refs)
			if failing != "none" {
				if surviving != nil || code(err) != http.StatusServiceUnavailable {
					t.Errorf("with lookup %s refused: got %d answers and the error %v", failing, len(surviving), err)
				}
				return
			}
			for _, ref := range refs {
				if !surviving[ref.UID] {
					t.Errorf("%s was not found: %v", ref.Name, err)
				}
			}
		})
	}
}
