import { AsyncLocalStorage } from 'node:async_hooks';
import { InvalidInputError } from '../../core/errors.js';
import type { QueueContext } from '../queue-context.js';
import type { QueueLink } from '../queue-link.js';

// Telling a handler's own `send` from any other needs AsyncLocalStorage, which before Node 24 slows every promise in
// the process. There, a process that handles this many ordered messages with no partitioned `send` stops paying for
// it, until it makes one.
const TRIAL_DELIVERIES = 1000;

interface RunningHandler {
  link: QueueLink;
  /** Cleared at the end, since timers that a handler started keep its async context. */
  context: QueueContext | undefined;
}

const current = new AsyncLocalStorage<RunningHandler>();
let deliveriesLeft = Number.parseInt(process.versions.node) >= 24 ? Infinity : TRIAL_DELIVERIES;
let running = 0;

export function isWatching(): boolean {
  return deliveriesLeft > 0;
}

/** `run` must not throw, only reject. */
export function runWatched<Result>(
  link: QueueLink,
  context: QueueContext,
  run: () => Promise<Result>,
): Promise<Result> {
  const handler: RunningHandler = { link, context };
  deliveriesLeft--;
  running++;
  const result = current.run(handler, run);
  const end = () => {
    handler.context = undefined;
    if (--running === 0 && !isWatching()) current.disable();
  };
  // Beside the caller's own reaction instead of before it, which would cost every ordered message a further promise.
  result.then(end, end);
  return result;
}

/** Throws if the caller is a handler that holds the partition, which could not deliver the request until it ends. */
export function refuseOwnPartition(link: QueueLink, queue: string, partition: string): void {
  deliveriesLeft = Infinity;
  const handler = current.getStore();
  if (handler?.context?.queue !== queue || !handler.context.batch.some((each) => each.partition === partition)) return;
  if (handler.link.connection.connector.description !== link.connection.connector.description) return;
  throw new InvalidInputError(
    `send() would wait for ever: this handler holds its own partition "${partition}" of "${queue}". ` +
      'Use enqueue(), or another partition.',
  );
}
