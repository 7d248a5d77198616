import type { Database } from './database.js';
import type { Hint } from './notifier.js';

/** Above this many different watches on a queue, one probe is cheaper than a claim for each. */
const MAX_DIRECT_WAKES = 8;
export const POLL_LOOKAHEAD_MS = 1000;

type Target = [queue: string, group: string, partition: string | null];

interface Line {
  target: Target;
  /** Oldest first. Only the first is woken; it wakes the next if it finds work. */
  parked: Set<() => void>;
  /** Parked or claiming. */
  watchers: number;
  /** The last claim took all that it was allowed, so there may be work for many. Otherwise they look one at a time. */
  flowing: boolean;
}

interface WatchedQueue {
  wakes: number;
  lines: Map<string, Line>;
  probing: boolean;
  unsubscribe(): void;
}

/** `empty`: it looked, and nothing comes due before a poll would see it. `full`: it took all that it was allowed. */
export type WatchResult = 'empty' | 'full' | 'other';

export interface Watch {
  /** A like claim is waiting or still looking, and will wake this one if there is work. So this one need not look. */
  readonly isBehind: boolean;
  /** Call before each claim, which sees the work of every hint so far. */
  look(): void;
  /** Whether a hint has come since `look`. */
  isStale(): boolean;
  /** Resolves when work may be ready, at once if a hint came since `look`, or on the timeout or abort. */
  wait(timeoutMs: number, signal: AbortSignal | undefined): Promise<void>;
  end(result: WatchResult): void;
}

const topicOf = (queue: string) => `queue:${queue}`;
const wakeFirst = (line: Line) => line.parked.values().next().value?.();
/** One that is looking sees that a hint has come, and looks again or passes it on. */
const wakeUnlessLooking = (line: Line) => line.parked.size === line.watchers && wakeFirst(line);

/** Parks claims that found nothing. They hold no connection, and share one poll behind the hints. */
export class Wakeups {
  private readonly queues = new Map<string, WatchedQueue>();

  constructor(private readonly database: Database) {
    database.everyTick(() => this.probe([...this.queues.values()]));
  }

  /**
   * Tells consumers in every process that the queue may have work.
   * @param carried What a commit has told the other processes.
   */
  wake(queue: string, carried?: Hint): void {
    this.database.notify(topicOf(queue), carried);
  }

  hintToCarry(queue: string): Hint | undefined {
    return this.database.hintToCarry(topicOf(queue));
  }

  /**
   * Begin before the first claim, so that no hint falls between it and the wait.
   * @param key The same for claims on the target that would find the same work.
   */
  watch(target: Target, key: string): Watch {
    const [name] = target;
    const queue = this.queues.get(name) ?? this.follow(name);
    const line = queue.lines.get(key) ?? { target, parked: new Set(), watchers: 0, flowing: false };
    queue.lines.set(key, line);
    let seenWakes = queue.wakes;
    const isStale = () => seenWakes !== queue.wakes;
    return {
      look: () => void (seenWakes = queue.wakes),
      isStale,
      isBehind: line.watchers++ > 0 && !line.flowing && this.database.hearsHints,
      wait: async (timeoutMs, signal) => {
        line.flowing = false;
        if (!isStale() && !signal?.aborted) await park(line, timeoutMs, signal);
      },
      end: (result) => {
        line.flowing = result === 'full';
        if (result !== 'empty' || isStale()) wakeFirst(line);
        if (--line.watchers === 0) queue.lines.delete(key);
        if (queue.lines.size > 0) return;
        queue.unsubscribe();
        this.queues.delete(name);
      },
    };
  }

  wakeAll(): void {
    for (const { lines } of this.queues.values()) lines.forEach(({ parked }) => parked.forEach((wake) => wake()));
  }

  private follow(name: string): WatchedQueue {
    const unsubscribe = this.database.onNotify(topicOf(name), () => {
      queue.wakes++;
      if (queue.lines.size <= MAX_DIRECT_WAKES) queue.lines.forEach(wakeUnlessLooking);
      else void this.probeUntilCurrent(queue);
    });
    const queue: WatchedQueue = { wakes: 0, lines: new Map(), probing: false, unsubscribe };
    this.queues.set(name, queue);
    return queue;
  }

  private async probeUntilCurrent(queue: WatchedQueue): Promise<void> {
    if (queue.probing) return;
    queue.probing = true;
    for (let probed = -1; probed !== queue.wakes;) {
      probed = queue.wakes;
      await this.probe([queue]);
    }
    queue.probing = false;
  }

  private async probe(queues: WatchedQueue[]): Promise<void> {
    const lines = queues.flatMap((queue) => [...queue.lines.values()]).filter((line) => line.parked.size > 0);
    if (lines.length === 0) return;
    try {
      const watches = lines.map((line) => line.target);
      const ready = await this.database.call<number[]>('find_ready', { watches, withinMs: POLL_LOOKAHEAD_MS });
      for (const index of ready) wakeFirst(lines[index]!);
    } catch {
      // The claims meet the failure themselves, so that it does not look like an empty queue.
      lines.forEach(wakeFirst);
    }
  }
}

function park(line: Line, timeoutMs: number, signal: AbortSignal | undefined) {
  return new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      line.parked.delete(wake);
      resolve();
    };
    const timer = setTimeout(wake, timeoutMs);
    signal?.addEventListener('abort', wake);
    line.parked.add(wake);
  });
}
