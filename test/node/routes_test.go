//go:build node

package node

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// recipe returns a route of docs/routes.md, pointed at the receiver under its name.
func recipe(t *testing.T, name string) string {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "routes.md"))
	testenv.Must(t, err)
	route := regexp.MustCompile(`  - name: ` + name + `\n(    .*\n)+`).Find(page)
	route = regexp.MustCompile(`url(File)?: .*`).ReplaceAllLiteral(route, []byte("url: $URL/"+name))
	return strings.ReplaceAll(string(route), "/etc/kubewake/pagerduty-key", testenv.WriteFile(t, "key", "key"))
}

// received waits until one field of the requests to a path has some text, and returns that field of them all.
func (s *shop) received(path, field, text string, from int) (values []string) {
	s.Helper()
	testenv.Eventually(s, path+" to get "+text, func() error {
		values = nil
		for _, d := range s.receiver.Accepted() {
			if d.Path == path {
				values = append(values, gjson.GetBytes(d.Body, field).String())
			}
		}
		if values = values[min(from, len(values)):]; !strings.Contains(strings.Join(values, "\n"), text) {
			return fmt.Errorf("it has %q", values)
		}
		return nil
	})
	return values
}

func TestSlackIsWorthReading(t *testing.T) {
	s := openShop(t, "routes:\n  - {name: slack, slack: {url: $URL/slack}}\n"+recipe(t, "teams")+recipe(t, "discord"))
	sent, marks := 0, 0
	// after returns what has come since the last call, once it has some text. A change of its own shows that no more is on its way.
	after := func(what, text string) []string {
		s.received("/slack", "text", text, sent)
		marks++
		mark := fmt.Sprint("mark-", marks)
		node.PutConfigMap(t, s.ns, mark, nil)
		messages := s.received("/slack", "text", mark, sent)
		sent += len(messages)
		messages = slices.DeleteFunc(messages, func(m string) bool { return strings.Contains(m, mark) })
		t.Logf("%s:\n%s", what, strings.ReplaceAll(strings.Join(messages, "\n"), s.ns, "shop"))
		return messages
	}
	s.deploy("web", 2)
	after("a new Deployment", "rollout finished")

	s.kubectl("rollout", "restart", "deploy/web")
	s.kubectl("rollout", "status", "deploy/web")
	testenv.Eventually(t, "the old pods to go", func() error {
		if pods := strings.Fields(s.kubectl("get", "pods", "-o", "name")); len(pods) != 2 {
			return fmt.Errorf("there are %q", pods)
		}
		return nil
	})
	if got := after("a restart", "rollout finished"); len(got) != 2 || !strings.Contains(got[0], "rollout started by kubectl-rollout") {
		t.Errorf("a restart is %q", got)
	}

	s.kubectl("exec", "deploy/web", "--", "touch", "/tmp/oom")
	if got := after("an OOM kill", "is available again"); len(got) > 4 || !strings.Contains(strings.Join(got, "\n"), "was killed (OOMKilled, exit code 137)") {
		t.Errorf("an OOM kill is %q", got)
	}

	s.kubectl("patch", "deploy/web", "-p", `{"spec":{"progressDeadlineSeconds":10,"template":{"spec":{"containers":[{"name":"app","image":"busybox:typo"}]}}}}`)
	if got := after("a bad image", "rollout stalled"); len(got) > 5 || !strings.Contains(strings.Join(got, "\n"), "cannot start (ErrImageNeverPull, image busybox:typo)") {
		t.Errorf("a bad image is %q", got)
	}

	// The chats' recipes send the same, and so keep up at their low rates.
	for path, field := range map[string]string{"/teams": "attachments.0.content.body.0.inlines.1.text", "/discord": "content"} {
		if got := s.received(path, field, fmt.Sprint("mark-", marks), 0); len(got) > sent+1 || !strings.Contains(strings.Join(got, "\n"), "OOMKilled") {
			t.Errorf("%s got %q", path, got)
		}
	}
}

func TestPagerDutyPagesOnlyForWhatStaysDown(t *testing.T) {
	s := openShop(t, "routes:\n"+strings.Replace(recipe(t, "pagerduty"), "debounce: 1m", "debounce: 20s", 1))
	s.deploy("web", 1)
	s.kubectl("rollout", "restart", "deploy/web")
	s.kubectl("rollout", "status", "deploy/web")
	s.kubectl("patch", "deploy/web", "-p", `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},"template":{"metadata":{"labels":{"again":"yes"}}}}}`)
	s.kubectl("rollout", "status", "deploy/web")
	s.kubectl("scale", "deploy/web", "--replicas", "2")
	s.kubectl("rollout", "status", "deploy/web")
	s.kubectl("delete", "pods", "--all")
	s.kubectl("rollout", "status", "deploy/web")

	// With a quota of no pods, those that are deleted are not replaced.
	s.deploy("db", 1)
	node.Apply(t, s.ns, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}}`)
	s.kubectl("delete", "pods", "-l", "app=db")
	const call = "[event_action,dedup_key]"
	trigger, resolve := `["trigger","prod/`+s.ns+`/db"]`, `["resolve","prod/`+s.ns+`/db"]`
	paged := len(s.received("/pagerduty", call, trigger, 0))
	s.kubectl("delete", "quota", "none")
	s.kubectl("rollout", "restart", "deploy/db")
	s.received("/pagerduty", call, resolve, paged)
	if all := s.received("/pagerduty", call, trigger, 0); strings.Count(strings.Join(all, ""), "trigger") != 1 {
		t.Errorf("it got %q", all)
	}
}
