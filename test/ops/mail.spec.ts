import { jest } from '@jest/globals';
import type { Connection } from '../../lib/client/connection.js';
import type { PostgresConnector } from '../../lib/connectors/postgres/postgres-connector.js';
import { range } from '../contract/test-queue.js';
import { waitFor } from '../support/wait-for.js';
import { useStore } from './support.js';

describe('mail', () => {
  const t = useStore();
  const engine = (connection: Connection) => connection.connector as PostgresConnector;

  async function open(connection: Connection, mailbox: string, topics: string[] = []) {
    const texts: string[] = [];
    return { texts, close: await connection.connector.mail.open(mailbox, topics, (text) => texts.push(text)) };
  }

  it('stores 500 concurrent posts in one statement, and keeps their order and text', async () => {
    const { texts } = await open(t.connect(), 'remote');
    const sender = engine(t.connect());
    const calls = jest.spyOn(sender.database, 'call');
    const sent = range(500).map((n) => `${n}\0\ud800\n`);
    await Promise.all(sent.map((text) => sender.mail.post('remote', text, 60_000)));
    await waitFor(() => texts.length === 500);
    expect(texts).toEqual(sent);
    expect(calls.mock.calls.filter(([name]) => name === 'mail_send')).toHaveLength(1);
  });

  it('keeps the order of posts and broadcasts that share a statement', async () => {
    const receiver = t.connect();
    const [left, right] = [await open(receiver, 'left', ['both']), await open(receiver, 'right', ['both'])];
    const { mail } = t.connection.connector;
    await Promise.all([
      mail.post('left', '1', 60_000),
      mail.post('right', '2', 60_000),
      mail.post('left', '3', 60_000),
      mail.broadcast('both', '4'),
      mail.post('left', '5', 60_000),
      mail.post('left', '6', 50_000),
      mail.post('left', '7', 60_000),
    ]);
    await waitFor(() => left.texts.length + right.texts.length === 8);
    expect([left.texts.join(''), right.texts.join('')]).toEqual(['134567', '24']);
  });

  it('hands over directly within a process', async () => {
    const connection = t.connect();
    const { texts } = await open(connection, 'local');
    void connection.connector.mail.post('local', 'now', 60_000);
    expect(texts).toEqual(['now']);
  });

  it('polls when notifications are lost', async () => {
    const { texts } = await open(t.connect(), 'deaf');
    const sender = engine(t.connect());
    jest.spyOn(sender.database, 'notify').mockImplementation(() => {});
    jest.spyOn(sender.database, 'hintToCarry').mockReturnValue(undefined);
    for (const count of [1, 2]) {
      await sender.mail.post('deaf', 'hello', 60_000);
      await waitFor(() => texts.length === count);
    }
    expect(texts).toEqual(['hello', 'hello']);
  });

  it('drops what expired', async () => {
    await t.connection.connector.mail.post('late', 'stale', 1);
    await t.queue.elapse(2);
    await t.connection.connector.mail.post('late', 'fresh', 60_000);
    const { texts } = await open(t.connect(), 'late');
    await waitFor(() => texts.length > 0);
    expect(texts).toEqual(['fresh']);
  });

  it('counts the mailboxes open on a topic, and renews a presence that lapsed', async () => {
    const { mail, database } = engine(t.connection);
    const [one, other] = [await open(t.connect(), 'one', ['news']), await open(t.connect(), 'other', ['news'])];
    expect(await mail.broadcast('news', 'first')).toBe(2);
    await waitFor(() => one.texts.length === 1 && other.texts.length === 1);
    await other.close();
    expect(await mail.broadcast('news', 'second')).toBe(1);
    await database.query(`DELETE FROM ${database.schema}.mail_presences`, []);
    await waitFor(() => mail.broadcast('news', 'third'));
    await waitFor(() => one.texts.length === 3);
    expect([one.texts, other.texts]).toEqual([['first', 'second', 'third'], ['first']]);
  });
});
