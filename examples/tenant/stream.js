// Reading with one filter subject and no stream info, which is all that a tenant may do.
// The client's ordered consumer asks for stream info, and would not notice a recreated stream.

import { randomUUID } from "node:crypto";
import { AckPolicy, DeliverPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";

/** @typedef {import("@nats-io/jetstream").JsMsg} JsMsg */
/** @typedef {{manager: import("@nats-io/jetstream").JetStreamManager, name: string}} Stream */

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
  let delivered = 0;
  let caughtUp = false;
  for (;;) {
    if (info.delivered.consumer_seq !== delivered) throw new Error("a delivery did not arrive");
    if (!caughtUp && info.num_pending === 0) {
      caughtUp = true;
      yield null;
    }
    for await (const msg of await consumer.fetch({ max_messages: 50, expires: 2000 })) {
      if (msg.info.deliverySequence !== ++delivered) throw new Error("a delivery did not arrive");
      yield msg;
      if (!caughtUp && msg.info.pending === 0) {
        caughtUp = true;
        yield null;
      }
    }
    // This fails if the consumer is gone, as it is when the stream was recreated.
    info = await consumer.info();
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
