import pg from 'pg';
import { LinkError, SqlError } from '../../lib/connectors/postgres/driver.js';
import { PgListener } from '../../lib/connectors/postgres/drivers/pg-listener.js';
import { serverSource } from '../../lib/connectors/postgres/drivers/server-sources.js';
import { ClientClosedError, ConfigurationError } from '../../lib/core/errors.js';
import { startProxy } from '../support/proxy.js';
import { describeOnPostgres, queryTestDatabase, TEST_DATABASE_URL } from '../support/stores.js';
import { waitFor } from '../support/wait-for.js';
import { recordingListener, recordingLogger, scalar, TIMEOUT_MS, useResources } from './support.js';

const resources = useResources();
const channel = `channel_${process.pid}`;

async function proxied() {
  const proxy = await startProxy(TEST_DATABASE_URL!);
  resources.defer(() => proxy.close());
  return { proxy, driver: resources.driver(proxy.url) };
}

function urlWith(name: string, value: string): string {
  const url = new URL(TEST_DATABASE_URL!);
  url.searchParams.set(name, value);
  return url.href;
}

function poolOfOne(config: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString: TEST_DATABASE_URL, max: 1, ...config });
  resources.defer(() => pool.end());
  return pool;
}

describeOnPostgres("the pg driver on the application's pool", () => {
  it('listens and queries with a pool of one, and leaves it open and as it was', async () => {
    const pool = poolOfOne();
    const driver = resources.driver(pool);
    const listener = recordingListener();
    driver.listen(channel, listener);
    await waitFor(() => listener.resumptions);
    await scalar(driver, `SELECT pg_notify($1, 'hello')`, channel);
    await waitFor(() => listener.payloads.includes('hello'));
    await driver.close();
    expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
    expect(pool.listenerCount('error')).toBe(0);
  });

  it("ignores the pool's type parsers", async () => {
    const driver = resources.driver(poolOfOne({ types: { getTypeParser: () => () => 'spoiled' } as any }));
    expect(await driver.query(`SELECT 'a', 1::bigint, '[]'::jsonb`, [], TIMEOUT_MS)).toEqual([['a', '1', '[]']]);
  });

  it("works while the application holds the whole pool, with the pool's hooks, and keeps no slot", async () => {
    const pool = poolOfOne({ onConnect: (client) => client.query(`SET work_mem = '7MB'`) });
    const [held, driver] = [await pool.connect(), resources.driver(pool)];
    await expect(driver.query('SELECT 1', [], 20)).rejects.toMatchObject({ sent: false });
    const answers = await Promise.all([1, 2, 3].map(() => scalar(driver, 'SHOW work_mem')));
    expect(answers).toEqual(['7MB', '7MB', '7MB']);
    held.release();
    await waitFor(() => pool.idleCount === 1 && pool.waitingCount === 0);
  });

  it('survives the death of an idle connection, though the application hears no errors', async () => {
    const pool = poolOfOne();
    const driver = resources.driver(pool);
    await queryTestDatabase('SELECT pg_terminate_backend($1)', [await scalar(driver, 'SELECT pg_backend_pid()')]);
    await waitFor(() => pool.totalCount === 0);
    expect(await scalar(driver, 'SELECT 1')).toBe('1');
  });
});

describeOnPostgres("the pg driver's transactions", () => {
  it('sends nothing extra when the default is READ COMMITTED', async () => {
    const { proxy, driver } = await proxied();
    for (let n = 0; n < 3; n++) await scalar(driver, 'SELECT $1::int', n);
    expect(proxy.sent().match(/current_setting|BEGIN|COMMIT|SET/g)).toEqual(['current_setting']);
  });

  it("prepares a statement once on its own connection, and never on the application's", async () => {
    const sql = `SELECT count(*) FROM pg_prepared_statements`;
    const [own, borrowing] = [resources.driver(TEST_DATABASE_URL!), resources.driver(poolOfOne())];
    for (let n = 0; n < 3; n++) expect([await scalar(own, sql), await scalar(borrowing, sql)]).toEqual(['1', '0']);
  });

  it('reads committed under another default, also after an error', async () => {
    const driver = resources.driver(urlWith('options', '-c default_transaction_isolation=serializable'));
    await expect(scalar(driver, 'SELECT 1/0')).rejects.toThrow(SqlError);
    expect(await scalar(driver, 'SHOW default_transaction_isolation')).toBe('serializable');
    expect(await scalar(driver, 'SHOW transaction_isolation')).toBe('read committed');
    await driver.script(
      `DO $$ BEGIN ASSERT current_setting('transaction_isolation') = 'read committed'; END $$`,
      TIMEOUT_MS,
    );
  });

  it('leaves a read-only server, which a failover may have demoted', async () => {
    const driver = resources.driver(urlWith('options', '-c default_transaction_read_only=on'));
    const backend = await scalar(driver, 'SELECT pg_backend_pid()');
    await expect(scalar(driver, 'CREATE TEMP TABLE never ()')).rejects.toMatchObject({ sent: false });
    expect(await scalar(driver, 'SELECT pg_backend_pid()')).not.toBe(backend);
  });
});

describeOnPostgres('the pg driver under faults', () => {
  it('calls an unknown database a mistake of configuration', async () => {
    const url = Object.assign(new URL(TEST_DATABASE_URL!), { pathname: '/no_such_database' });
    await expect(scalar(resources.driver(url.href), 'SELECT 1')).rejects.toThrow(ConfigurationError);
  });

  it('knows that nothing was sent to a server that does not answer', async () => {
    const { proxy, driver } = await proxied();
    proxy.silence();
    await expect(driver.query('SELECT 1', [], 100)).rejects.toMatchObject({ sent: false });
    const impatient = Object.assign(new URL(proxy.url), { search: 'connect_timeout=0.1' });
    await expect(scalar(resources.driver(impatient.href), 'SELECT 1')).rejects.toThrow('timeout expired');
  });

  it('takes a FATAL error for a broken link', async () => {
    const driver = resources.driver(TEST_DATABASE_URL!);
    const failure = await scalar(driver, 'SELECT pg_terminate_backend(pg_backend_pid())').catch((error) => error);
    expect(failure).toBeInstanceOf(LinkError);
    expect(failure.sent).toBe(true);
    expect(await scalar(driver, 'SELECT 1')).toBe('1');
  });

  it.each(['reset', 'silence'] as const)('does not retry after a %s, and connects again', async (fault) => {
    const { proxy, driver } = await proxied();
    await scalar(driver, 'SELECT 1');
    const failure = driver.query('SELECT pg_sleep(0.5)', [], 1000).catch((error) => error);
    await waitFor(() => proxy.sent().includes('pg_sleep'));
    proxy[fault]();
    expect(await failure).toMatchObject({ sent: true });
    proxy.restore();
    expect(await scalar(driver, 'SELECT 1')).toBe('1');
  });

  it('does not take a stall of its own process for silence', async () => {
    const driver = resources.driver(TEST_DATABASE_URL!);
    await scalar(driver, 'SELECT 1');
    const answer = driver.query('SELECT 1 FROM pg_sleep(0.05)', [], 400);
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
    expect(await answer).toEqual([['1']]);
  });

  it('closes every connection while the server is silent', async () => {
    const { proxy, driver } = await proxied();
    const listener = recordingListener();
    driver.listen(channel, listener);
    await waitFor(() => listener.resumptions);
    proxy.silence();
    const failures = [1, 2, 3].map(() => scalar(driver, 'SELECT 1').catch((error) => error));
    await waitFor(() => proxy.links.size === 3);
    await driver.close();
    for (const failure of await Promise.all(failures)) expect(failure).toBeInstanceOf(ClientClosedError);
    await waitFor(() => proxy.links.size === 0);
  });

  it.each(['reset', 'gone deaf'])('listens again when its connection has %s', async (fault) => {
    const { proxy, driver } = await proxied();
    const listener = recordingListener();
    const timing = { quietMs: 50, echoMs: 500, firstRetryMs: 10, longestRetryMs: 50, deafRetryMs: 50 };
    const listening = new PgListener(serverSource(proxy.url, 1), driver, channel, listener, recordingLogger(), timing);
    resources.defer(() => listening.close());
    await waitFor(() => listener.resumptions === 1);
    if (fault === 'reset') proxy.reset();
    else proxy.silence('LISTEN');
    await waitFor(() => listener.resumptions === 2);
    await scalar(driver, `SELECT pg_notify($1, 'again')`, channel);
    expect(await waitFor(() => listener.payloads[0])).toBe('again');
  });
});
