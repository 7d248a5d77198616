// Runs every workload on every system, interleaved, and writes the results with their table and chart.
import { execFile } from 'node:child_process';
import { closeSync, existsSync, fdatasyncSync, openSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { query } from './environment.js';
import { median, renderChart, renderTable } from './report.js';
import { SYSTEMS, takesPart } from './systems/index.js';
import { FEATURE_WORKLOADS, MAIN_WORKLOADS, WORKLOADS } from './workloads.js';

const string = { type: 'string' };
const { values } = parseArgs({ options: { systems: string, workloads: string, rounds: string, out: string } });

function choose(list, all, fallback = Object.keys(all)) {
  const names = list?.split(',').map((name) => name.trim()) ?? fallback;
  const unknown = names.find((name) => !Object.hasOwn(all, name));
  if (unknown !== undefined) throw new Error(`"${unknown}" is not one of ${Object.keys(all).join(', ')}.`);
  return names;
}

const hasPeers = existsSync(join(import.meta.dirname, 'peers/node_modules')) && parseInt(process.versions.node) >= 22;
if (!hasPeers && !values.systems)
  console.log('For the other peers, use Node 22 or later and run: npm ci --prefix bench/peers');
const systems = choose(values.systems, SYSTEMS, hasPeers ? undefined : ['ours', 'embedded', 'broker', 'rabbitmq']);
const workloads =
  values.workloads === 'features'
    ? Object.keys(FEATURE_WORKLOADS)
    : choose(values.workloads, WORKLOADS, Object.keys(MAIN_WORKLOADS));

function syncMs() {
  const path = join(tmpdir(), `queue-bench-sync-${process.pid}`);
  const file = openSync(path, 'w');
  const samples = Array.from({ length: 30 }, () => {
    const startedAt = performance.now();
    writeSync(file, Buffer.alloc(8192), 0, 8192, 0);
    fdatasyncSync(file);
    return performance.now() - startedAt;
  });
  closeSync(file);
  rmSync(path);
  return median(samples);
}

async function measure(system, workload) {
  const args = [join(import.meta.dirname, 'measure.js'), system, workload];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 }).catch((e) => e);
  return stdout.startsWith('{')
    ? JSON.parse(stdout.split('\n')[0])
    : { error: stderr.trim().slice(0, 500) || 'timed out' };
}

const [{ server_version: postgres }] = await query('SHOW server_version');
const results = { node: process.version, postgres, cpu: `${cpus().length} x ${cpus()[0].model}`, runs: [] };
for (let round = 0; round < Number(values.rounds ?? 3); round++) {
  for (const workload of workloads) {
    for (const system of systems.filter((name) => takesPart(SYSTEMS[name], workload))) {
      const run = { workload, system, syncMs: syncMs(), ...(await measure(system, workload)) };
      const rounded = JSON.stringify(run, (_, value) =>
        typeof value === 'number' ? Number(value.toPrecision(4)) : value,
      );
      results.runs.push(JSON.parse(rounded));
      console.error(rounded);
      if (run.error) process.exitCode = 1;
    }
  }
}

console.log(renderTable(results.runs));
if (values.out) {
  writeFileSync(`${values.out}.json`, `${JSON.stringify(results, null, 1)}\n`);
  writeFileSync(`${values.out}.svg`, renderChart(results.runs));
}
