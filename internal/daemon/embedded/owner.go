package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/procfs"

	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

// A server whose config has no login admits only the user who runs it. Linux says whose a loopback
// connection is, so there any client of that user works. Other systems need a token from a private file.

// fromOwner admits the connections that this process's user has made.
func (s *Server) fromOwner(c server.ClientAuthentication) bool {
	client, _ := c.RemoteAddress().(*net.TCPAddr)
	listener, _ := s.server.Addr().(*net.TCPAddr)
	if client == nil || listener == nil {
		return false
	}
	uid, err := socketOwner(client, listener)
	if err == nil && uid != os.Geteuid() {
		err = fmt.Errorf("it belongs to uid %d", uid)
	}
	if err != nil {
		s.log.Warn("the embedded NATS server refused a connection that is not its owner's; to share the server, set nats.token", "reason", err)
	}
	return err == nil
}

// socketOwner returns the user who made the open TCP socket from one local address to another.
func socketOwner(from, to *net.TCPAddr) (int, error) {
	proc, err := procfs.NewFS("/proc/self")
	if err != nil {
		return 0, err
	}
	// An IPv6 socket can connect to an IPv4 address, as Java's do, and is then in the second table.
	for _, table := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		sockets, err := table()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		for _, s := range sockets {
			// A socket that its process has closed has no inode, and is listed as root's whoever made it.
			if s.Inode != 0 && s.LocalAddr.Equal(from.IP) && s.LocalPort == uint64(from.Port) && s.RemAddr.Equal(to.IP) && s.RemPort == uint64(to.Port) {
				return int(s.UID), nil
			}
		}
	}
	return 0, errors.New("its socket is closed, or is not in /proc/self/net")
}

// ownerLogin returns the check for a server whose config has no login.
func (s *Server) ownerLogin(goos string) login {
	if goos == "linux" {
		return s.fromOwner
	}
	// It is new at each start, since another user may take the port while it is free, and be sent the last token.
	s.token = rand.Text()
	return func(c server.ClientAuthentication) bool { return same(c.GetOpts().Token, s.token) }
}

// saveToken puts the token where the owner's commands look for it.
func (s *Server) saveToken() error {
	path, err := natsconn.OwnerTokenFile(s.url)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), makePrivate(filepath.Dir(path))); err != nil {
		return err
	}
	s.tokenFile = path
	s.log.Info("NATS clients other than kubewake must log in with the token in this file; for one that lasts, set nats.token", "file", path)
	return os.WriteFile(path, []byte(s.token), 0o600)
}
