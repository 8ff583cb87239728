// A safe worker on amqplib: one run at a time, in JSON.
//
//     npm install && node worker.js amqp://localhost [QUEUE]
//
// Its schedules need `encoding = "json"`. It exits when it loses the broker, so run it under a supervisor.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";

// Replace this. It must not block the event loop, which sends the heartbeats, and should heed `signal`.
async function job(start, signal) {
  const { name, seconds = 0 } = start.input ?? {};
  if (!name) throw new Error("the input has no name");
  await sleep(seconds * 1000, null, { signal });
  return { greeting: `Hello, ${name}` };
}

const [url, queue = "default"] = process.argv.slice(2);
const workQueue = `dueline.work.${queue}`;
const ownQueue = `dueline.worker.${randomUUID()}`;

const connection = await amqp.connect(url, { noDelay: true });
const channel = await connection.createConfirmChannel();
// With no heartbeats the run will be retried, and must not go on here.
channel.on("close", () => process.exit(1));

let current = null; // the run in hand
let leaving = false;

process.on("SIGTERM", () => {
  if (!current?.granted) process.exit(0);
  leaving = true;
  current.stop.abort();
});

// Dueline declares the work queue when a schedule first names it.
async function waitForWorkQueue() {
  for (;;) {
    const spare = await connection.createChannel();
    spare.on("error", () => {}); // a refusal closes the channel
    try {
      await spare.checkQueue(workQueue);
      return await spare.close();
    } catch (error) {
      if (error.code === 403) return; // RabbitMQ 4.2.6 and 4.3.0 do not let a mere reader ask
      if (error.code !== 404) throw error;
      console.error(`waiting for ${workQueue}`);
      await sleep(1000);
    }
  }
}

// Resolves once the broker has confirmed the event.
function send({ start, claim }, type, fields = {}) {
  const { run_id, try_number } = start;
  const event = { type, run_id, try_number, time: new Date(), worker: ownQueue, ...fields };
  const options = { contentType: "application/json", persistent: true };
  if (type !== "completed") Object.assign(options, { replyTo: ownQueue, correlationId: claim });
  channel.publish("dueline.events", "", Buffer.from(JSON.stringify(event)), options);
  return channel.waitForConfirms();
}

function parse(message) {
  try {
    return JSON.parse(message.content);
  } catch {
    return null;
  }
}

function onReplyOrControl(message) {
  const body = parse(message);
  if (!current || !body) return;
  if (message.properties.correlationId === current.claim) {
    if (body.ok || body.error.code !== "unavailable") current.onVerdict(body.ok && body.result.proceed);
  } else if (body.run_id === current.start.run_id && body.try_number === current.start.try_number) {
    if (body.type === "cancel" || body.type === "terminate") current.stop.abort();
    else if (body.type === "probe" && current.granted) send(current, "heartbeat");
  }
}

// Asks, with the same claim each time, until a node answers.
async function claim(run) {
  const ask = () => send(run, "started", { claim: run.claim });
  const repeating = setInterval(ask, Math.min(5000, run.beatMilliseconds));
  const verdict = new Promise((resolve) => (run.onVerdict = resolve));
  ask();
  run.granted = await verdict;
  clearInterval(repeating);
}

async function perform(run) {
  run.onVerdict = (proceed) => proceed || run.stop.abort();
  const beating = setInterval(() => send(run, "heartbeat"), run.beatMilliseconds);
  let outcome;
  try {
    outcome = { status: "succeeded", result: await job(run.start, run.stop.signal) };
  } catch (error) {
    if (leaving) outcome = { status: "failed", error: "the worker was stopped" }; // so it is retried
    else if (run.stop.signal.aborted) outcome = { status: "cancelled" };
    else outcome = { status: "failed", error: String(error) };
  }
  clearInterval(beating);
  await send(run, "completed", outcome);
}

await waitForWorkQueue();
await channel.assertQueue(ownQueue, { exclusive: true, durable: false });
await channel.bindQueue(ownQueue, "dueline.control", queue);
await channel.consume(ownQueue, onReplyOrControl, { noAck: true });

for (;;) {
  // Fetching, where a subscription would prefetch, leaves the next start to an idle worker.
  const message = await channel.get(workQueue);
  if (!message) {
    await sleep(200);
    continue;
  }
  const start = parse(message);
  if (start?.type !== "start") {
    console.error("not a start in JSON; it goes to dueline.dead");
    channel.reject(message, false);
    continue;
  }
  const beatMilliseconds = Math.min(start.heartbeat_timeout / 3, 60) * 1000;
  current = { start, beatMilliseconds, claim: randomUUID(), stop: new AbortController() };
  await claim(current);
  channel.ack(message); // now: the job may outlast the broker's patience
  if (current.granted) await perform(current);
  if (leaving) process.exit(0);
  current = null;
}
