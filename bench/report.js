import { SYSTEMS } from './systems/index.js';
import { WORKLOADS } from './workloads.js';

const CHARTED = ['live', 'live-keys', 'bulk', 'drain', 'drain-keys'];

export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const format = (number) => number.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const distinct = (runs, field) => [...new Set(runs.map((run) => run[field]))];
const runsOf = (runs, workload, system) => runs.filter((run) => run.workload === workload && run.system === system);

function cell(runs) {
  if (runs.length === 0) return '';
  const counted = runs.filter((run) => !run.error);
  if (counted.length === 0) return 'failed';
  const figure = (field) => median(counted.map((run) => run[field]));
  const failures = counted.length < runs.length ? `, ${runs.length - counted.length} failed` : '';
  if (counted[0].p50Ms) return `${figure('p50Ms').toFixed(1)} / ${figure('p99Ms').toFixed(1)} ms${failures}`;
  if (counted[0].startMs) return `${format(figure('startMs'))} ms, ${format(figure('memoryMb'))} MB${failures}`;
  const rates = counted.map((run) => run.rate);
  const spread = Math.round((50 * (Math.max(...rates) - Math.min(...rates))) / figure('rate'));
  return `${format(figure('rate'))} ±${spread}%${failures}`;
}

/** Every column but the first is aligned to the right. */
export function markdownTable(head, rows) {
  const rule = head.map((_, column) => (column === 0 ? '---' : '--:'));
  return [head, rule, ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

/** Markdown. Each cell is the median, with half the range between the slowest and the fastest run. */
export function renderTable(runs) {
  const systems = distinct(runs, 'system');
  const table = markdownTable(
    ['Messages a second', ...systems.map((system) => SYSTEMS[system].title)],
    distinct(runs, 'workload').map((workload) => [
      WORKLOADS[workload].title,
      ...systems.map((system) => cell(runsOf(runs, workload, system))),
    ]),
  );
  const syncs = runs.map((run) => run.syncMs);
  const disk = `A disk sync took ${format(median(syncs))} ms (${format(Math.min(...syncs))} to ${format(Math.max(...syncs))}).`;
  return `${table}\n\n${disk}`;
}

/** SVG: a group of bars for each main workload, each group on its own scale. */
export function renderChart(runs) {
  const shapes = [];
  let y = 8;
  for (const workload of CHARTED) {
    const bars = distinct(runs, 'system')
      .map((system) => ({ system, rate: median(runsOf(runs, workload, system).flatMap((run) => run.rate ?? [])) }))
      .filter(({ rate }) => rate)
      .sort((a, b) => b.rate - a.rate);
    if (bars.length === 0) continue;
    shapes.push(
      `<text x="12" y="${(y += 24)}" font-weight="bold">${WORKLOADS[workload].title} (messages a second)</text>`,
    );
    for (const { system, rate } of bars) {
      const width = Math.max(1, Math.round((430 * rate) / bars[0].rate));
      const fill = SYSTEMS[system].load === SYSTEMS.ours.load ? '#2563eb' : '#9ca3af';
      shapes.push(
        `<text x="190" y="${(y += 19)}" text-anchor="end">${SYSTEMS[system].title}</text>`,
        `<rect x="198" y="${y - 12}" width="${width}" height="15" fill="${fill}"/>`,
        `<text x="${204 + width}" y="${y}">${format(rate)}</text>`,
      );
    }
  }
  const frame = `xmlns="http://www.w3.org/2000/svg" width="710" height="${y + 16}" font-family="sans-serif" font-size="13"`;
  return `<svg ${frame}>\n<rect width="100%" height="100%" fill="white"/>\n${shapes.join('\n')}\n</svg>\n`;
}
