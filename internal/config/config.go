// Package config reads and checks kubewake's configuration.
package config

import (
	"time"

	"github.com/kubewake/kubewake/event"
)

// Config is a checked configuration, with every default filled in.
type Config struct {
	Cluster        string
	MaxFeeds       int
	Kubernetes     Kubernetes
	NATS           NATS
	HTTP           HTTP
	Log            Log
	LeaderElection LeaderElection
	Attribution    Attribution
	Archive        Archive
	UI             UI
	Sources        []Source
	Routes         []Route
}

// Kubernetes says how to reach the API server.
type Kubernetes struct {
	Kubeconfig string
	Context    string
	List       ListMode
}

// ListMode is how feeds list.
type ListMode string

// The ways to list.
const (
	ListPaged     ListMode = "paged"
	ListStreaming ListMode = "streaming"
)

// NATS says how to reach the stream.
type NATS struct {
	// URL holds one or more addresses, separated by commas. Empty means the embedded server.
	URL           string
	SubjectPrefix string
	Domain        string
	InboxPrefix   string

	CredsFile    string
	NKeyFile     string
	Token        string
	TokenFile    string
	User         string
	Password     string
	PasswordFile string
	TLS          TLS

	Embedded Embedded
	Stream   Stream
}

// TLS says how the connection to NATS is secured.
type TLS struct {
	CAFile   string
	CertFile string
	KeyFile  string
	// HandshakeFirst starts TLS before the server has said anything, as a server with `handshake_first` expects.
	HandshakeFirst bool
}

// Embedded configures the server that `run` starts when there is no URL.
type Embedded struct {
	Listen string
	Dir    string
	// Size is how much of the volume is kubewake's, where the file system shows more. Zero is all.
	Size int64
}

// FitVolume is the value of a stream's MaxBytes that leaves the limit to the embedded server.
const FitVolume = -1

// Stream holds the stream settings that the bridge owns. A zero limit is no limit.
type Stream struct {
	Name     string
	Replicas int
	MaxAge   time.Duration
	MaxBytes int64
	Manage   bool
}

// HTTP configures the health and metrics listener.
type HTTP struct {
	Listen string
	Pprof  bool
}

// Log configures logging.
type Log struct {
	// Level is debug, info, warn or error.
	Level string
	// Format is text or json.
	Format string
}

// LeaderElection configures the Lease.
type LeaderElection struct {
	Enabled   bool
	Namespace string
}

// Source is one entry under `sources:`. Selectors are in their canonical string form.
type Source struct {
	Name             string
	Resource         string
	ExcludeResources []string

	Namespaces        []string
	ExcludeNamespaces []string
	// NamespaceSelector is nil when unset. An empty selector matches every namespace.
	NamespaceSelector *string
	LabelSelector     string
	FieldSelector     string
	Filter            string

	Keep          []string
	Drop          []string
	MetadataOnly  bool
	ManagedFields bool
	LastApplied   bool
	SecretData    bool
	SkipUnchanged bool
	Previous      bool
	Changes       bool
	// SecretAnnotations are the annotations of a Secret that keep their values, besides those known to be safe.
	SecretAnnotations []string

	Resync Resync
}

// Resync configures a source's resyncs. A zero interval is never.
type Resync struct {
	Mode     event.Mode
	Interval time.Duration
}
