// Requests to the service. Addresses are relative, so that a proxy may serve it under any path.

const KEY = "edge-reid token";
const PATIENCE = { GET: 20_000, other: 150_000 }; // ms; a phone that has lost the network waits for ever

// A browser that forbids storage throws, and then the token lasts as long as the page.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

let token = stored((storage) => storage.getItem(KEY));

export const hasToken = () => Boolean(token);

export function setToken(given) {
  token = given;
  stored((storage) => (given ? storage.setItem(KEY, given) : storage.removeItem(KEY)));
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if the service was not reached
  }
}

export async function request(method, path, query = {}, body = undefined) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  let response;
  try {
    response = await fetch(given.length ? `${path}?${new URLSearchParams(given)}` : path, {
      method,
      body,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout?.(PATIENCE[method] ?? PATIENCE.other),
    });
  } catch {
    throw new Refusal(0, "no connection to the gate");
  }
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.error ?? `the gate answered ${response.status}`);
}

export async function get(path, query) {
  return (await request("GET", `api/${path}`, query)).json();
}

/** Tells the page's frame, whose counts may now be stale. */
export async function send(method, path, query, body) {
  const response = await request(method, `api/${path}`, query, body);
  dispatchEvent(new Event("sent"));
  return response.status === 204 ? null : response.json();
}
