// Requests to the service. One that lacks the token waits for it, and is then sent again.

import { byId, say } from "./dom.js";

export const RETRY_MS = 1500;

let token = ""; // kept only in memory
let signingIn = null;

const UNREACHABLE = "The service does not answer. Check that it is still running.";

// A failure that `mayPass` is no fault of the request, which is worth sending again.
const failure = (message, mayPass) => Object.assign(new Error(message), { mayPass });

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Resolves to the headers and the whole body. A `patience` is in milliseconds.
export async function ask(path, query = {}, { body, signal, patience } = {}) {
  for (let wasTyped = false; ; wasTyped = true) {
    let response, content;
    try {
      response = await fetch(`${path}?${new URLSearchParams(query)}`, {
        method: body === undefined ? "GET" : "POST",
        headers: token ? { Authorization: `Bearer ${token}` } : {},
        body,
        signal: patience ? AbortSignal.timeout(patience) : signal,
      });
      content = await response.blob();
    } catch {
      throw failure(UNREACHABLE, true);
    }
    if (response.ok) return { headers: response.headers, content };
    if (response.status !== 401) throw await refusal(response.status, content);
    await (signingIn ??= signIn(wasTyped));
  }
}

export const asJson = async (content) => JSON.parse(await content.text());

async function refusal(status, content) {
  if (status === 409) dispatchEvent(new Event("othermodel"));
  const message = (await asJson(content).catch(() => null))?.detail?.[0]?.msg;
  // The service is full, or a proxy answers for one that has stopped.
  if ([408, 502, 503, 504].includes(status)) return failure(message ?? UNREACHABLE, true);
  return failure(message ?? `The service failed (${status}). See its log.`, false);
}

async function signIn(wasTyped) {
  const [dialog, field] = [byId("sign-in"), byId("token")];
  const changed = token && "The service's token has changed. What you entered is still here.";
  say(byId("token-problem"), wasTyped ? "That is not the service's token." : changed);
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  [token, field.value, signingIn] = [field.value.trim(), "", null];
}
