import type { Run } from '../../core/connector.js';
import { UNORDERED } from '../../core/envelope.js';
import { ConfigurationError } from '../../core/errors.js';
import type { Rows } from './driver.js';
import type { LineCodec } from './line-codec.js';

/** Reads the rows of `_chunks`. Throws if a message needs a key that this connection lacks. */
export function readRuns(rows: Rows, lines: LineCodec): Run[] {
  const runs: Run[] = [];
  let run: Run | undefined;
  let unordered: Run | undefined;
  let label = '';
  let attempts = 0;
  for (const [header, chunk] of rows as [string, string][]) {
    const offsetEnd = header.indexOf('\t');
    const labelStart = header.indexOf('\t', offsetEnd + 1) + 1;
    if (header.length - labelStart !== label.length || !header.endsWith(label)) {
      label = header.slice(labelStart);
      const [partition, partitionId, spent] = label.split('\t') as [string, string, string];
      run = partition === UNORDERED ? unordered : undefined;
      if (!run) runs.push((run = { partition, partitionId, messages: [] }));
      if (partition === UNORDERED) unordered = run;
      attempts = Number(spent);
    }

    const enqueuedAt = Number(header.slice(offsetEnd + 1, labelStart - 1));
    for (let offset = Number(header.slice(0, offsetEnd)), start = 0; start <= chunk.length; offset++) {
      const feed = chunk.indexOf('\n', start);
      const end = feed < 0 ? chunk.length : feed;
      const { id, meta, body, unreadable, lacksKey } = lines.decode(chunk.slice(start, end));
      if (lacksKey) throw new ConfigurationError(unreadable!);
      run!.messages.push({ id, meta, body, offset, enqueuedAt, attempts, unreadable });
      // An ordered partition counts attempts for its first message only.
      if (run !== unordered) attempts = 0;
      start = end + 1;
    }
  }
  unordered?.messages.sort((a, b) => a.offset - b.offset);
  return runs;
}
