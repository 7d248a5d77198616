import type { Failure, Settlement, Span } from '../core/connector.js';

/** Joins consecutive offsets. */
export function toSpans(offsets: readonly number[]): Span[] {
  const spans: Span[] = [];
  let span: Span | undefined;
  const inOrder = offsets.every((offset, index) => index === 0 || offset > offsets[index - 1]!);
  for (const offset of inOrder ? offsets : Float64Array.from(offsets).sort()) {
    if (span && offset <= span[1] + 1) span[1] = offset;
    else spans.push((span = [offset, offset]));
  }
  return spans;
}

/** Gathers verdicts on single messages into one settlement for each lease and partition, in order of first mention. */
export function toSettlements(
  items: readonly { leaseId: string; partition: string; offset: number; failure?: Failure }[],
): Settlement[] {
  const gathered = new Map<string, { leaseId: string; partition: string; offsets: number[]; failures: Failure[] }>();
  for (const { leaseId, partition, offset, failure } of items) {
    const key = `${leaseId}\n${partition}`;
    const entry = gathered.get(key) ?? { leaseId, partition, offsets: [], failures: [] };
    gathered.set(key, entry);
    if (failure) entry.failures.push(failure);
    else entry.offsets.push(offset);
  }
  return Array.from(gathered.values(), ({ offsets, ...rest }) => ({
    ...rest,
    completed: toSpans(offsets),
    released: [],
  }));
}
