package testenv

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// users is the API server's authentication webhook, through which tests add users while it runs.
type users struct {
	mu      sync.Mutex
	byToken map[string]authenticationv1.UserInfo
}

// serve starts the webhook and returns the path of its kubeconfig.
func (u *users) serve(t TB) string {
	u.byToken = map[string]authenticationv1.UserInfo{}
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authenticationv1.TokenReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		u.mu.Lock()
		review.Status.User, review.Status.Authenticated = u.byToken[review.Spec.Token]
		u.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(webhook.Close)
	return writeKubeconfig(t, &clientcmdapi.Cluster{Server: webhook.URL}, "")
}

// UserToken returns a token for a user who has only the rights that RBAC gives.
func (k *Kube) UserToken(name string, groups ...string) string {
	token := rand.Text()
	k.users.mu.Lock()
	defer k.users.mu.Unlock()
	k.users.byToken[token] = authenticationv1.UserInfo{Username: name, Groups: groups}
	return token
}

// RevokeToken ends a token from UserToken. The API server remembers it for up to 10 s.
func (k *Kube) RevokeToken(token string) {
	k.users.mu.Lock()
	defer k.users.mu.Unlock()
	delete(k.users.byToken, token)
}

// ServiceAccountToken returns a token for a ServiceAccount, which it creates if need be.
func (k *Kube) ServiceAccountToken(t TB, namespace, name string) string {
	t.Helper()
	accounts := k.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		Must(t, err)
	}
	issued, err := accounts.CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Must(t, err)
	return issued.Status.Token
}

// Kubeconfig writes the admin's kubeconfig and returns its path.
func (k *Kube) Kubeconfig(t TB) string {
	t.Helper()
	return k.KubeconfigFor(t, k.Addr, k.AdminToken)
}

// KubeconfigFor writes a kubeconfig for a token at an address, k.Addr or a proxy's, and returns its path.
func (k *Kube) KubeconfigFor(t TB, addr, token string) string {
	t.Helper()
	return writeKubeconfig(t, &clientcmdapi.Cluster{Server: "https://" + addr, CertificateAuthorityData: k.CA}, token)
}

func writeKubeconfig(t TB, cluster *clientcmdapi.Cluster, token string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}
