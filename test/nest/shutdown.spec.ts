import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { startProxy } from '../support/proxy.js';
import { createTestStore, describeOnPostgres } from '../support/stores.js';

describeOnPostgres('a busy application closes and exits', () => {
  it.each(['reachable', 'down', 'silent'])('when its database is %s', async (state) => {
    const store = await createTestStore();
    const proxy = await startProxy(store.options.url);
    // Only the shutdown's own deadline can end the wait for a push within this test.
    const options = { ...store.options, url: proxy.url, shutdownTimeoutMs: 1000, pushTimeoutMs: 600_000 };
    const app = fork('test/nest/busy-app.mjs', [JSON.stringify(options)], {
      silent: true,
      execArgv: [],
      timeout: 40_000,
    });
    const ended = Promise.all([once(app, 'exit'), text(app.stdout!), text(app.stderr!)]);
    try {
      await Promise.race([once(app, 'message'), ended]);
      if (state === 'down') await proxy.close();
      if (state === 'silent') proxy.silence();
      if (app.connected) app.send('close');
      expect(await ended).toEqual([[0, null], 'closed\n', '']);
    } finally {
      app.kill();
      await proxy.close();
      await store.cleanup();
    }
  });
});
