package testenv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// WebhookToken is that of [Attribution].
const WebhookToken = "token0of0the0webhook"

// Attribution returns a config's section for a webhook on a free port, the file of its certificate, and its URL without the token.
func Attribution(t TB) (section, certFile, url string) {
	t.Helper()
	addr := FreeAddr(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	Must(t, err)
	certFile, url = WriteFile(t, "tls.crt", string(certificate)), "https://"+addr
	return fmt.Sprintf("attribution: {listen: %q, url: %q, certFile: %q, keyFile: %q, tokenFile: %q}\n",
		addr, url, certFile, WriteFile(t, "tls.key", string(key)), WriteFile(t, "token", WebhookToken+"\r\n")), certFile, url
}

// ApplyWebhook applies what `kubewake attribution` prints, until t ends. It returns once the API server sends reviews
// of ConfigMaps in a namespace, and the bridge is sure to have them all.
func (k *Kube) ApplyWebhook(t TB, b *Bridge, namespace string) {
	t.Helper()
	printed := b.Command(t, "attribution")
	if printed.Wait(t) != 0 {
		t.Fatalf("kubewake attribution: %s", printed.Stderr())
	}
	name := k.Apply(t, "", printed.Stdout())[0].GetName()
	t.Cleanup(func() {
		_ = k.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(context.Background(), name, metav1.DeleteOptions{})
	})
	b.AwaitUsers(t, func() { k.PutConfigMap(t, namespace, "probe", map[string]string{"at": time.Now().String()}) })
}

// AwaitUsers repeats a write until two more changes have a user. The first may be a create, which proves little.
func (b *Bridge) AwaitUsers(t TB, write func()) {
	t.Helper()
	named := func() (n int) {
		_, metrics := Get(b.HTTP + "/metrics")
		_, rest, _ := strings.Cut(metrics, `kubewake_attributions_total{result="named"} `)
		_, _ = fmt.Sscan(rest, &n)
		return n
	}
	before := named()
	b.Eventually(t, "changes to have users", func() error {
		if write(); named() < before+2 {
			return errors.New("they have none")
		}
		return nil
	})
}
