import type { PushVerdict } from '../../core/connector.js';
import type { OutgoingMessage } from '../../core/envelope.js';
import { MessageSizeError, QueueFullError, type QueueError } from '../../core/errors.js';
import type { LineCodec } from './line-codec.js';

/** A claim reads whole segments, so this bounds what a small claim wastes. */
const SEGMENT_LENGTH = 65_536;
/** No line holds it. */
const SEGMENT_SEPARATOR = '\x1e';
const NOT_ASCII = /[^ -~]/;
const NO_DUPLICATES: readonly number[] = Object.freeze([]);

type Calls = readonly (readonly OutgoingMessage[])[];

export type Refusal = { reason: 'size'; size: number; limit: number } | { reason: 'full'; limit: number };

export interface PushAnswer {
  resend?: 'encryption' | 'messages';
  /** Absent: the caller has yet to tell waiting consumers. */
  hint?: 'sent' | 'needless';
  refusals?: (Refusal & { call: number })[];
  /** Positions in the whole flush, from 1. */
  duplicates?: number[];
}

export function isPlain(calls: Calls): boolean {
  return calls.every((call) => call.every((message) => !message.deduplicate && !message.delayMs && !message.dueAt));
}

interface PackedPartition {
  name: string;
  /** Compares as the name's UTF-8 bytes do, which is the order in which the store locks partitions. */
  sortKey: string;
  total: number;
  segments: { count: number; text: string }[];
}

const toSortKey = (name: string) => (NOT_ASCII.test(name) ? Buffer.from(name).toString('latin1') : name);
const arrayLiteral = (numbers: number[]) => `{${numbers.join()}}`;

/** The arguments of `push_segments`, which include a `segment_layout`. */
export function toSegments(calls: Calls, codec: LineCodec, encrypted: boolean) {
  const byName = new Map<string, PackedPartition>();
  let total = 0;
  let smallest = Infinity;
  let largest = 0;
  for (const call of calls) {
    total += call.length;
    for (const message of call) {
      const { partition: name, bodyBytes } = message;
      let partition = byName.get(name);
      if (!partition) byName.set(name, (partition = { name, sortKey: toSortKey(name), total: 0, segments: [] }));
      const line = codec.encode(message, encrypted);
      const segment = partition.segments.at(-1);
      if (segment && segment.text.length + line.length < SEGMENT_LENGTH) {
        segment.text += `\n${line}`;
        segment.count++;
      } else {
        partition.segments.push({ count: 1, text: line });
      }
      partition.total++;
      if (bodyBytes < smallest) smallest = bodyBytes;
      if (bodyBytes > largest) largest = bodyBytes;
    }
  }
  const { layout, lines } = layOut([...byName.values()].sort((a, b) => (a.sortKey < b.sortKey ? -1 : 1)));
  return { args: { ...layout, encrypted, total, smallest, largest }, lines };
}

function layOut(partitions: readonly PackedPartition[]) {
  const slots: number[] = [];
  const counts: number[] = [];
  const behind: number[] = [];
  let lines = '';
  partitions.forEach(({ total, segments }, index) => {
    for (const { count, text } of segments) {
      lines += slots.length === 0 ? text : SEGMENT_SEPARATOR + text;
      slots.push(index + 1);
      counts.push(count);
      behind.push((total -= count));
    }
  });
  const layout = {
    partitions: partitions.map(({ name }) => `${name}\n`).join(''),
    totals: arrayLiteral(partitions.map(({ total }) => total)),
    slots: arrayLiteral(slots),
    counts: arrayLiteral(counts),
    behind: arrayLiteral(behind),
  };
  return { layout, lines };
}

/** The arguments of `push_messages`, as `_messages` reads them. */
export function toMessages(calls: Calls, codec: LineCodec, encrypted: boolean) {
  const messages: unknown[] = [];
  const lines: string[] = [];
  calls.forEach((call, index) => {
    for (const message of call) {
      const { partition, bodyBytes, deduplicate, id, delayMs, dueAt } = message;
      const fields = [index, partition, bodyBytes, deduplicate ? id : null];
      messages.push(delayMs || dueAt ? [...fields, delayMs ?? null, dueAt ?? null] : fields);
      lines.push(codec.encode(message, encrypted));
    }
  });
  return { args: { encrypted, messages }, lines: lines.join('\n') };
}

export function refusalError(queue: string, refusal: Refusal): QueueError {
  return refusal.reason === 'size'
    ? new MessageSizeError(refusal.size, refusal.limit)
    : new QueueFullError(queue, refusal.limit);
}

export function toVerdicts(queue: string, calls: Calls, { refusals = [], duplicates = [] }: PushAnswer): PushVerdict[] {
  let before = 0;
  let next = 0;
  const verdicts = calls.map((call): PushVerdict => {
    const first = next;
    const start = before + 1;
    before += call.length;
    while (next < duplicates.length && duplicates[next]! <= before) next++;
    return next === first ? NO_DUPLICATES : duplicates.slice(first, next).map((position) => position - start);
  });
  for (const refusal of refusals) verdicts[refusal.call] = refusalError(queue, refusal);
  return verdicts;
}
