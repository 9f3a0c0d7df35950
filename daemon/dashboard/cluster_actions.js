// Stop, start, down and cancel. Each asks first, and then reports how its request ends.

import { call, get, path } from "./api.js";
import { announceChange } from "./changes.js";
import { ask } from "./dialogs.js";
import { hourly } from "./format.js";
import { mayChange } from "./session.js";
import { pause } from "./streams.js";
import { toast, toastFailure } from "./toasts.js";
import { button, isOver } from "./widgets.js";

export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** It polls, since a stream for each request would soon take all connections. */
async function report(request, doing, done) {
  const element = toast("moving", doing);
  try {
    for (let ms = 100; !isOver(request.state); ms = Math.min(2 * ms, 2000)) {
      await pause(ms);
      request = await get(path`/v1/requests/${request.id}`).catch((error) =>
        error.mayPass ? request : Promise.reject(error),
      );
    }
    if (request.state === "succeeded") toast("good", done, { element, hint: request.notices.join("; ") });
    else
      toastFailure(
        { message: request.reason ?? `the request was ${request.state}`, hint: request.hint },
        element,
      );
  } catch (error) {
    toastFailure(error, element);
  }
  announceChange();
}

function askFor(body, { doing, done, ...question }) {
  // One id for all tries, so that one whose answer was lost takes effect once.
  const route = path`/v1/requests/${randomId()}`;
  ask({ ...question, act: async () => void report(await call("PUT", route, { body }), doing, done) });
}

function stop({ name, user }) {
  askFor(
    { kind: "stop", cluster: name },
    {
      title: `Stop ${name}?`,
      text: `This ends the jobs on ${user}'s cluster. Its disks are kept, and it can be started again.`,
      verb: "Stop",
      isDestructive: true,
      doing: `Stopping ${name}…`,
      done: `${name} is stopped.`,
    },
  );
}

function start({ name, price_usd_per_hour: price }) {
  askFor(
    { kind: "start", cluster: name },
    {
      title: `Start ${name}?`,
      text: price ? `It costs ${hourly(price)} while it is up.` : "It comes back with its disks.",
      verb: "Start",
      doing: `Starting ${name}…`,
      done: `${name} is up.`,
    },
  );
}

function down({ name, user, managed_by: manager }) {
  const afterwards = manager ? `It belongs to ${manager}, which will launch another.` : "Its logs are kept.";
  askFor(
    { kind: "down", cluster: name },
    {
      title: `Take ${name} down?`,
      text: `This ends the jobs on ${user}'s cluster, and deletes its nodes and their disks. ${afterwards}`,
      verb: "Take down",
      isDestructive: true,
      doing: `Taking ${name} down…`,
      done: `${name} is gone.`,
    },
  );
}

export function clusterButtons(cluster) {
  if (!mayChange(cluster)) return null;
  const offer = (verb, act) => button(verb, () => act(cluster), { "aria-label": `${verb} ${cluster.name}` });
  const isOwnMaster = !cluster.managed_by;
  return [
    isOwnMaster &&
      cluster.can_stop &&
      ["up", "degraded", "unreachable"].includes(cluster.state) &&
      offer("Stop", stop),
    isOwnMaster && cluster.state === "stopped" && offer("Start", start),
    cluster.state !== "terminating" && offer("Down", down),
  ];
}

/** `cluster` is null once it is gone. */
export function cancelJobButton(cluster, job) {
  const cancel = () =>
    askFor(
      { kind: "cancel", cluster: cluster.name, jobs: [job.id] },
      {
        title: `Cancel job ${job.id} on ${cluster.name}?`,
        text: "Its processes get SIGTERM, and SIGKILL after the grace period. The cluster stays up.",
        verb: "Cancel the job",
        isDestructive: true,
        doing: `Cancelling job ${job.id}…`,
        done: `Job ${job.id} has ended.`,
      },
    );
  return (
    cluster &&
    mayChange(cluster) &&
    !isOver(job.state) &&
    button("Cancel", cancel, { "aria-label": `Cancel job ${job.id}` })
  );
}
