import type { StartPosition, Subscription } from './connector.js';
import type { Envelope, OutgoingMessage, StoredMessage } from './envelope.js';
import type { QueueSettings, QueueSettingsChange } from './queue-settings.js';

// Everything here is plain JSON, so that it can cross HTTP unchanged. Times are epoch milliseconds.

export interface PageRequest {
  limit: number;
  /** The `next` of the page before. */
  after?: string;
}

export interface Page<Item> {
  items: Item[];
  next: string | undefined;
}

export interface QueueInfo {
  id: string;
  name: string;
  createdAt: number;
  paused: boolean;
  settings: QueueSettings;
  /** The groups that `stats` would list. */
  groups: string[];
}

export interface GroupStats {
  group: string;
  createdAt: number;
  from: StartPosition;
  paused: boolean;
  /** Messages that the group has not settled, leased ones included. */
  depth: number;
  leased: number;
  /** Partitions that have such messages. */
  pendingPartitions: number;
  oldestAgeMs: number | null;
  blocked: number;
  retrying: number;
  dead: number;
  /** Totals since the group was created. */
  completed: number;
  failed: number;
}

export interface QueueStats {
  queue: string;
  paused: boolean;
  /** Total since the queue was created. */
  pushed: number;
  /** Messages that some group has not settled, or that no group reads yet. Delayed ones are included. */
  unconsumed: number;
  delayed: number;
  /** Messages that a database crash took from the memory tier. */
  lost: number;
  /** The queue's own cursor is listed if it was ever read, or if there is no other group. */
  groups: GroupStats[];
}

export type PartitionState = 'idle' | 'ready' | 'leased' | 'retrying' | 'blocked' | 'paused';

export interface PartitionInfo {
  partition: string;
  partitionId: string;
  state: PartitionState;
  /** The offset of the last message pushed, and of the last that the group is past. */
  lastOffset: number;
  cursor: number;
  depth: number;
  leased: number;
  /** The first message that the group has not settled. */
  head: { id: string; offset: number; enqueuedAt: number } | null;
  attempts: number;
  lastError: string | null;
  nextAttemptAt: number | null;
  leaseOwner: string | null;
  leaseExpiresAt: number | null;
}

export interface PartitionQuery extends Subscription, PageRequest {
  /** `pending` is every state but `idle`. Without a state, partitions come by name; with one, most delayed first. */
  state?: PartitionState | 'pending';
  prefix?: string;
}

export interface DeadLetterRecord extends Envelope, Subscription {
  deadLetterId: string;
  partition: string;
  partitionId: string;
  error: string;
  stack: string | null;
  attempts: number;
  enqueuedAt: number;
  failedAt: number;
  unreadable?: string;
}

export interface DeadLetterFilter {
  queue: string;
  group?: string;
  partition?: string;
  messageId?: string;
  deadLetterIds?: string[];
}

export interface DelayedRecord extends Envelope {
  partition: string;
  dueAt: number;
}

export interface ScheduleDefinition {
  queue: string;
  /** Unique within the queue. */
  name: string;
  cron: string;
  timeZone: string;
  /** Each tick pushes this under a new id. */
  message: Pick<OutgoingMessage, 'partition' | 'body' | 'bodyBytes' | 'meta'>;
}

export interface ScheduleRecord extends ScheduleDefinition {
  nextAt: number;
  lastAt: number | null;
}

/** A queue, one of its groups, or a partition (of one group, or of all). */
export interface Scope {
  queue: string;
  group?: string;
  partition?: string;
}

export interface StoreHealth {
  now: number;
  /** The age of the oldest snapshot or transaction in the database. An old one slows hot partitions. */
  oldestSnapshotAgeMs: number | null;
}

/** Inspection and repair. A queue or group that must exist and does not gives `NotFoundError`. */
export interface StoreAdmin {
  health(): Promise<StoreHealth>;

  /** Creates the queue if need be. */
  configureQueue(queue: string, change: QueueSettingsChange): Promise<QueueInfo>;
  getQueue(queue: string): Promise<QueueInfo | undefined>;
  listQueues(filter: { prefix?: string }): Promise<QueueInfo[]>;
  /** Resolves to whether it existed. */
  deleteQueue(queue: string): Promise<boolean>;
  /** Deletes every message, keeping settings, groups and dead letters. Resolves to how many were unconsumed. */
  clearQueue(queue: string): Promise<number>;
  stats(filter: { queue?: string; prefix?: string }): Promise<QueueStats[]>;

  /** Resolves to whether it existed. */
  deleteGroup(subscription: Subscription): Promise<boolean>;
  /** Ends leases and forgets retries. Resolves to the number of partitions moved. */
  seek(target: Subscription & { partition?: string }, to: StartPosition): Promise<number>;
  /** How many messages that seek would deliver again, and pass over. */
  previewSeek(
    target: Subscription & { partition?: string },
    to: StartPosition,
  ): Promise<{ replayed: number; skipped: number }>;
  setPaused(scope: Scope, paused: boolean): Promise<void>;
  /** Makes retrying and blocked messages ready. Resolves to how many. */
  retryNow(scope: Scope): Promise<number>;
  /** Dead-letters the head of a partition, or the unordered message at `offset`. Resolves to how many. */
  skip(target: Subscription & { partition: string; offset?: number }): Promise<number>;

  listPartitions(query: PartitionQuery): Promise<Page<PartitionInfo>>;
  getPartition(target: Subscription & { partition: string }): Promise<PartitionInfo | undefined>;
  /** Reads without leasing. May return fewer than `limit` messages when they are large. With `group`, only what it has not settled. */
  peek(query: {
    queue: string;
    partition: string;
    fromOffset: number;
    limit: number;
    group?: string;
  }): Promise<StoredMessage[]>;

  /** Newest first. */
  deadLetters(query: DeadLetterFilter & PageRequest): Promise<Page<DeadLetterRecord>>;
  countDeadLetters(filter: DeadLetterFilter): Promise<number>;
  /** Moves up to `limit`, oldest first, to the tails of their partitions, for the failing group only unless told. */
  replayDeadLetters(filter: DeadLetterFilter, options: { limit: number; toAllGroups?: boolean }): Promise<number>;
  purgeDeadLetters(filter: DeadLetterFilter, options: { limit: number }): Promise<number>;

  /** Soonest first. */
  listDelayed(query: { queue: string } & PageRequest): Promise<Page<DelayedRecord>>;
  cancelDelayed(target: { queue: string; id: string; partition?: string }): Promise<number>;

  putSchedule(schedule: ScheduleDefinition): Promise<ScheduleRecord>;
  listSchedules(filter: { queue?: string }): Promise<ScheduleRecord[]>;
  deleteSchedule(target: { queue: string; name: string }): Promise<boolean>;
}
