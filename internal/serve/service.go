package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
)

// gcPercent keeps the process close to the objects that it holds. Their bytes have no pointers, so a collection is cheap.
const gcPercent = 10

// Service is one run of `kubewake serve`.
type Service struct {
	Config *config.Config
	// Alone means that the config's archive is served, with no NATS.
	Alone  bool
	Listen string
	// At and ParseTime are as in [Options].
	At        time.Time
	ParseTime func(string) (time.Time, error)
	// CertFile and KeyFile are both set or both empty.
	CertFile, KeyFile, TokenFile string
	// AskCluster admits the cluster's own tokens, with their rights. Audience, if set, admits only those that are meant for it.
	AskCluster bool
	Audience   string
	// Browse, if set, gets the address that logs in to the page, once that is ready. Nothing else is served then.
	Browse func(address string)
	// Kubeconfig is where to write one. If it is empty and clients need one, that is a temporary file.
	Kubeconfig string
	// Client, if set, is run once the server is ready, with the environment that leads to it. The service ends when it does.
	Client func(env []string) error
	Log    *slog.Logger
}

// errClientDone ends the server when its client has.
var errClientDone = errors.New("the client has ended")

// Run serves until ctx ends, or Client has.
func (s *Service) Run(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	credentials, err := NewCredentials(s.CertFile, s.KeyFile, s.TokenFile, s.AskCluster)
	if err != nil {
		return err
	}
	// With nothing to write or run, it is a service that may well start before its bridge.
	waits := s.Client == nil && s.Kubeconfig == "" && s.CertFile != "" && (s.TokenFile != "" || s.AskCluster)
	options := Options{Cluster: s.Config.Cluster, At: s.At, ParseTime: s.ParseTime, Credentials: credentials, Waits: waits, PageOnly: s.Browse != nil, Log: s.Log}
	var kubernetes *config.Kubernetes
	if s.AskCluster {
		kubernetes = &s.Config.Kubernetes
	}
	options.Gate = access.NewGate(credentials.token, kubernetes, s.Audience, s.Log)
	disconnect, err := s.connect(ctx, &options)
	if err != nil {
		return err
	}
	defer disconnect()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	server := New(options)
	if s.Browse != nil {
		return server.Serve(ctx, listener, func([]string, string) error {
			s.Browse("http://" + listener.Addr().String() + server.site.Invite(credentials.token()))
			return nil
		})
	}
	kubeconfig, scratch := s.Kubeconfig, ""
	if s.Client != nil || kubeconfig == "" && !waits {
		if scratch, err = os.MkdirTemp("", "kubewake-serve-"); err != nil {
			return fmt.Errorf("making a directory for the kubeconfig: %w; set TMPDIR", err)
		}
		defer os.RemoveAll(scratch)
	}
	if kubeconfig == "" && !waits {
		kubeconfig = filepath.Join(scratch, "kubeconfig")
	}
	err = server.Serve(ctx, listener, func(clusters []string, main string) error {
		logger := s.Log.With("address", "https://"+listener.Addr().String(), "clusters", strings.Join(clusters, ","))
		if kubeconfig != "" {
			if err := credentials.writeKubeconfig(kubeconfig, listener.Addr(), clusters, main); err != nil {
				return err
			}
			logger = logger.With("kubeconfig", kubeconfig)
		}
		logger.Info("serving the Kubernetes API")
		if s.Client == nil {
			return nil
		}
		// kubectl caches discovery by address, and would keep a directory for every free port.
		if err := s.Client([]string{"KUBECONFIG=" + kubeconfig, "KUBECACHEDIR=" + filepath.Join(scratch, "cache")}); err != nil {
			return err
		}
		return errClientDone
	})
	if errors.Is(err, errClientDone) {
		return nil
	}
	return err
}

// connect gives the options their logs.
func (s *Service) connect(ctx context.Context, o *Options) (disconnect func(), err error) {
	o.Reader = log.Reader{Selection: log.Selection{Prefix: s.Config.NATS.SubjectPrefix}, Logger: s.Log}
	o.Reach = func(ctx context.Context, r log.Reader, w state.Window) (log.Reader, error) {
		if s.Alone {
			r.Log = nil
		}
		return archive.Reach(ctx, s.Config.Archive, r, w)
	}
	if s.Alone {
		o.Reader.Cluster, o.Connected = s.Config.Cluster, func() bool { return true }
		o.Reader, err = o.Reach(ctx, o.Reader, state.Window{Since: time.Now()})
		return func() {}, err
	}
	var conn *nats.Conn
	if o.Waits {
		conn, err = natsconn.Service(s.Config.NATS, s.Log)
	} else {
		conn, err = natsconn.Command(ctx, s.Config.NATS)
	}
	if err != nil {
		return nil, err
	}
	if o.Reader.Log, err = natsconn.Stream(conn, s.Config.NATS); err != nil {
		conn.Close()
	}
	o.Connected = conn.IsConnected
	return conn.Close, err
}
