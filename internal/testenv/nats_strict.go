package testenv

import "fmt"

// The limits of [StrictNATS].
const (
	// StrictConsumers is how many consumers a stream may have.
	StrictConsumers = 8
	// StrictStreamBytes is the most that a stream's max_bytes may be. Every stream must set one.
	StrictStreamBytes = 32 << 20
	// StrictPayload is the largest message.
	StrictPayload = 128 << 10
)

// StrictNATS is a [NATSOptions] Config with every limit of the server and the account set low.
// Clients need no login. It needs NATS 2.12 or later, so give it a Version.
var StrictNATS = fmt.Sprintf(`
max_payload: %d
max_pending: 8MB
max_control_line: 2048
jetstream {
	max_file_store: 256MB, max_memory_store: 1MB, max_buffered_msgs: 200
	limits {
		max_request_batch: 100, max_ack_pending: 50, max_ha_assets: 2, duplicate_window: 10s
		batch {max_msgs: 40, max_inflight_per_stream: 1, max_inflight_total: 2, timeout: 2s}
	}
}
accounts {
	STRICT {
		users: [{user: strict, password: strict}]
		limits {max_connections: 32, max_subscriptions: 64}
		jetstream {
			max_file: 128MB, max_mem: 1MB, max_streams: 3, max_consumers: %d, max_ack_pending: 50
			max_bytes_required: true, disk_max_stream_bytes: %d
		}
	}
}
no_auth_user: strict
`, StrictPayload, StrictConsumers, StrictStreamBytes)

// StartStrictNATS starts one server with [StrictNATS]. A bridge on it must set nats.stream.maxBytes.
func StartStrictNATS(t TB) *NATS {
	t.Helper()
	return StartNATSWith(t, NATSOptions{Config: StrictNATS, Version: "v2.15.3"})
}
