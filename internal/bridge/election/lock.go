package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubewake/kubewake/internal/kube"
)

// requestTimeout leaves room for a second try before renewDeadline.
const requestTimeout = renewDeadline / 2

var errCoolingDown = errors.New("leaving the Lease to another replica")

// lock is client-go's Lease lock with timeouts, and a log line for each change of state.
// Only held may be called while an elector runs.
type lock struct {
	resourcelock.LeaseLock
	log *slog.Logger

	// onOtherHolder is called whenever another replica is seen to hold the Lease.
	onOtherHolder func()
	// notBefore is when this replica may take the Lease again, unless another has had it since.
	notBefore time.Time
	// mayHold is set from the first write, whose answer may be lost, until the Lease is released or another replica holds it.
	mayHold     bool
	otherHolder string
	// failing holds the logged failures that no success has followed: a refused verb, or "" for no answer.
	failing map[string]bool
}

func newLock(opts Options) (*lock, error) {
	rc := rest.CopyConfig(opts.REST)
	rc.ContentType = runtime.ContentTypeJSON
	client, err := coordination.NewForConfig(rc)
	if err != nil {
		return nil, fmt.Errorf("setting up the Lease client: %w", err)
	}
	l := &lock{failing: map[string]bool{}, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cmp.Or(opts.Namespace, kube.OwnNamespace()), Name: LeaseName(opts.Stream)},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: opts.Instance},
	}}
	l.log = opts.Log.With("lease", l.Describe())
	return l, nil
}

// Get implements [resourcelock.Interface].
func (l *lock) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	err = l.request(ctx, "get", func(ctx context.Context) error {
		record, raw, err = l.LeaseLock.Get(ctx)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	holder := record.HolderIdentity
	if holder != "" && holder != l.Identity() {
		if holder != l.otherHolder {
			l.log.Info("another replica holds the Lease; standing by", "holder", holder)
		}
		l.otherHolder, l.mayHold, l.notBefore = holder, false, time.Time{}
		l.onOtherHolder()
	}
	return record, raw, nil
}

// Create implements [resourcelock.Interface].
func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.take(ctx, "create", func(ctx context.Context) error { return l.LeaseLock.Create(ctx, record) })
}

// Update implements [resourcelock.Interface].
func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.take(ctx, "update", func(ctx context.Context) error { return l.LeaseLock.Update(ctx, record) })
}

func (l *lock) take(ctx context.Context, verb string, write func(context.Context) error) error {
	if time.Now().Before(l.notBefore) {
		return errCoolingDown
	}
	l.mayHold = true
	err := l.request(ctx, verb, write)
	if err == nil {
		l.otherHolder = ""
	}
	return err
}

func (l *lock) request(ctx context.Context, verb string, do func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := do(limited)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
	case err == nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err) && verb != "create":
		if l.failing[verb] || l.failing[""] {
			l.log.Info("the Lease is within reach again")
		}
		delete(l.failing, verb)
		delete(l.failing, "")
	case apierrors.IsForbidden(err):
		l.report(verb, fmt.Sprintf("may not %s leases.coordination.k8s.io in namespace %s, retrying; `kubewake rbac` prints the rule",
			verb, l.LeaseMeta.Namespace), err)
	case verb == "create":
		// The get before each create succeeds, and must not count as a recovery.
		l.report(verb, "cannot create the Lease, retrying; check leaderElection.namespace", err)
	case verb == "update" && apierrors.ReasonForError(err) != metav1.StatusReasonUnknown:
		l.report(verb, "cannot update the Lease, retrying", err)
	default:
		l.report("", "cannot reach the Lease, retrying", err)
	}
	return err
}

func (l *lock) report(failure, message string, err error) {
	if !l.failing[failure] {
		l.failing[failure] = true
		l.log.Error(message, "error", err)
	}
}

func (l *lock) held(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := l.Client.Leases(l.LeaseMeta.Namespace).Get(ctx, l.LeaseMeta.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotHeld, err)
	}
	if holder := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec).HolderIdentity; holder != l.Identity() {
		return fmt.Errorf("%w: its holder is %q", ErrNotHeld, holder)
	}
	return nil
}

// release frees the Lease if it is still ours, so that a standby need not wait for it to expire.
// It works after ctx has ended.
func (l *lock) release(ctx context.Context) {
	if !l.mayHold {
		return
	}
	l.mayHold = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	for {
		record, _, err := l.LeaseLock.Get(ctx)
		if apierrors.IsNotFound(err) || err == nil && record.HolderIdentity != l.Identity() {
			return
		}
		if err == nil {
			record.HolderIdentity, record.LeaseDurationSeconds = "", 1
			err = l.LeaseLock.Update(ctx, *record)
		}
		switch {
		case err == nil:
			l.log.Info("released the Lease")
			return
		case !apierrors.IsConflict(err): // A conflict is our own last renewal, landing late.
			l.log.Warn("cannot release the Lease; it will run out", "error", err)
			return
		}
	}
}
