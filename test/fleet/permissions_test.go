package fleet

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	page, err := os.ReadFile("../../docs/multi-cluster.md")
	testenv.Must(t, err)
	user := strings.Replace(regexp.MustCompile(`(?ms)^\{\n  user: .*?^\}`).FindString(string(page)), "$FLEET_PASSWORD", "secret", 1)
	r := newRigWith(t, "no_auth_user: admin\nauthorization {users: [{user: admin, password: secret}, "+user+"]}")
	r.site("east", r.server, "").put("e", "1")
	r.site("west", r.leaf("west"), "").put("w", "1")
	as := func(line string) {
		t.Helper()
		url := strings.Replace(r.server.URL(), "://", "://fleet:secret@", 1)
		lacks(t, exits(t, testenv.StartBridge(t, testenv.BridgeOptions{Args: strings.Fields(line), NATS: url}).Process, 0).Log(), "may not")
	}
	as("fleet add east")
	as("fleet add west --domain west")
	m := r.mirror(nil)
	r.holds(m, "east/e", "west/w")
	as("fleet status --check")
	as("fleet repair west")
	as("fleet remove east --yes")
	r.holds(m, "west/w")
}
