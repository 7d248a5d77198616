import { countMessages } from '../../core/claims.js';
import type { ClaimRequest, Run } from '../../core/connector.js';

/**
 * A partition costs the store the same to lease for one message as for ten. Consumers that have caught up over many
 * partitions therefore rest before their next claim, which makes runs longer from about 10,000 partitions a second.
 */
const MANY_PARTITIONS = 50;
const MS_PER_PARTITION = 0.1;
const MAX_MS = 100;
const LONG_RUN = 8;
/** A claim for each message of a steady trickle would cost the store more than the pushes do. */
const TRICKLE = 16;
const TRICKLE_MS = 4;

type Limits = Pick<ClaimRequest, 'maxMessages' | 'maxPartitions'>;

export function isFull(limits: Limits, runs: readonly Run[]): boolean {
  return runs.length >= limits.maxPartitions || countMessages(runs) >= limits.maxMessages;
}

/**
 * How long waiting claims should hold back after one that was not full, so that more messages share the next.
 * @param steady More was pushed during the claim. If not, the producers may be waiting for these messages' results.
 */
export function restAfter(runs: readonly Run[], steady: boolean): number {
  const [partitions, messages] = [runs.length, countMessages(runs)];
  if (partitions >= MANY_PARTITIONS && messages < partitions * LONG_RUN) {
    return Math.min(partitions * MS_PER_PARTITION, MAX_MS);
  }
  return messages <= TRICKLE && steady ? TRICKLE_MS : 0;
}
