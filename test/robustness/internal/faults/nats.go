package faults

import (
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// serverAway notes that one NATS server is about to go. That is an outage if there is no other.
func (s *strike) serverAway() {
	if len(s.NATS) == 1 {
		s.Outage()
	}
}

func (s *strike) killNATSLeader() {
	s.serverAway()
	s.natsLeader.Kill()
	s.landed(s.natsLeader.Name)
	s.last()
	s.natsLeader.Start(s.T)
}

func (s *strike) restartNATS() {
	s.serverAway()
	server := s.NATS[s.random.IntN(len(s.NATS))]
	s.landed(server.Name)
	server.Restart(s.T)
}

func (s *strike) stepDown() {
	testenv.Eventually(s.T, "the stream's leader to step down", func() error {
		reply, err := s.Conn.Request("$JS.API.STREAM.LEADER.STEPDOWN."+rig.StreamName, nil, 3*time.Second)
		if err == nil && !gjson.GetBytes(reply.Data, "success").Bool() {
			return errors.New(string(reply.Data))
		}
		return err
	})
	s.landed(s.natsLeader.Name)
}

// partition cuts the stream's leader off from the other servers, though not from its clients, until those have elected another.
func (s *strike) partition() {
	s.Outage()
	others, heal := s.Isolate(s.natsLeader)
	defer heal()
	s.landed(s.natsLeader.Name)
	others.Leader(s.T, rig.StreamName)
	s.last()
}

// fillDisk fails the leader's writes for a while. It is then restarted, as NATS needs after a failed write.
func (s *strike) fillDisk() {
	s.Outage()
	s.natsLeader.FillDisk(s.T)
	s.landed(s.natsLeader.Name)
	// Half of the time, that is long enough for the writer to give up waiting for an answer.
	s.Pause(time.Duration(1000+s.random.IntN(6000)) * time.Millisecond)
	s.natsLeader.Kill()
	s.natsLeader.Start(s.T)
}

// cutPower takes the newest acknowledged messages from every NATS server at once. Some replicas go down with them.
func (s *strike) cutPower(replicas ...*rig.Replica) {
	s.RollBack(func() {
		s.last()
		for _, replica := range replicas {
			replica.Bridge().Kill()
		}
		s.landed(rig.StreamName)
	})
	for _, replica := range replicas {
		replica.Restart()
	}
}
