import { countMessages } from '../../core/claims.js';
import type { Claim, ClaimRequest } from '../../core/connector.js';
import type { ResolvedHandlerOptions } from './options.js';

/** Claim ahead what the handlers get through in this time. */
const HORIZON_MS = 60;
const MAX_AHEAD = 16_000;
const MAX_HELD_BYTES = 16 * 1024 * 1024;
const SMOOTHING = 0.1;
const MIN_START_SLACK_MS = 15;
/** Between this process's last look at the clock and the handler's first line. */
const START_MARGIN_MS = 10;

type Budget = Pick<ClaimRequest, 'maxMessages' | 'maxPartitions' | 'maxPerPartition' | 'fill' | 'rateLimit'>;

/** Sizes claims: thousands of messages for a fast handler, and only what can start now for a slow one. */
export class Prefetch {
  private readonly batchSize: number;
  private callMs = 2 * HORIZON_MS;
  /** Fewer, longer runs cost the store less, so this shrinks while claims still fill up. */
  private partitions = 0;
  /** How long after it was asked for a rate-limited claim may still start. */
  startSlackMs = MIN_START_SLACK_MS;

  constructor(private readonly options: ResolvedHandlerOptions) {
    this.batchSize = options.batch?.size ?? 1;
  }

  recordCall(elapsedMs: number): void {
    this.callMs += SMOOTHING * (elapsedMs - this.callMs);
  }

  /** Calls that have not ended are slow, which `recordCall` cannot know yet. */
  recordStall(): void {
    this.callMs = Math.max(this.callMs, 2 * HORIZON_MS);
  }

  recordClaim(budget: Budget, claim: Claim, now: number): void {
    if (countMessages(claim.runs) >= budget.maxMessages) this.partitions = Math.floor(claim.runs.length * 0.75);
    else if (claim.runs.length >= budget.maxPartitions) this.partitions = claim.runs.length * 4;
    this.startSlackMs = Math.max(MIN_START_SLACK_MS, 2 * (now - claim.requestedAt), this.startSlackMs * 0.9);
  }

  /**
   * What to claim now, if anything.
   * @param freeSlots Slots that nothing held can fill.
   */
  budget(freeSlots: number, unstarted: number, heldBytes: number): Budget | undefined {
    const { concurrency, rateLimit, batch } = this.options;
    const { batchSize } = this;
    const callsAhead = rateLimit ? 0 : Math.floor(HORIZON_MS / Math.max(this.callMs, 0.001));
    const target = Math.min(callsAhead * concurrency * batchSize, MAX_AHEAD);
    if (freeSlots === 0 && (unstarted >= target / 2 || heldBytes >= MAX_HELD_BYTES)) return undefined;

    const ahead = heldBytes < MAX_HELD_BYTES ? Math.max(target - unstarted, 0) : 0;
    const maxMessages = Math.min(freeSlots * batchSize + ahead, Math.max(MAX_AHEAD, batchSize, concurrency));
    return {
      maxMessages,
      maxPartitions: Math.min(maxMessages, Math.max(this.partitions, 2 * concurrency * batchSize)),
      maxPerPartition: Math.max(callsAhead, 1) * batchSize,
      fill: batch?.waitMs ? batch : undefined,
      rateLimit: rateLimit && { ...rateLimit, slackMs: this.startSlackMs + START_MARGIN_MS },
    };
  }
}
