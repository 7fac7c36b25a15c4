package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/duration"
)

// breach is a broken rule of the hub. `fleet status` reports it and `fleet add` mends it, so the two cannot disagree.
type breach struct {
	problem string
	// mend changes the config in which the breach was found, and change says how.
	mend   func()
	change string
}

// checkIsHub refuses a stream that must not be made a hub, above all a bridge's own.
func checkIsHub(c *jetstream.StreamConfig) error {
	switch {
	case c.Mirror != nil:
		return fmt.Errorf("stream %s is a mirror, which can have no sources; name another with --hub", c.Name)
	case len(c.Sources) == 0 && hasSubjects(c):
		return fmt.Errorf("stream %s is no hub: it has no sources, and takes %s; name another with --hub", c.Name, strings.Join(c.Subjects, ", "))
	case c.Retention == jetstream.WorkQueuePolicy:
		return fmt.Errorf("stream %s is a work queue, from which reading removes records, and NATS cannot change that; delete it, or name another with --hub", c.Name)
	}
	return nil
}

// hasSubjects does not count the stream's own name, which NATS makes the subject of a stream that has no sources.
func hasSubjects(c *jetstream.StreamConfig) bool {
	return slices.ContainsFunc(c.Subjects, func(subject string) bool { return subject != c.Name })
}

// hubBreaches returns the broken rules that concern every cluster.
func hubBreaches(c *jetstream.StreamConfig) (found []breach) {
	rule := func(broken bool, problem, change string, mend func()) {
		if broken {
			found = append(found, breach{problem, mend, change})
		}
	}
	rule(hasSubjects(c), "it has subjects, so it takes publishes that a cluster's own stream refuses",
		"removed its subjects", func() { c.Subjects = nil })
	rule(c.SubjectTransform != nil, "it transforms subjects, so readers skip its messages",
		"removed its subject_transform", func() { c.SubjectTransform = nil })
	rule(c.Retention != jetstream.LimitsPolicy, "its retention is not limits, so reading removes records",
		"set its retention to limits", func() { c.Retention = jetstream.LimitsPolicy })
	rule(c.MaxMsgs > 0, "it has max_msgs, so quiet objects go missing",
		"removed its max_msgs", func() { c.MaxMsgs = -1 })
	rule(c.MaxMsgsPerSubject > 0, "it has max_msgs_per_subject, so changes vanish from the middle of the log",
		"removed its max_msgs_per_subject", func() { c.MaxMsgsPerSubject = -1 })
	rule(c.Discard == jetstream.DiscardNew, "it has `discard: new`, so it stops copying once it is full",
		"set its discard to old", func() { c.Discard, c.DiscardNewPerSubject = jetstream.DiscardOld, false })
	return found
}

// retentionBreaches returns the broken rules between the hub and one cluster's stream.
func retentionBreaches(c, origin *jetstream.StreamConfig) []breach {
	if c.MaxAge == 0 || origin.MaxAge != 0 && origin.MaxAge <= c.MaxAge {
		return nil
	}
	return []breach{{
		problem: fmt.Sprintf("the hub keeps messages for %s and %s for %s, so quiet objects go missing", age(c.MaxAge), origin.Name, age(origin.MaxAge)),
		change:  fmt.Sprintf("raised its max_age, to keep messages for %s as %s does", age(origin.MaxAge), origin.Name),
		mend:    func() { c.MaxAge = origin.MaxAge },
	}}
}

func age(maxAge time.Duration) string {
	if maxAge == 0 {
		return "ever"
	}
	return duration.HumanDuration(maxAge)
}

// transforms reports whether a source changes subjects. A transform with no destination only filters.
func transforms(source *jetstream.StreamSource) bool {
	return slices.ContainsFunc(source.SubjectTransforms, func(t jetstream.SubjectTransformConfig) bool {
		return t.Destination != "" && t.Destination != t.Source
	})
}

// filters reports whether a source leaves messages out, so that the hub's offset in it says nothing of its lag.
func filters(source *jetstream.StreamSource) bool {
	return source.FilterSubject != "" || len(source.SubjectTransforms) > 0
}

// lacksRoom says that the hub's limit in bytes is below what the clusters' streams hold, or nothing.
// How much room there is to give is not for this program to decide.
func lacksRoom(c *jetstream.StreamConfig, originBytes uint64) *Problem {
	if c.MaxBytes <= 0 || originBytes <= uint64(c.MaxBytes) {
		return nil
	}
	return &Problem{
		Problem: fmt.Sprintf("its max_bytes is %d and the clusters' streams hold %d, so quiet objects go missing", c.MaxBytes, originBytes),
		Fix:     "raise it with `nats stream edit " + c.Name + " --max-bytes`",
	}
}
