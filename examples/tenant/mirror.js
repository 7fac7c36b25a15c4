// A live copy of one namespace, for a NATS user who may read nothing else.
// It follows "Reading a feed" in docs/messages.md, and needs the bridge to run feeds per namespace.

import { createHash } from "node:crypto";
import { lastMessage, readCurrent } from "./stream.js";

/** @typedef {import("@nats-io/jetstream").JsMsg} JsMsg */
/** @typedef {{namespace: string, name: string, uid: string, resourceVersion: string}} Ref */
/** @typedef {{subjects: string[], size: number, sha256: string}} Parts */
/** @typedef {{ref: Ref, object?: object, parts?: Parts, floor?: string, state?: string}} Data */
/** @typedef {{source: string, type: string, sequence?: string, data: Data, data_base64?: string}} CloudEvent */
/** @typedef {{ref: Ref, object: object, sequence: string}} Entry */
/** @typedef {{action: string, feed: string, ref: Ref, object?: object}} Change */

const TYPE = "io.kubewake.";
/** A bridge notices within 10 seconds that its stream was purged. */
const FEED_GRACE_MS = 15_000;

/** @param {string | Uint8Array} data */
const sha256 = (data) => createHash("sha256").update(data).digest();

/** @param {Ref} ref */
const digestOf = (ref) => sha256(`${ref.uid}/${ref.resourceVersion}`).readBigUInt64BE();

/** @param {string} sequence */
const counterOf = (sequence) => Number(sequence.split("-")[1]);

/** One feed, as a build has read it. */
class Feed {
  /** @type {Map<string, Entry>} */
  objects = new Map();
  digest = 0n;
  last = "";
  listed = false;
  resyncing = false;
  /** Whether it is listed and outside a resync, and the objects matched its last count and digest. */
  whole = false;

  /**
   * @param {string} name
   * @param {Entry} [entry] Left out, the object is removed.
   */
  set(name, entry) {
    const old = this.objects.get(name);
    if (old) this.digest ^= digestOf(old.ref);
    this.objects.delete(name);
    if (!entry) return;
    this.objects.set(name, entry);
    this.digest ^= digestOf(entry.ref);
  }

  /** @param {JsMsg} msg */
  matches(msg) {
    return (
      msg.headers?.get("Kubewake-Count") === String(this.objects.size) &&
      msg.headers.get("Kubewake-Digest") === this.digest.toString(16).padStart(16, "0")
    );
  }
}

export class Mirror {
  /** @type {Map<string, Map<string, Entry>>} The copy: by feed, then by name. */
  objects = new Map();
  /** @type {Map<string, Feed>} */
  #feeds = new Map();
  /** @type {Map<string, Buffer>} The latest parts, by subject. */
  #parts = new Map();
  #caughtUp = false;
  #stream;
  #onChange;

  /**
   * @param {import("./stream.js").Stream} stream
   * @param {(change: Change) => void} onChange
   */
  constructor(stream, onChange) {
    this.#stream = stream;
    this.#onChange = onChange;
  }

  /**
   * Builds the copy and follows the stream. It throws when the copy must be rebuilt: then call it again.
   * @param {string} filter Such as "k8s.prod.*.shop.*".
   * @param {() => void} onCaughtUp
   */
  async follow(filter, onCaughtUp) {
    this.#feeds.clear();
    this.#caughtUp = false;
    let grace;
    try {
      for await (const msg of readCurrent(this.#stream, filter)) {
        if (msg) {
          await this.#apply(msg);
          continue;
        }
        this.#caughtUp = true;
        for (const source of this.#feeds.keys()) this.#showAll(source);
        grace = setTimeout(() => this.objects.forEach((_, source) => this.#showAll(source)), FEED_GRACE_MS);
        onCaughtUp();
      }
    } finally {
      clearTimeout(grace);
    }
  }

  /** @param {JsMsg} msg */
  async #apply(msg) {
    const event = parse(msg);
    if (!event) return;
    const type = event.type.slice(TYPE.length);
    if (type === "feed.part") {
      this.#keepPart(msg.subject, event);
      return;
    }
    const { source, sequence = "" } = event;
    const feed = this.#feeds.get(source) ?? new Feed();
    this.#feeds.set(source, feed);
    if (sequence && this.#caughtUp && feed.last) {
      if (sequence <= feed.last) return;
      if (counterOf(sequence) !== counterOf(feed.last) + 1) throw new Error(`${source} has a hole after ${feed.last}`);
    }
    feed.last = sequence || feed.last;

    switch (type) {
      case "object.snapshot":
      case "object.added":
      case "object.modified": {
        if (source.endsWith("/_all")) throw new Error(`${source} covers all namespaces, and a tenant needs feeds per namespace`);
        const { ref, object } = await this.#join(event.data);
        if (object) feed.set(ref.name, { ref, object, sequence });
        if (this.#caughtUp) this.#show(source, ref.name, "swept");
        break;
      }
      case "object.deleted":
      case "object.released": {
        const { ref } = await this.#join(event.data);
        feed.set(ref.name);
        this.#show(source, ref.name, type.slice("object.".length));
        break;
      }
      case "resync.begin":
        feed.resyncing = true;
        break;
      case "resync.end":
        feed.resyncing = false;
        feed.listed = true;
        for (const [name, entry] of feed.objects) if (entry.sequence < (event.data.floor ?? "")) feed.set(name);
        break;
      case "feed.checkpoint":
        feed.listed ||= event.data.state === "watching" || event.data.state === "closed";
        break;
      default:
        return;
    }

    const wasWhole = feed.whole;
    feed.whole = feed.listed && !feed.resyncing && feed.matches(msg);
    if (!this.#caughtUp || feed.resyncing) return;
    if (feed.whole && !wasWhole) this.#showAll(source);
    // A difference that a build has just found is the stream's own. The feed's next resync mends it.
    if (!feed.whole && (wasWhole || type === "resync.end")) throw new Error(`${source} does not match its digest`);
  }

  /**
   * Brings a feed's part of the copy in line with the build. What was not seen stays while the feed is
   * incomplete, so that a recreated stream does not empty the copy while its bridge fills it again.
   * @param {string} source
   */
  #showAll(source) {
    const feed = this.#feeds.get(source);
    const old = !feed || feed.whole ? this.objects.get(source)?.keys() : undefined;
    for (const name of [...(old ?? []), ...(feed?.objects.keys() ?? [])]) this.#show(source, name, "swept");
  }

  /**
   * Brings one object of the copy in line with the build, and reports any difference.
   * @param {string} feed
   * @param {string} name
   * @param {string} removal What to call a removal.
   */
  #show(feed, name, removal) {
    const copy = this.objects.get(feed) ?? new Map();
    this.objects.set(feed, copy);
    const old = copy.get(name);
    const entry = this.#feeds.get(feed)?.objects.get(name);
    const same = old?.ref.uid === entry?.ref.uid;
    if (old && !same) {
      copy.delete(name);
      this.#onChange({ action: removal, feed, ref: old.ref });
    }
    if (!entry || entry === old) return;
    copy.set(name, entry);
    if (same && JSON.stringify([old.ref, old.object]) === JSON.stringify([entry.ref, entry.object])) return;
    this.#onChange({ action: same ? "modified" : "added", feed, ref: entry.ref, object: entry.object });
  }

  /**
   * @param {string} subject
   * @param {CloudEvent} event
   */
  #keepPart(subject, event) {
    // A first part starts another event. Whatever is dropped too soon is fetched again.
    if (subject.endsWith("-1")) this.#parts.clear();
    this.#parts.set(subject, Buffer.from(event.data_base64 ?? "", "base64"));
  }

  /**
   * Returns an event's whole data. If the stream has lost a part, that has no object.
   * @param {Data} data
   * @returns {Promise<Data>}
   */
  async #join(data) {
    if (!data.parts) return data;
    const pieces = [];
    for (const subject of data.parts.subjects) pieces.push(this.#parts.get(subject) ?? (await this.#fetchPart(subject)));
    const whole = Buffer.concat(pieces);
    if (sha256(whole).toString("hex") === data.parts.sha256) return JSON.parse(whole.toString());
    console.error("the stream lacks parts of", JSON.stringify(data.ref.name));
    return data;
  }

  /** @param {string} subject */
  async #fetchPart(subject) {
    const msg = await lastMessage(this.#stream, subject);
    return Buffer.from((msg && parse(msg)?.data_base64) ?? "", "base64");
  }
}

/**
 * @param {JsMsg} msg
 * @returns {CloudEvent | undefined}
 */
function parse(msg) {
  try {
    /** @type {CloudEvent} */
    const event = msg.json();
    const named = !event.type.startsWith(`${TYPE}object.`) || event.data.ref.name;
    if (event.type.startsWith(TYPE) && event.source && named) return event;
  } catch {
    // Reported below.
  }
  console.error("skipping a message that is not kubewake's, on", JSON.stringify(msg.subject));
}
