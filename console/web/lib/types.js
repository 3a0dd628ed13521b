// What the API answers. Only the type checker reads this file.

/**
 * @typedef {"waiting" | "gateway_offline" | "device_silent" | "quarantined" | "thinned" | "dropped" | "lost"} Cause
 * @typedef {{name: string, role: "reader" | "operator" | "commander", deployment: string, version: string}} Session
 *
 * @typedef {{device: string, collected_at: string, received_at?: string, event_id?: string,
 *   values: Record<string, number | boolean | string | null>, quality?: Record<string, string>}} Reading
 * @typedef {{device: string, collected_at: string, names: string[], readings: Reading[]}} Conflict
 * @typedef {{device: string, kind: "sequence" | "time", from: string, to: string, missing: number, cause: Cause,
 *   gateway: string | null, open: boolean}} Gap
 * @typedef {{total: number, gaps: Gap[]}} Gaps
 * @typedef {{device: string, from: string, to: string, readings: number, reason: string, by: string,
 *   at: string}} Deletion
 *
 * @typedef {{device: string, site: string | null, group: string | null, gateway: string | null,
 *   checked_by: "sequence" | "time" | "nothing", interval_seconds: number | null, interval_source: string | null,
 *   last: string | null, stored: number, missing: number, retracted: number, cause: Cause | null}} Device
 * @typedef {Device & {first: string | null, latest: Reading | null}} DeviceDetail
 * @typedef {[stored: number, missing: number, cause: Cause | null, retracted: number]} Cell
 * @typedef {Device & {cells: Cell[]}} Row
 * @typedef {{from: string, to: string, step_seconds: number, total: number, rows: Row[]}} Completeness
 *
 * @typedef {Record<"min" | "mean" | "max" | "count", (number | string | null)[]>} Summaries
 * @typedef {{from: string, to: string, step_seconds: number, times_ms: number[], values: Record<string, Summaries>,
 *   partial: boolean, backfilled: {from: string, to: string}[]}} Series
 *
 * @typedef {{level: "device" | "site" | "total", site: string | null, device: string | null,
 *   checked_by: Device["checked_by"] | null, expected: number, stored: number, good: number, missing: number,
 *   by_cause: Record<Cause, number>, retracted: number, availability: number | null,
 *   only: {from: string, to: string} | null}} AvailabilityLine
 * @typedef {{period: string, timezone: string, from: string, to: string, complete_to: string | null,
 *   lines: AvailabilityLine[]}} Availability
 *
 * @typedef {{alert: string, gateway: string | null, since: string, devices: number, summary: string}} Alert
 * @typedef {{stage: "edge" | "kafka" | "store", backlog: number | null, per_second: number | null,
 *   seconds_to_clear: number | null, oldest_seconds: number | null, fault: string | null}} Stage
 * @typedef {{now: string, checked_at: string | null, devices: number, devices_with_gaps: number,
 *   devices_unchecked: number, stored: number, missing: number, by_cause: Partial<Record<Cause, number>>,
 *   first: string | null, last: string | null, quarantined: number, gateways: number, gateways_online: number,
 *   retracted: number, stages: Stage[], alerts: Alert[]}} Overview
 *
 * @typedef {{gateway: string, online: boolean, heard_at: string, version: string, uptime_seconds: number,
 *   devices: number, collected: number, acknowledged: number, waiting: number, dead: number, dropped: number,
 *   lost: number, thinned: number, refused: number, oldest_unconfirmed_seconds: number | null, backfill_rate: number,
 *   retry_rate: number, receipt_latency_ms: number | null, seconds_to_drain: number | null,
 *   seconds_to_full: number | null, filling: boolean, disk_bytes: number, unconfirmed_bytes: number,
 *   disk_bytes_max: number, restarts: number, link_bytes_sent: number, link_bytes_received: number,
 *   clock_ahead_ms: number | null, retired_at: string | null}} Gateway
 * @typedef {{kind: string, device: string | null, from: string, to: string, count: number}} Loss
 *
 * @typedef {{id: string, arrived_at: string, topic: string, reason: string, cause: string, action: string,
 *   status: "open" | "replayed" | "discarded", bytes: number, payload?: string, payload_base64?: string}} Item
 * @typedef {{items: number, replayed: number, still_refused: number, readings: number,
 *   causes?: {id: string, cause: string}[]}} Replay
 *
 * @typedef {Record<"collected" | "stored" | "duplicate" | "quarantined" | "waiting" | "dropped" | "lost" | "missing"
 *   | "retracted", number>} Equation
 * @typedef {{id: string, gateway: string, trigger: string, by: string | null, started_at: string,
 *   finished_at: string | null, from: string | null, to: string | null,
 *   outcome: "running" | "matched" | "healed" | "mismatch" | "unreachable" | "retired", compared: number,
 *   windows: number, windows_differing: number, missing: number, healed: number, equation: Equation | null,
 *   differences: {device: string, from: string, to: string, missing: number, healed: number}[]}} Report
 * @typedef {{at: string, by: string, action: string, detail: unknown}} Action
 */

export {};
