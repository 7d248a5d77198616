import { Connection } from '../../lib/client/connection.js';
import { AccessStore } from '../../lib/connectors/postgres/access/access-store.js';
import { useResources } from '../drivers/support.js';
import { startProxy } from '../support/proxy.js';
import { createTestStore, describeOnPostgres } from '../support/stores.js';
import { waitFor } from '../support/wait-for.js';

const resources = useResources();

describeOnPostgres("a broker's copy of the identities", () => {
  it('gives up a silent link soon, since every request waits for it, and is then read on another', async () => {
    const store = await createTestStore();
    resources.defer(store.cleanup);
    const proxy = await startProxy(store.options.url);
    resources.defer(() => proxy.close());
    const connection = new Connection({ ...store.options, url: proxy.url, logger: false });
    resources.defer(() => connection.close());
    const access = AccessStore.of(connection.connector)!;
    const { version } = await access.snapshot(undefined);

    proxy.silence();
    await expect(access.snapshot(version)).rejects.toThrow(/within 3000 ms/);
    proxy.restore();
    expect(await waitFor(() => access.snapshot(version))).toMatchObject({ version });
  });
});
