import { jest } from '@jest/globals';
import type { PostgresConnector } from '../../../lib/connectors/postgres/postgres-connector.js';
import type { Harness } from '../harness.js';

export function describeHints(t: Harness): void {
  describe('the hint after a push', () => {
    /** Pushes on a new connection, and resolves to a `carried` flag for each hint that it gave. */
    async function hintsOf(partitions: string[]) {
      const connection = t.connect();
      await connection.open();
      const notify = jest.spyOn((connection.connector as PostgresConnector).database, 'notify');
      await Promise.all(partitions.map((partition) => t.queue.through(connection).push(partition, [partition])));
      return notify.mock.calls
        .filter(([topic]) => topic === `queue:${t.queue.name}`)
        .map(([, carried]) => carried !== undefined);
    }

    it('goes with the commit of a producer that has been quiet', async () => {
      expect(await hintsOf(['a'])).toEqual([true]);
    });

    it('is left out only while every partition is leased in every group', async () => {
      const audit = await t.queue.subscribe('audit', 'beginning');
      await t.queue.push('a', ['first']);
      const claim = await t.queue.claim();
      expect(await hintsOf(['a'])).toHaveLength(1);
      await audit.claim();
      expect(await hintsOf(['a'])).toHaveLength(0);
      expect(await hintsOf(['a', 'b'])).toHaveLength(1);
      await t.queue.complete(claim);
      expect((await t.queue.drain()).sort()).toEqual(['a', 'a', 'a', 'b']);
    });
  });
}
