//go:build node

package node

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// browser is a tab of Chromium. Any error on its console fails the test.
type browser struct {
	*testing.T
	tab context.Context
}

// ownNetwork returns the path of a new network namespace, from which only some addresses of loopback can be reached.
// Chromium drops its requests whenever an interface comes or goes, as one does with each pod.
func ownNetwork(t *testing.T, addresses ...string) (path string) {
	listeners, made := make([]net.Listener, len(addresses)), make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine, and its namespace with it.
		err := syscall.Unshare(syscall.CLONE_NEWNET)
		if path = fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), syscall.Gettid()); err == nil {
			err = exec.Command("ip", "link", "set", "lo", "up").Run()
		}
		for i := 0; i < len(addresses) && err == nil; i++ {
			listeners[i], err = net.Listen("tcp", addresses[i])
		}
		made <- err
		<-t.Context().Done()
	}()
	testenv.Must(t, <-made)
	for i, address := range addresses {
		testenv.StartTCPProxyOn(t, listeners[i], address)
	}
	return path
}

func openBrowser(t *testing.T, addresses ...string) *browser {
	network := ownNetwork(t, addresses...)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.IgnoreCertErrors, chromedp.ExecPath("nsenter"), chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
		cmd.Args = slices.Insert(cmd.Args, 1, "--net="+network, "chromium")
	}))
	ctx, stop := context.WithTimeout(context.WithoutCancel(t.Context()), 3*testenv.Patience)
	ctx, kill := chromedp.NewExecAllocator(ctx, options...)
	tab, _ := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		kill()
		stop()
		listening.Wait()
	})
	console := chromedp.Console(tab)
	listening.Go(func() {
		for message, err := range console {
			if err == nil && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				t.Errorf("the console has: %s", message.Text)
			}
		}
	})
	return &browser{t, tab}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testenv.Must(b, chromedp.Do(b.tab, steps...))
}

// has waits until the value of a JavaScript expression has some texts, and returns it.
func (b *browser) has(expression string, texts ...string) (value string) {
	b.Helper()
	testenv.Eventually(b, expression, func() (err error) {
		value, err = chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
		for _, text := range texts {
			if err == nil && !strings.Contains(value, text) {
				err = fmt.Errorf("no %q in:\n%s", text, value)
			}
		}
		return err
	})
	return value
}

func (b *browser) shows(selector string, texts ...string) string {
	b.Helper()
	return b.has("document.querySelector('"+selector+"').innerText", texts...)
}

// picture checks that the page fits a width. With $KUBEWAKE_PICTURES it saves a screenshot in that folder.
func (b *browser) picture(name string, width, height int64) {
	b.do(chromedp.EmulateViewport(width, height))
	b.has("document.documentElement.scrollWidth <= innerWidth", "true")
	if dir := os.Getenv("KUBEWAKE_PICTURES"); dir != "" {
		image, err := chromedp.Run(b.tab, chromedp.CaptureScreenshot())
		testenv.Must(b, cmp.Or(err, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644)))
	}
}

func TestAnIncidentGoesFromSlackToThePageToTheRestore(t *testing.T) {
	address, local := testenv.FreeAddr(t), testenv.FreeAddr(t)
	attribution, _, _ := testenv.Attribution(t)
	s := openShop(t, attribution+"ui: {url: 'https://"+address+"/ui/'}\nroutes: [{name: slack, slack: {url: $URL/slack}}]")
	node.ApplyWebhook(t, s.bridge, s.ns)
	node.Apply(t, s.ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {checkout: "on"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: on-call}}`)
	s.kubectl("create", "role", "read", "--verb=get,list", "--resource=pods,deployments,configmaps,events")
	s.kubectl("create", "rolebinding", "read", "--role=read", "--serviceaccount="+s.ns+":on-call")
	s.deploy("web", 2)
	s.deploy("api", 1)
	s.kubectl("exec", "deploy/api", "--", "touch", "/tmp/oom")
	s.tells("OOMKilled", "is available again")
	s.bridge.Stop(t)
	time.Sleep(2 * time.Second)
	s.bridge = s.bridge.Again(t)
	s.bridge.WaitReady(t)
	time.Sleep(3 * time.Second) // Changes at once after an outage count as a part of it.
	s.kubectl("set", "image", "deploy/web", "app=busybox:typo", "--as=alice", "--as-group=system:masters")
	s.tells("ErrImageNeverPull")

	s.received("/slack", "text", "busybox:typo", 0)
	var link string
	for _, d := range s.receiver.Accepted() {
		if strings.Contains(gjson.GetBytes(d.Body, "text").Str, "rollout started") {
			link = html.UnescapeString(regexp.MustCompile(`https://[^|]+`).FindString(gjson.GetBytes(d.Body, "blocks.1.text.text").Str))
		}
	}
	s.bridge.Command(t, "serve", "--auth", "cluster", "--listen", address).WaitLog(t, "serving the Kubernetes API")
	b := openBrowser(t, address, local)
	b.do(chromedp.EmulateViewport(1400, 760), chromedp.Navigate(link))
	b.picture("login", 1400, 760)
	b.do(chromedp.SendKeys("input[name=token]", s.kubectl("create", "token", "on-call")), chromedp.Click("button"))
	b.shows("aside", "rollout started", "kubectl-set", "image: busybox:typo")
	b.shows(".timeline", "outage", "the bridge was stopped", "web", "api")
	b.shows(".entries", "container app was killed (OOMKilled, exit code 137)")

	t.Log("it follows live")
	s.kubectl("delete", "cm", "flags", "--as=bob", "--as-group=system:masters")
	b.shows(".entries li", "deleted", s.ns+"/flags")
	b.has("[...document.querySelectorAll('.lane a')].map(a => a.classList)", "change", "rollout", "failure", "delete")
	b.picture("narrow", 390, 1700)
	b.picture("page", 1400, 760)

	t.Log("its command undoes the change")
	if p := s.bridge.Command(t, append(strings.Fields(b.shows(".command", "kubewake restore"))[1:], "--yes")...); p.Wait(t) != 0 {
		t.Fatalf("the restore failed:\n%s", p.Log())
	}
	if image := s.kubectl("get", "deploy/web", "-o", "jsonpath={.spec.template.spec.containers[0].image}"); image != "busybox:test" {
		t.Errorf("the image is %s", image)
	}

	t.Log("`ui` logs in by itself, a drag zooms, and a deleted object has its last form")
	ui := s.bridge.Command(t, "ui", "--no-browser", "--listen", local)
	ui.WaitLog(t, "/ui/login")
	b.do(chromedp.Navigate(strings.TrimSpace(ui.Stdout())))
	b.shows(".entries", s.ns+"/flags")
	b.has("document.querySelector('.entries .delete + a').click()")
	b.shows("aside", "Last form", "checkout:")
	b.picture("deleted", 1400, 760)
	top := gjson.Parse(b.has("document.querySelector('.timeline').getBoundingClientRect().top")).Float() + 10
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, 400, top, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 406, top, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, 406, top, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.shows("nav", "back to now")
	b.has("(({since, until}) => until - since < 5000)(document.querySelector('.timeline').dataset)", "true")
}
