package natsconn

import (
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/config"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

// forgetAfter is how long a denial must be absent before it is logged again.
const forgetAfter = 5 * time.Minute

// reporter logs each change in a connection's state once. nats.go runs its callbacks one at a time.
type reporter struct {
	cfg       config.NATS
	addresses string
	log       *slog.Logger

	up bool
	// causes are the diagnoses logged during this outage. Several servers may each fail in their own way.
	causes map[string]bool
	// lastSeen holds when each kind of asynchronous error last came.
	lastSeen map[string]time.Time
}

func newReporter(cfg config.NATS, addresses string, log *slog.Logger) *reporter {
	return &reporter{cfg: cfg, addresses: addresses, log: log, causes: map[string]bool{}, lastSeen: map[string]time.Time{}}
}

func (r *reporter) connected(nc *nats.Conn) {
	r.up = true
	clear(r.causes)
	r.log.Info("connected to NATS", "server", nc.ConnectedAddr(), "version", nc.ConnectedServerVersion())
}

func (r *reporter) disconnected(nc *nats.Conn, err error) {
	r.up = false
	if nc.IsClosed() {
		return
	}
	r.causes[unreachable(r.cfg)] = true
	r.log.Warn("lost the connection to NATS; reconnecting", "url", r.addresses, "error", err)
}

func (r *reporter) failed(_ *nats.Conn, err error) {
	cause := diagnose(r.cfg, err)
	if !r.causes[cause] {
		r.causes[cause] = true
		r.log.Error("cannot connect to NATS, retrying: "+cause, "url", r.addresses, "error", err)
	}
}

func (r *reporter) async(_ *nats.Conn, _ *nats.Subscription, err error) {
	if denial, ok := jslog.Denied(err); ok {
		// The account's quota is read only if it may be.
		optional := strings.HasSuffix(denial.Subject, ".API.INFO")
		if !optional && r.shouldLog(denial.Action+" "+family(denial.Subject)) {
			r.log.Error("the NATS user may not "+denial.Action+" to a subject; allow it in the user's permissions",
				"subject", denial.Subject)
		}
		return
	}
	// While reconnecting, the same error also reaches failed.
	if r.up && r.shouldLog(err.Error()) {
		r.log.Warn("NATS reported an error", "error", err)
	}
}

// shouldLog records an error of a kind, and reports whether it should be logged.
func (r *reporter) shouldLog(kind string) bool {
	last, seen := r.lastSeen[kind]
	r.lastSeen[kind] = time.Now()
	return !seen || time.Since(last) > forgetAfter
}

// family cuts from a subject what varies between retries: an object's name, a consumer's, an inbox's.
func family(subject string) string {
	if strings.HasPrefix(subject, "$JS.") {
		// Three tokens hold the call, and never reach a consumer's name.
		_, call, _ := strings.Cut(subject, ".API.")
		tokens := strings.SplitN(call, ".", 4)
		return "$JS." + strings.Join(tokens[:min(len(tokens), 3)], ".")
	}
	first, _, _ := strings.Cut(subject, ".")
	return first
}
