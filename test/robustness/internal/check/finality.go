package check

// checkFinality holds deleted to be a UID's last event in a feed, unless a restore of etcd brought that UID back.
func checkFinality(feed []*message, eras []*truth, found *findings) {
	ended := map[string]*message{}
	for _, m := range feed {
		if !m.kind.puts() && !m.kind.removes() {
			continue
		}
		uid := m.data.Ref.UID
		if old := ended[uid]; old != nil && old.era < m.era && !eras[old.era+1].goneBy(uid, eras[old.era+1].restored) {
			delete(ended, uid)
		}
		switch {
		case ended[uid] != nil:
			found.add(NoFalseDelete, m, "%s follows the deletion of its UID in message %d", m, ended[uid].Seq)
		case m.kind == deleted:
			ended[uid] = m
		}
	}
}
