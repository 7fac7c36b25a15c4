package nats

import (
	"bytes"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

// tap sees each message that the writer publishes to the stream, and sends what edit returns in its place.
type tap struct {
	net.Conn
	edit    *atomic.Pointer[func(name int, message []byte) []byte]
	pending []byte
}

var published = regexp.MustCompile(`^H?PUB (\S+) .*?(\d+)\r\n`)

func (c *tap) Write(p []byte) (int, error) {
	c.pending = append(c.pending, p...)
	for {
		end := bytes.Index(c.pending, []byte("\r\n")) + 2
		if end < 2 {
			return len(p), nil
		}
		name := 0
		if match := published.FindSubmatch(c.pending[:end]); match != nil {
			size, _ := strconv.Atoi(string(match[2]))
			name, _ = strconv.Atoi(strings.TrimPrefix(string(match[1]), "k8s.c.pods.ns."))
			end += size + 2
		}
		if end > len(c.pending) {
			return len(p), nil
		}
		frame := c.pending[:end]
		c.pending = c.pending[end:]
		if edit := c.edit.Load(); edit != nil && name != 0 {
			frame = (*edit)(name, frame)
		}
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
	}
}

type tapDialer struct {
	edit atomic.Pointer[func(int, []byte) []byte]
}

func (d *tapDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return &tap{Conn: conn, edit: &d.edit}, err
}

// at calls do in place of the first sending of the message with that name.
func (d *tapDialer) at(name int, do func(message []byte) []byte) {
	var once sync.Once
	d.edit.Store(new(func(n int, message []byte) []byte {
		if n == name {
			once.Do(func() { message = do(message) })
		}
		return message
	}))
}

// tapped gives the rig a writer with a tap, and returns the old one for a rival.
func (r *rig) tapped(url string) (d *tapDialer, rival jetstream.JetStream) {
	d, rival = &tapDialer{}, r.writer
	r.writer = testenv.JetStream(r, testenv.Connect(r, url, nats.SetCustomDialer(d), nats.ReconnectBufSize(-1)))
	return d, rival
}

func (r *rig) awaitSequence(sequence uint64) {
	testenv.Eventually(r, "the batch's prefix", func() error {
		info, err := newAPI(r.admin, "S", nil).info(r.ctx())
		if err == nil && info.State.LastSeq < sequence {
			err = fmt.Errorf("the stream ends at %d", info.State.LastSeq)
		}
		return err
	})
}
