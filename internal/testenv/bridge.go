package testenv

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"
)

// BridgeOptions say how to run the bridge's binary.
type BridgeOptions struct {
	// Binary is the program to run. The default is [Binary].
	Binary string
	// Config, unless empty, is written to config.yaml in the working directory.
	Config string
	// Args default to "run".
	Args []string
	// Kubeconfig is a path, passed as $KUBECONFIG.
	Kubeconfig string
	// NATS is a URL, passed as $KUBEWAKE_NATS_URL. Config must then set cluster.
	NATS string
	// Env holds further KEY=value settings. The caller's own environment is not inherited.
	Env []string
	// Dir is the working directory and $HOME. The default is a new one.
	Dir string
}

// Bridge is a run of the bridge's binary. Unless its options choose addresses, it gets
// free ones for HTTP and for the embedded server, never the default ports.
type Bridge struct {
	*Process
	// HTTP is the base URL of /healthz, /readyz and /metrics.
	HTTP string
	// NATS is the URL of its NATS server, which may be the embedded one.
	NATS string
	// ConfigPath is its config.yaml.
	ConfigPath string

	options BridgeOptions
}

// StartBridge starts the binary and returns at once.
func StartBridge(t TB, options BridgeOptions) *Bridge {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	if options.Binary == "" {
		options.Binary = Binary(t)
	}
	if options.Args == nil {
		options.Args = []string{"run"}
	}
	options.Env = slices.Clone(options.Env)
	if options.NATS != "" {
		options.Env = append(options.Env, "KUBEWAKE_NATS_URL="+options.NATS)
	}
	b := &Bridge{ConfigPath: filepath.Join(options.Dir, "config.yaml")}
	if options.Config != "" {
		b.WriteConfig(t, options.Config)
	}
	b.HTTP = "http://" + options.listen(t, "http.listen")
	if b.NATS, _ = options.setting("nats.url"); b.NATS == "" {
		b.NATS = "nats://" + options.listen(t, "nats.embedded.listen")
	}
	b.options = options
	b.Process = StartProcess(t, b.command(t, options.Args))
	return b
}

// RunBridge runs the binary to its end and returns it with its exit status.
func RunBridge(t TB, options BridgeOptions) (*Bridge, int) {
	t.Helper()
	b := StartBridge(t, options)
	return b, b.Wait(t)
}

func envName(key string) string {
	return "KUBEWAKE_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// setting returns a key's value in Env or Config.
func (o *BridgeOptions) setting(key string) (string, bool) {
	for _, pair := range slices.Backward(o.Env) {
		if value, ok := strings.CutPrefix(pair, envName(key)+"="); ok {
			return value, true
		}
	}
	asJSON, _ := yaml.YAMLToJSON([]byte(o.Config)) // a broken config is the bridge's to refuse
	value := gjson.GetBytes(asJSON, key)
	return value.String(), value.Exists()
}

// listen returns the address under a key, after giving it a free one if it has none or a default port.
func (o *BridgeOptions) listen(t TB, key string) string {
	addr, set := o.setting(key)
	if port := portOf(addr); !set || port == "4222" || port == "8080" {
		addr = FreeAddr(t)
		o.Env = append(o.Env, envName(key)+"="+addr)
	}
	return addr
}

func (b *Bridge) command(t TB, args []string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(b.options.Binary, args...)
	cmd.Dir = b.options.Dir
	// Left to its defaults, an S3 client would ask the machine's metadata service for credentials, and then AWS. Port 0 reaches nothing.
	cmd.Env = []string{"HOME=" + cmd.Dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0", "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=http://127.0.0.1:0"}
	for _, name := range []string{"PATH", "TMPDIR", "GOCOVERDIR"} {
		if value := os.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if b.options.Kubeconfig != "" {
		cmd.Env = append(cmd.Env, "KUBECONFIG="+b.options.Kubeconfig)
	}
	cmd.Env = append(cmd.Env, b.options.Env...)
	return cmd
}

// Again kills this process if it still runs, and starts another with the same directory,
// environment and addresses. With no args it repeats the first ones.
func (b *Bridge) Again(t TB, args ...string) *Bridge {
	t.Helper()
	b.Kill()
	if args == nil {
		args = b.options.Args
	}
	next := *b
	next.Process = StartProcess(t, b.command(t, args))
	return &next
}

// Command starts another command, such as "status", with this bridge's config and environment.
func (b *Bridge) Command(t TB, args ...string) *Process {
	t.Helper()
	return StartProcess(t, b.command(t, args))
}

// WriteConfig replaces config.yaml in one step.
func (b *Bridge) WriteConfig(t TB, text string) {
	t.Helper()
	Must(t, os.WriteFile(b.ConfigPath+".new", []byte(text), 0o600))
	Must(t, os.Rename(b.ConfigPath+".new", b.ConfigPath))
}

// WaitReady waits until /readyz answers 200.
func (b *Bridge) WaitReady(t TB) {
	t.Helper()
	b.Eventually(t, "the bridge to be ready", func() error {
		if status, body := Get(b.HTTP + "/readyz"); status != http.StatusOK {
			return fmt.Errorf("%d %s", status, body)
		}
		return nil
	})
}

// Get returns the status and body at a URL, or 0 and the error's text.
func Get(url string) (int, string) {
	client := http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}
