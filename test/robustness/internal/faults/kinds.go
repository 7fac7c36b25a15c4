// Package faults breaks a rig in seeded, overlapping ways.
package faults

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// part is a set of things that faults act on. Faults that share none can overlap.
type part int

const (
	process part = 1 << iota
	natsLink
	apiLink
	natsServers
	kubeServers
	etcdHistory
	config

	everything = config<<1 - 1
)

// kind is one kind of fault. Its strike returns when it has undone what it did.
type kind struct {
	name string
	uses part
	// weight is how often it stands in a deck. Those that wait out a Lease or a restart are rare.
	weight int
	strike func(*strike)
}

// stalledCache lasts for stallTime, which outlasts a watch of a resource that gets no bookmarks.
const stalledCache, stallTime = "stalled-cache", time.Minute

var kinds = []kind{
	{"kill", process, 1, func(s *strike) { s.kill() }},
	{"kill-lease-freed", process, 3, func(s *strike) { s.kill(); s.DeleteLease() }},
	{"freeze-past-lease", process, 1, func(s *strike) { s.freeze(s.awaitClaim) }},
	{"freeze-lease-freed", process, 3, (*strike).depose},
	{"freeze-briefly", process, 2, func(s *strike) { s.freeze(s.last) }},
	{"stop", process, 2, (*strike).stop},
	{"lease-deleted", process, 1, func(s *strike) { s.DeleteLease(); s.landed(s.writer.Name) }},

	{"nats-cut", natsLink, 4, func(s *strike) { s.sever(s.writer.NATS, (*testenv.TCPProxy).Cut, func() {}) }},
	{"nats-refused", natsLink, 3, func(s *strike) { s.sever(s.writer.NATS, (*testenv.TCPProxy).Refuse, s.last) }},
	{"nats-black-hole", natsLink, 3, func(s *strike) { s.sever(s.writer.NATS, (*testenv.TCPProxy).BlackHole, s.last) }},
	{"nats-lost-acks", natsLink, 4, func(s *strike) { s.sever(s.writer.NATS, (*testenv.TCPProxy).DropReplies, s.last) }},
	{"nats-half-open", natsLink, 1, func(s *strike) { s.halfOpen(s.writer.NATS) }},

	{"api-cut", apiLink, 4, func(s *strike) { s.sever(s.api(), (*testenv.TCPProxy).Cut, func() {}) }},
	{"api-black-hole", apiLink, 3, func(s *strike) { s.sever(s.api(), (*testenv.TCPProxy).BlackHole, s.last) }},
	{"api-lost-past-lease", apiLink | process, 1, func(s *strike) { s.sever(s.api(), (*testenv.TCPProxy).BlackHole, s.awaitClaim) }},
	{"api-half-open", apiLink | process, 1, func(s *strike) { s.halfOpen(s.api()) }},
	{"api-errors", apiLink, 3, (*strike).apiErrors},
	{stalledCache, apiLink | process | kubeServers, 1, (*strike).stall},
	{"compact-behind-watch", apiLink | etcdHistory, 4, (*strike).compactBehindWatch},
	{"compact", etcdHistory, 4, func(s *strike) { s.compact(); s.landed("etcd") }},

	{"nats-leader-killed", natsServers, 1, (*strike).killNATSLeader},
	{"nats-restart", natsServers, 2, (*strike).restartNATS},
	{"nats-leader-change", natsServers, 4, (*strike).stepDown},
	{"nats-partition", natsServers, 2, (*strike).partition},
	{"disk-full", natsServers, 2, (*strike).fillDisk},
	// A feed that loses all its records and its config at once cannot know that the config changed.
	{"stream-recreated", config | natsServers, 2, func(s *strike) { s.Recreate(); s.landed(rig.StreamName) }},
	{"stream-purged", config, 2, func(s *strike) { s.Purge(); s.landed(rig.StreamName) }},
	// The rig could not tell a reload whose resync was lost from one that was never taken up.
	{"power-cut", config | natsServers, 1, func(s *strike) { s.cutPower() }},
	{"power-cut-with-bridge", config | natsServers | process, 1, func(s *strike) { s.cutPower(s.Replicas...); s.DeleteLease() }},
	{"etcd-restore", everything, 1, func(s *strike) { s.RestoreEtcd(false, s.last, func() { s.landed("etcd") }) }},
	{"etcd-restore-overtaken", everything, 1, func(s *strike) { s.RestoreEtcd(true, s.last, func() { s.landed("etcd") }) }},
	{"api-server-restart", kubeServers, 1, func(s *strike) { s.Kube.Kill(); s.landed("kube-apiserver"); s.Kube.Start(s.T) }},
	{"etcd-restart", kubeServers, 1, func(s *strike) { s.Kube.Etcd.Kill(); s.landed("etcd"); s.Kube.Etcd.Start(s.T) }},

	{"reload", config, 8, func(s *strike) { s.reload(); s.landed("both") }},
	{"reload-broken-file", config | process, 1, (*strike).breakConfig},
}

// possible reports whether a rig can suffer a kind of fault.
func (k kind) possible(r *rig.Rig) bool {
	switch k.name {
	case "nats-leader-change", "nats-partition":
		return len(r.NATS) > 1
	case "disk-full":
		return testenv.CanFillDisk
	}
	return true
}

// takesMessages reports whether a fault removes messages that subscribers may not have read.
func (k kind) takesMessages() bool { return k.name == "stream-purged" || k.name == "stream-recreated" }

// strike is one fault under way.
type strike struct {
	*rig.Rig
	round
	kind   string
	random *rand.Rand
}

func (s *strike) landed(target string) { s.Landed(s.kind, target) }

// last lets a short fault last.
func (s *strike) last() { s.Pause(time.Duration(200+s.random.IntN(1300)) * time.Millisecond) }

// awaitClaim waits until another epoch has begun.
func (s *strike) awaitClaim() {
	testenv.Eventually(s.T, "the standby to claim the stream", func() error {
		if s.Stream.State().Epoch == s.epoch {
			return errors.New("the epoch is still " + s.epoch)
		}
		return nil
	})
}

func (s *strike) kill() {
	s.writer.Bridge().Kill()
	s.landed(s.writer.Name)
	s.writer.Restart()
}

func (s *strike) stop() {
	s.landed(s.writer.Name)
	if status := s.writer.Bridge().Stop(s.T); status != 0 {
		s.T.Fatalf("replica %s answered SIGTERM with status %d", s.writer.Name, status)
	}
	s.writer.Restart()
}

// freeze stops the writer where it stands. It wakes with changes to publish, and thinks that it leads.
func (s *strike) freeze(meanwhile func()) {
	s.writer.Bridge().Freeze()
	defer s.writer.Bridge().Thaw()
	s.landed(s.writer.Name)
	meanwhile()
}

// depose replaces a frozen writer, and keeps the news from it for a while after it wakes. Only the fence stops it.
func (s *strike) depose() {
	s.writer.LeaseHidden.Store(true)
	defer s.writer.LeaseHidden.Store(false)
	s.freeze(func() {
		s.DeleteLease()
		s.awaitClaim()
	})
	s.Pause(time.Second)
}

func (s *strike) api() []*testenv.TCPProxy { return []*testenv.TCPProxy{s.writer.API} }

// sever breaks links for a while. Then it closes the connections that lost bytes, as a reset would.
func (s *strike) sever(links []*testenv.TCPProxy, how func(*testenv.TCPProxy), meanwhile func()) {
	for _, link := range links {
		how(link)
	}
	s.landed(s.writer.Name)
	meanwhile()
	for _, link := range links {
		link.Heal()
		link.Cut()
	}
}

// halfOpen silences the open connections for good. The writer has to notice that by itself.
func (s *strike) halfOpen(links []*testenv.TCPProxy) {
	for _, link := range links {
		link.BlackHole()
		link.Heal()
	}
	s.landed(s.writer.Name)
}

// refuse ends the writer's watches, and answers its requests with a status for a while.
func (s *strike) refuse(status int32, meanwhile func()) {
	s.writer.Refusal.Store(status)
	defer s.writer.Refusal.Store(0)
	s.writer.API.Cut()
	meanwhile()
}

func (s *strike) apiErrors() {
	statuses := []int32{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable}
	s.refuse(statuses[s.random.IntN(len(statuses))], func() {
		s.landed(s.writer.Name)
		s.last()
	})
}

func (s *strike) stall() {
	s.writer.Stall(func() {
		s.landed(s.writer.Name)
		s.Pause(stallTime)
	})
}

// compactBehindWatch keeps the writer away while changes are made and compacted: a real 410.
func (s *strike) compactBehindWatch() {
	s.refuse(http.StatusServiceUnavailable, func() {
		s.Pause(time.Second)
		s.compact()
		s.landed(s.writer.Name)
	})
}

// compact discards all history that has been recorded. That also expires the pages of a list under way.
func (s *strike) compact() {
	testenv.Eventually(s.T, "etcd to be compacted", func() error {
		ctx, cancel := s.Attempt()
		defer cancel()
		_, err := s.Kube.Etcd.Client.Compact(ctx, s.Truth.Revision())
		return err
	})
}

func (s *strike) reload() {
	s.Reload(s.random, []string{rig.Selected, rig.Projected, rig.Optional}[s.random.IntN(3)])
}

// breakConfig shows the writer a file that it must refuse, and then a good one. No replica could start with it.
func (s *strike) breakConfig() {
	s.writer.Bridge().WriteConfig(s.T, "sources: [{resource: configmaps, labelSelector: '('}]")
	s.landed(s.writer.Name)
	s.last()
	s.reload()
}
