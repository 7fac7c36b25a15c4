package check

// checkFinality holds deleted to be a UID's last event in a feed, until etcd goes back in time.
func checkFinality(feed []*message, found *findings) {
	ended := map[string]*message{}
	for _, m := range feed {
		switch uid := m.data.Ref.UID; {
		case m.kind == begin && m.data.Reason == "rewound":
			clear(ended)
		case !m.kind.puts() && !m.kind.removes():
		case ended[uid] != nil:
			found.add(NoFalseDelete, m, "%s follows the deletion of its UID in message %d", m, ended[uid].Seq)
		case m.kind == deleted:
			ended[uid] = m
		}
	}
}
