// A safe worker on amqplib: one run at a time, in JSON.
//
//     npm install && node worker.js amqp://localhost [QUEUE]
//
// Its schedules need `encoding = "json"`. It exits when it loses the broker, so run it under a supervisor.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";

// Replace this. It must not block the event loop, which sends the heartbeats, and should heed `signal`.
async function job(start, signal, log) {
  const { name, seconds = 0 } = start.input ?? {};
  if (!name) throw new Error("the input has no name");
  log(`greeting ${name}`);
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
let hasWarnedOfLogs = false;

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

// Sends one try's output, on a connection of its own so that it delays nothing else.
function openLog({ run_id, try_number }) {
  const fields = { type: "log", run_id, try_number, start_time: new Date() };
  const unsent = [];
  let written = 0; // in bytes of UTF-8
  let ended = false;

  async function send(logConnection) {
    logConnection.on("error", warnOfLogs);
    try {
      const logChannel = await logConnection.createConfirmChannel();
      logChannel.on("error", warnOfLogs); // a refusal closes the channel
      for (let isLast = false; !isLast; ) {
        await sleep(500);
        isLast = ended;
        if (isLast) unsent.push({ offset: written, end: true });
        if (!unsent.length) continue;
        const chunks = unsent.splice(0).map((chunk) => ({ ...fields, ...chunk }));
        const options = { contentType: "application/json", persistent: true };
        logChannel.publish("dueline.logs", "", Buffer.from(JSON.stringify(chunks)), options);
        await logChannel.waitForConfirms();
      }
    } finally {
      await logConnection.close();
    }
  }

  const sent = amqp.connect(url).then(send).catch(warnOfLogs);
  return {
    write(line) {
      const data = Buffer.from(`${line.slice(0, 1000)}\n`);
      unsent.push({ offset: written, text: data.toString(), skipped: 0 });
      written += data.length;
      if (unsent.length > 250) {
        const oldest = unsent.shift(); // dropped in a flood
        unsent[0].skipped = oldest.skipped + Buffer.byteLength(oldest.text);
      }
    },
    end() {
      ended = true;
      return sent;
    },
  };
}

function warnOfLogs(error) {
  if (!hasWarnedOfLogs) console.error(`output is not being kept: ${error.message}`);
  hasWarnedOfLogs = true;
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
  const log = openLog(run.start);
  let outcome;
  try {
    outcome = { status: "succeeded", result: await job(run.start, run.stop.signal, log.write) };
  } catch (error) {
    if (leaving) outcome = { status: "failed", error: "the worker was stopped" }; // so it is retried
    else if (run.stop.signal.aborted) outcome = { status: "cancelled" };
    else outcome = { status: "failed", error: String(error) };
  }
  clearInterval(beating);
  const logSent = log.end();
  await send(run, "completed", outcome);
  if (leaving) await Promise.race([logSent, sleep(2000)]);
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
