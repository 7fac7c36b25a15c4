// Package access decides who a caller is and what they may read. It asks the caller's cluster, and never guesses.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/wait"
)

const (
	// A watch outlasts its right by at most the sum of these three, which docs/serve.md promises to be under 30 s.
	answerLife   = 10 * time.Second
	recheckEvery = 3 * time.Second
	askTimeout   = 5 * time.Second
	// maxTokenReviews bounds what callers with no valid token can cost the API server.
	maxTokenReviews = 16
)

var (
	errUnauthorized = apierrors.NewUnauthorized("Unauthorized")
	errCannotAsk    = apierrors.NewServiceUnavailable("kubewake cannot ask the cluster for your rights: its log says why")
)

// Gate admits callers. It is safe for concurrent use.
type Gate struct {
	// shared gives the token that may read all, or "" if there is none.
	shared func() string
	// kubernetes is nil unless callers may bring their own tokens.
	kubernetes *config.Kubernetes
	audiences  []string
	log        *slog.Logger

	reviews  *semaphore.Weighted
	contexts contexts
	clusters answers[Cluster, *client]
	users    answers[credential, *authenticationv1.UserInfo]
	rights   answers[question, bool]
	// logged keeps a failure from being logged for each request.
	logged answers[string, bool]
}

// Cluster is one in the stream. ID is the UID of its kube-system namespace, or empty if the bridge does not know that.
type Cluster struct{ Name, ID string }

type credential struct {
	cluster Cluster
	hash    [sha256.Size]byte
}

type question struct {
	credential
	Right
}

// Right is a verb on some objects, as the API server would see it in a request.
type Right struct {
	Verb                         string
	Resource                     schema.GroupVersionResource
	Subresource, Namespace, Name string
}

// NewGate admits the shared token. With a cluster's config it admits that cluster's tokens too, and with an audience only those that are meant for it.
func NewGate(shared func() string, kubernetes *config.Kubernetes, audience string, log *slog.Logger) *Gate {
	return &Gate{shared: shared, kubernetes: kubernetes, audiences: strings.Fields(audience), log: log, reviews: semaphore.NewWeighted(maxTokenReviews)}
}

// AsksCluster reports whether callers may bring their own tokens.
func (g *Gate) AsksCluster() bool { return g.kubernetes != nil }

// Bearer returns a request's token, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Caller is someone who was admitted.
type Caller struct {
	// User is nil for the holder of the shared token, who may read all.
	User *authenticationv1.UserInfo

	gate  *Gate
	token string
	credential
}

// Admit returns a token's caller, or an error with a status. find gives the cluster that the request is for, which alone is shown the token.
func (g *Gate) Admit(ctx context.Context, token string, find func() (Cluster, error)) (_ *Caller, err error) {
	switch {
	case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errUnauthorized
	case subtle.ConstantTimeCompare([]byte(token), []byte(g.shared())) == 1:
		return &Caller{}, nil
	case !g.AsksCluster():
		return nil, errUnauthorized
	}
	c := &Caller{gate: g, token: token, credential: credential{hash: sha256.Sum256([]byte(token))}}
	if c.cluster, err = find(); apierrors.IsNotFound(err) {
		return nil, errUnauthorized // The error would name the clusters.
	} else if err != nil {
		return nil, err
	}
	c.User, err = c.identify(ctx)
	return c, err
}

func (c *Caller) identify(ctx context.Context) (*authenticationv1.UserInfo, error) {
	g := c.gate
	user, err := g.users.get(ctx, c.credential, func(ctx context.Context) (*authenticationv1.UserInfo, error) {
		client, err := g.clientOf(ctx, c.cluster)
		if err == nil {
			err = g.reviews.Acquire(ctx, 1)
		}
		if err != nil {
			return nil, err
		}
		defer g.reviews.Release(1)
		review, err := client.tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: c.token, Audiences: g.audiences}}, metav1.CreateOptions{})
		if err != nil {
			return nil, errors.New(strings.ReplaceAll(err.Error(), c.token, "(the token)"))
		}
		// An authenticator that knows nothing of audiences accepts a token without naming one.
		if !review.Status.Authenticated || len(g.audiences) > 0 && !slices.Contains(review.Status.Audiences, g.audiences[0]) {
			return nil, errUnauthorized
		}
		return &review.Status.User, nil
	})
	return user, g.explain(ctx, err)
}

// explain logs why the cluster cannot be asked, which is not for a caller to know.
func (g *Gate) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, errUnauthorized) || ctx.Err() != nil {
		return err
	}
	_, _ = g.logged.get(ctx, err.Error(), func(context.Context) (bool, error) {
		g.log.Warn("cannot ask the cluster, so its tokens are refused", "error", err)
		return true, nil
	})
	return errCannotAsk
}

// Restricted reports whether there may be things that the caller must not learn of.
func (c *Caller) Restricted() bool { return c.User != nil }

// Of reports whether the caller was admitted to a cluster.
func (c *Caller) Of(cluster Cluster) bool { return !c.Restricted() || c.cluster == cluster }

// May reports whether the caller's token is still good, and has a right today.
func (c *Caller) May(ctx context.Context, right Right) (bool, error) {
	if !c.Restricted() {
		return true, nil
	}
	user, err := c.identify(ctx)
	if err != nil {
		return false, err
	}
	allowed, err := c.gate.rights.get(ctx, question{c.credential, right}, func(ctx context.Context) (bool, error) {
		client, err := c.gate.clientOf(ctx, c.cluster)
		if err != nil {
			return false, err
		}
		spec := authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: right.Verb, Group: right.Resource.Group, Version: right.Resource.Version, Resource: right.Resource.Resource,
				Subresource: right.Subresource, Namespace: right.Namespace, Name: right.Name,
			},
		}
		for key, values := range user.Extra {
			spec.Extra[key] = authorizationv1.ExtraValue(values)
		}
		review, err := client.rights.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
	return allowed, c.gate.explain(ctx, err)
}

// Require is May, with the API server's refusal as an error.
func (c *Caller) Require(ctx context.Context, right Right) error {
	if allowed, err := c.May(ctx, right); allowed || err != nil {
		return err
	}
	where := "at the cluster scope"
	if right.Namespace != "" {
		where = fmt.Sprintf("in the namespace %q", right.Namespace)
	}
	resource := strings.TrimSuffix(right.Resource.Resource+"/"+right.Subresource, "/")
	//nolint:staticcheck // These are the API server's words.
	return apierrors.NewForbidden(right.Resource.GroupResource(), right.Name, fmt.Errorf("User %q cannot %s resource %q in API group %q %s", c.User.Username, right.Verb, resource, right.Resource.Group, where))
}

// While returns a context that ends once a right is gone, or can no longer be confirmed.
func (c *Caller) While(ctx context.Context, right Right) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if c.Restricted() {
		go func() {
			defer cancel()
			for wait.Sleep(ctx, recheckEvery) {
				if c.Require(ctx, right) != nil {
					return
				}
			}
		}()
	}
	return ctx, cancel
}
