// Reading with one filter subject and no stream info, which is all that a tenant may do.
// The client's ordered consumer asks for stream info, and would not notice a recreated stream.

import { randomUUID } from "node:crypto";
import { AckPolicy, DeliverPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";

/** @typedef {import("@nats-io/jetstream").JsMsg} JsMsg */
/** @typedef {{manager: import("@nats-io/jetstream").JetStreamManager, name: string}} Stream */

/** This many messages of 1 MiB stay below the 64 MiB that a server lets a client fall behind. */
const BATCH = 48;

/**
 * Yields the last message of each subject, then null, then each new message. It throws if it misses one.
 * @param {Stream} stream
 * @param {string} filter
 * @returns {AsyncGenerator<JsMsg | null>}
 */
export async function* readCurrent({ manager, name }, filter) {
  let info = await manager.consumers.add(name, {
    name: randomUUID(),
    filter_subject: filter,
    deliver_policy: DeliverPolicy.LastPerSubject,
    ack_policy: AckPolicy.None,
    inactive_threshold: nanos(60_000),
    mem_storage: true,
    num_replicas: 1,
  });
  const consumer = manager.jetstream().consumers.getConsumerFromInfo(info);
  const batch = Math.min(BATCH, info.config.max_batch || BATCH); // the server may allow less
  let delivered = 0;
  let caughtUp = false;
  for (;;) {
    if (info.delivered.consumer_seq !== delivered) throw new Error("a delivery did not arrive");
    if (!caughtUp && info.num_pending === 0) {
      caughtUp = true;
      yield null;
    }
    // Until it has caught up, the server may skip a message whenever a fetch ends early.
    // So there is no max_bytes, and such a fetch must be filled.
    const filled = delivered + batch;
    for await (const msg of await consumer.fetch({ max_messages: batch, expires: 5000 })) {
      if (msg.info.deliverySequence !== ++delivered) throw new Error("a delivery did not arrive");
      yield msg;
      if (!caughtUp && msg.info.pending === 0) {
        caughtUp = true;
        yield null;
      }
    }
    // This fails if the consumer is gone, as it is when the stream was recreated.
    info = await consumer.info();
    if (!caughtUp && delivered < filled && info.num_pending > 0) throw new Error("the server paused in the middle of the current state");
  }
}

/**
 * @param {Stream} stream
 * @param {string} subject
 * @returns {Promise<JsMsg | null>}
 */
export async function lastMessage(stream, subject) {
  for await (const msg of readCurrent(stream, subject)) return msg;
  return null;
}
