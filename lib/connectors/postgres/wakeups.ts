import type { Database } from './database.js';
import type { Hint } from './notifier.js';

/** Above this many different watches on a queue, one probe is cheaper than a claim for each. */
const MAX_DIRECT_WAKES = 8;
const POLL_LOOKAHEAD_MS = 1000;

type Target = [queue: string, group: string, partition: string | null];

interface Line {
  target: Target;
  /** Oldest first. Only the first is woken; it wakes the next if it finds work. */
  parked: Set<() => void>;
}

interface WatchedQueue {
  wakes: number;
  watchers: number;
  lines: Map<string, Line>;
  probing: boolean;
  unsubscribe(): void;
}

export interface Watch {
  /** Resolves when work may be ready, at once if a hint came since the last wait, or on the timeout or abort. */
  wait(timeoutMs: number, signal: AbortSignal | undefined): Promise<void>;
  /** @param wakeNext The watcher found work, so there may be more; or it left without looking. */
  end(wakeNext: boolean): void;
}

const topicOf = (queue: string) => `queue:${queue}`;
const wakeFirst = (line: Line | undefined) => line?.parked.values().next().value?.();

/** Parks claims that found nothing. They hold no connection, and share one poll behind the hints. */
export class Wakeups {
  private readonly queues = new Map<string, WatchedQueue>();

  constructor(private readonly database: Database) {
    database.everyTick(() => this.probe([...this.queues.values()]));
  }

  /**
   * Tells consumers in every process that the queue may have work.
   * @param carried A commit has told the other processes.
   */
  wake(queue: string, carried = false): void {
    this.database.notify(topicOf(queue), carried);
  }

  hintToCarry(queue: string): Hint | undefined {
    return this.database.hintToCarry(topicOf(queue));
  }

  /** Begin before the first claim, so that no hint falls between it and the wait. */
  watch(target: Target): Watch {
    const [name, group, partition] = target;
    const queue = this.queues.get(name) ?? this.follow(name);
    const key = partition === null ? group : `${group}\n${partition}`;
    let seenWakes = queue.wakes;
    queue.watchers++;
    return {
      wait: async (timeoutMs, signal) => {
        if (seenWakes === queue.wakes && !signal?.aborted) await park(queue.lines, key, target, timeoutMs, signal);
        seenWakes = queue.wakes;
      },
      end: (wakeNext) => {
        if (wakeNext) wakeFirst(queue.lines.get(key));
        if (--queue.watchers > 0) return;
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
      if (queue.lines.size <= MAX_DIRECT_WAKES) queue.lines.forEach(wakeFirst);
      else void this.probeUntilCurrent(queue);
    });
    const queue: WatchedQueue = { wakes: 0, watchers: 0, lines: new Map(), probing: false, unsubscribe };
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
    const lines = queues.flatMap((queue) => [...queue.lines.values()]);
    if (lines.length === 0) return;
    try {
      const watches = lines.map((line) => line.target);
      const ready = await this.database.call<number[]>('find_ready', { watches, withinMs: POLL_LOOKAHEAD_MS });
      for (const index of ready) wakeFirst(lines[index]);
    } catch {
      // The claims meet the failure themselves, so that it does not look like an empty queue.
      lines.forEach(wakeFirst);
    }
  }
}

function park(lines: Map<string, Line>, key: string, target: Target, timeoutMs: number, signal?: AbortSignal) {
  const line = lines.get(key) ?? { target, parked: new Set() };
  lines.set(key, line);
  return new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      line.parked.delete(wake);
      if (line.parked.size === 0) lines.delete(key);
      resolve();
    };
    const timer = setTimeout(wake, timeoutMs);
    signal?.addEventListener('abort', wake);
    line.parked.add(wake);
  });
}
