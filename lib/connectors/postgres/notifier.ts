import { createHash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Driver } from './driver.js';

/** The first hint goes at once; under load, later ones wait this long and share a statement. */
const SPACING_MS = 2;
const TIMEOUT_MS = 10_000;

export type Hint = [channel: string, payload: string];

/** Hints to the other processes on a store. Under load they follow the commit, as NOTIFY inside one serialises commits. */
export class Notifier {
  private readonly channel: string;
  private readonly origin = randomUUID();
  private readonly listeners = new Map<string, Set<() => void>>();
  private readonly pending = new Set<string>();
  private listening = false;
  private quietAt = 0;
  private sending: Promise<void> | undefined;

  constructor(
    private readonly driver: Driver,
    schema: string,
  ) {
    this.channel = `queue_${createHash('sha256').update(schema).digest('hex').slice(0, 24)}`;
  }

  /** A hint for a statement to send with its own commit, unless hints are coming thick. */
  toCarry(topic: string): Hint | undefined {
    return this.sending || performance.now() < this.quietAt ? undefined : [this.channel, this.origin + topic];
  }

  /** Listeners in this process hear it at once. The others have heard it already if it was `carried`. */
  notify(topic: string, carried: boolean): void {
    this.hear(topic);
    if (carried) {
      this.quietAt = performance.now() + SPACING_MS;
    } else {
      this.pending.add(topic);
      this.sending ??= this.send();
    }
  }

  /** The listener is also called when hints may have been missed. */
  on(topic: string, listener: () => void): () => void {
    if (!this.listening) this.listen();
    const listeners = this.listeners.get(topic) ?? new Set();
    this.listeners.set(topic, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.listeners.delete(topic);
    };
  }

  async flush(): Promise<void> {
    await this.sending;
  }

  private listen(): void {
    this.listening = true;
    this.driver.listen(this.channel, {
      notified: (payload) => {
        if (!payload.startsWith(this.origin)) this.hear(payload.slice(this.origin.length));
      },
      resumed: () => Array.from(this.listeners.keys()).forEach((topic) => this.hear(topic)),
    });
  }

  private hear(topic: string): void {
    this.listeners.get(topic)?.forEach((listener) => listener());
  }

  private async send(): Promise<void> {
    // Lets a consumer in this process get its claim out first.
    await new Promise(setImmediate);
    while (this.pending.size > 0) {
      const topics = JSON.stringify([...this.pending]);
      this.pending.clear();
      const sql = 'SELECT pg_notify($1, $2 || topic) FROM json_array_elements_text($3::json) topic';
      // Polling makes up for a hint that is lost.
      await this.driver.query(sql, [this.channel, this.origin, topics], TIMEOUT_MS).catch(() => undefined);
      await sleep(SPACING_MS);
    }
    this.sending = undefined;
  }
}
