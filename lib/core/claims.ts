import type { Claim, Run, Settlement, Span } from './connector.js';

export function countMessages(runs: readonly Run[]): number {
  return runs.reduce((sum, run) => sum + run.messages.length, 0);
}

export function spanOf({ messages }: Run): Span {
  return [messages[0]!.offset, messages.at(-1)!.offset];
}

/** The settlements that complete a whole claim, or give it back untried. */
export function settleWhole({ leaseId, runs }: Claim, as: 'completed' | 'released'): Settlement[] {
  return runs.map((run) => ({
    leaseId,
    partition: run.partition,
    completed: [],
    failures: [],
    released: [],
    [as]: [spanOf(run)],
  }));
}
