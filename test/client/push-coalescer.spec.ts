import { jest } from '@jest/globals';
import { range } from '../contract/test-queue.js';
import { useStore } from '../ops/support.js';

describe('group commit', () => {
  const t = useStore();

  /** Makes the calls in one tick, and resolves to the number of calls in each flush. */
  async function flushesOf(calls: number, bodyLength: number): Promise<number[]> {
    const connection = t.connect();
    await connection.open();
    const push = jest.spyOn(connection.connector, 'push');
    const bodies = range(calls).map((n) => String(n).padEnd(bodyLength, '.'));
    await Promise.all(bodies.map((body) => t.queue.through(connection).push('key', [body])));
    expect(await t.queue.drain()).toEqual(bodies);
    return push.mock.calls.map(([, flush]) => flush.length);
  }

  it('sends small calls together', async () => {
    expect(await flushesOf(100, 10)).toEqual([100]);
  });

  it('sends a large flush as two halves, in order', async () => {
    expect(await flushesOf(11, 100_000)).toEqual([5, 6]);
  });

  it('never splits one call', async () => {
    expect(await flushesOf(1, 1_000_000)).toEqual([1]);
  });

  it('starts a new flush at 4 MiB', async () => {
    expect(await flushesOf(9, 1_000_000)).toEqual([4, 4, 1]);
  });
});
