// Package stream is the only code that reads a kubewake stream. The consumer package, the commands
// and the writer's restart all stand on it, so what it learns about NATS holds for each of them.
//
// It has four parts, each built on the one before:
//
//   - A [Cursor] gives stored messages in order. It keeps within the server's limits, and fails
//     with [ErrLost] rather than skip one.
//   - A [Reader] decodes them into events. It joins parts, and names a foreign message or a newer format.
//   - A fold turns events into each feed's state. It does no I/O, and is the one place
//     that checks floors, counters and digests.
//   - The views give the state now or at a time ([Read]), keep a copy of it ([Copy]), follow the
//     changes ([Reader.Subscribe]) and find an event's earlier form ([Reader.Earlier]).
//
// It reads through consumers alone. A direct get may be answered by a stale replica or mirror, and the reply
// to STREAM.MSG.GET is base64, which can pass max_payload and drop a leaf link. nats.go's ordered consumer
// is no use either: it resumes by sequence without saying so, also on a stream that was recreated.
//
// A "place" is a message's sequence in the JetStream stream, as opposed to its feed's [event.Sequence].
package stream
