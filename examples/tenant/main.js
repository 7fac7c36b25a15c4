// Mirrors one namespace, and prints each change as a line of JSON.
//
//   NATS_USER=shop NATS_PASSWORD=... node main.js prod shop TENANT_prod_shop

import { setTimeout as sleep } from "node:timers/promises";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Mirror } from "./mirror.js";

const [cluster, namespace, name = `KUBEWAKE_${cluster}`] = process.argv.slice(2);
if (!namespace) {
  console.error("usage: node main.js CLUSTER NAMESPACE STREAM, with NATS_URL, NATS_USER and NATS_PASSWORD set");
  process.exit(2);
}

try {
  const connection = await connect({
    servers: process.env.NATS_URL,
    user: process.env.NATS_USER,
    pass: process.env.NATS_PASSWORD,
    // With an inbox of its own, no other tenant can see this one's replies.
    inboxPrefix: `_INBOX_${process.env.NATS_USER}`,
    maxReconnectAttempts: -1,
  });
  const manager = await jetstreamManager(connection, { checkAPI: false });
  const mirror = new Mirror({ manager, name }, (change) => console.log(JSON.stringify(change)));

  // A mistake can look like an outage, so until the first sync an error is waited out for only a minute.
  const patience = Date.now() + 60_000;
  let worked = false;
  for (;;) {
    try {
      await mirror.follow(`k8s.${cluster}.*.${namespace}.*`, () => {
        worked = true;
        console.error("caught up");
      });
    } catch (error) {
      const denied = /permissions violation/i.test(String(error));
      if (connection.isClosed() || (!worked && (denied || Date.now() > patience))) throw error;
      console.error(`rebuilding: ${error}`);
      await sleep(1000);
    }
  }
} catch (error) {
  console.error(`cannot read namespace ${namespace} from stream ${name}: ${error}`);
  process.exit(1);
}
