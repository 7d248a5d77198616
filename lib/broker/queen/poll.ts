import { setMaxListeners } from 'node:events';
import { settleWhole } from '../../core/claims.js';
import type { Claim, ClaimRequest } from '../../core/connector.js';
import type { Envelope } from '../../core/envelope.js';
import { claimDeliverable } from './claims.js';
import type { QueenContext } from './queen-context.js';
import { toOptions } from './queue-options.js';

export type PollRequest = Omit<ClaimRequest, 'queue' | 'waitMs'>;

/** One pop's wait on any number of queues. It ends at the first claim, signal or failure, and keeps one claim at most. */
export class Poll {
  claimed: { queue: string; claim: Claim } | undefined;
  readonly signals: { queue: string; signal: Envelope }[] = [];
  private readonly controller = new AbortController();
  private readonly deadline: number;
  private readonly watches: Promise<void>[] = [];
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly context: QueenContext,
    private readonly request: PollRequest,
    waitMs: number,
    private readonly hangUp: AbortSignal,
  ) {
    this.deadline = performance.now() + waitMs;
    if (hangUp.aborted) this.end();
    else hangUp.addEventListener('abort', () => this.end());
  }

  get ended(): AbortSignal {
    return this.controller.signal;
  }

  get remainingMs(): number {
    return this.ended.aborted ? 0 : Math.max(Math.ceil(this.deadline - performance.now()), 0);
  }

  /** Waits on one more queue. The promise never rejects: `finish` does. */
  watch(queue: string, waitMs = this.remainingMs): Promise<void> {
    if (this.watches.length === 1) setMaxListeners(0, this.ended);
    const watch = this.claimFrom(queue, waitMs).catch((error: unknown) => this.fail(error));
    this.watches.push(watch);
    return watch;
  }

  fail(error: unknown): void {
    this.failure ??= { error };
    this.end();
  }

  /** Resolves when every watch has ended. A caller that has gone keeps no lease. */
  async finish(): Promise<void> {
    await Promise.all(this.watches);
    if (this.claimed && this.hangUp.aborted) {
      await this.release(this.claimed.queue, this.claimed.claim);
      this.claimed = undefined;
    }
    if (this.failure && !this.claimed && this.signals.length === 0) throw this.failure.error;
  }

  private end(): void {
    // A reason spares building a DOMException, with its stack, for every pop.
    this.controller.abort(null);
  }

  private async claimFrom(queue: string, waitMs: number): Promise<void> {
    if (this.ended.aborted) return;
    const claim = waitMs > 0 ? await this.wait(queue, waitMs) : await this.claim(queue, 0);
    if (!claim) return;
    if (this.claimed) return this.release(queue, claim);
    this.claimed = { queue, claim };
    this.end();
  }

  private async wait(queue: string, waitMs: number): Promise<Claim | undefined> {
    const unpark = this.context.polls.park(queue, (signal) => {
      this.signals.push({ queue, signal });
      this.end();
    });
    try {
      const size = this.request.maxMessages;
      const info = size > 1 ? (await this.context.recentQueues.fetch(queue))?.info : undefined;
      const fillMs = info ? toOptions(info.settings).minPopWaitTime : 0;
      if (fillMs === 0) return await this.claim(queue, waitMs);
      const claim = await this.claim(queue, waitMs, { size, waitMs: fillMs });
      return claim ?? (this.ended.aborted ? undefined : await this.claim(queue, 0));
    } finally {
      unpark();
    }
  }

  private claim(queue: string, waitMs: number, fill?: ClaimRequest['fill']): Promise<Claim | undefined> {
    return claimDeliverable(this.context.connection.connector, { ...this.request, queue, waitMs, fill }, this.ended);
  }

  private async release(queue: string, claim: Claim): Promise<void> {
    await this.context.connection.connector.settle(
      { queue, group: this.request.group },
      settleWhole(claim, 'released'),
    );
  }
}
