// Package consumer reads a kubewake stream.
//
//   - [Subscribe] calls a handler with each event, in order.
//   - A [Mirror] is a live copy of the objects, in memory.
//   - A [Reconciler] keeps such a copy in a [Store] of your own.
//
// All three take a [Selection], join the parts of large objects, outlast NATS restarts and recreated streams,
// and work on a hub stream that holds several clusters. They log and skip a message that is not kubewake's,
// and ignore types and fields that they do not know.
//
// They stop with an error if the stream is missing at the start ([jetstream.ErrStreamNotFound]), if a subject is denied
// ([nats.ErrPermissionViolation]), if the connection is closed for good ([nats.ErrConnectionClosed]),
// and on [ErrUnknownCluster] and [ErrNewerFormat]. Connect with nats.MaxReconnects(-1) to outlast any outage.
// At the start they wait out an outage for only a minute, since a mistake can look like one.
package consumer
