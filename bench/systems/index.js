import { FEATURE_WORKLOADS } from '../workloads.js';

const peer = (file) => () => import(`../peers/${file}.js`);
const ours = () => import('./ours.js');
const OURS_ANYWHERE = [
  'live-keys',
  'send',
  ...Object.keys(FEATURE_WORKLOADS).filter((name) => !FEATURE_WORKLOADS[name].needsServer),
];
const LARGE_BODIES = { 'drain-10k': 30_000, 'drain-keys-10k': 30_000 };
const COMMON = ['live', 'bulk', 'single', 'latency'];

/** `backlogs` are the drain workloads that a system runs, each sized to take it a second or two. */
export const SYSTEMS = {
  ours: {
    title: 'This queue, PostgreSQL',
    load: ours,
    workloads: [...COMMON, 'live-keys', 'live-new-keys', 'send', ...Object.keys(FEATURE_WORKLOADS)],
    backlogs: { ...LARGE_BODIES, drain: 800_000, 'drain-keys': 400_000, waiting: 40_000, 'waiting-keys': 40_000 },
  },
  embedded: {
    title: 'This queue, embedded',
    load: ours,
    setup: { embedded: true },
    workloads: [...COMMON, ...OURS_ANYWHERE],
    backlogs: { ...LARGE_BODIES, drain: 300_000, 'drain-keys': 100_000 },
  },
  broker: {
    title: 'This queue, through its broker',
    load: ours,
    setup: { throughBroker: true },
    workloads: [...COMMON, ...OURS_ANYWHERE],
    backlogs: { ...LARGE_BODIES, drain: 300_000, 'drain-keys': 200_000 },
  },
  rabbitmq: {
    title: 'Nest RMQ transport',
    load: () => import('./rabbitmq.js'),
    workloads: [...COMMON, 'send', 'send-single', 'send-few', 'processes', 'start-up', 'body-10k', 'body-1m'],
    backlogs: { drain: 30_000, waiting: 20_000, 'drain-10k': 20_000 },
  },
  bullmq: {
    title: 'BullMQ, Redis in memory',
    load: peer('bullmq'),
    setup: { backend: 'memory' },
    workloads: COMMON,
    backlogs: { drain: 30_000, waiting: 20_000 },
  },
  'bullmq-synced': {
    title: 'BullMQ, Redis synced',
    load: peer('bullmq'),
    setup: { backend: 'synced' },
    workloads: [...COMMON, 'body-10k', 'body-1m', 'start-up'],
    backlogs: { drain: 20_000 },
  },
  'bullmq-postgres': {
    title: 'BullMQ, PostgreSQL',
    load: peer('bullmq'),
    setup: { backend: 'postgres' },
    workloads: COMMON,
    backlogs: { drain: 3000 },
  },
  'pg-boss': {
    title: 'pg-boss',
    load: peer('pg-boss'),
    workloads: [...COMMON, 'live-keys', 'transactions', 'start-up'],
    backlogs: { drain: 40_000, 'drain-keys': 10_000 },
  },
  'graphile-worker': {
    title: 'graphile-worker',
    load: peer('graphile-worker'),
    workloads: [...COMMON, 'live-keys', 'transactions', 'start-up'],
    backlogs: { drain: 40_000, 'drain-keys': 2000 },
  },
};

export const takesPart = (system, workload) =>
  system.workloads.includes(workload) || workload in (system.backlogs ?? {});
