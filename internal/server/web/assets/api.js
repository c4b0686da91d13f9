// The token is stored for this origin and path only, and is sent only in the Authorization header.
const tokenKey = `drey-token:${location.pathname}`;

export const getToken = () => localStorage.getItem(tokenKey);
export const hasToken = () => getToken() !== null;
export const setToken = (token) => localStorage.setItem(tokenKey, token);
export const clearToken = () => localStorage.removeItem(tokenKey);

export const formatQuery = (parameters) => String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== "")));

// sendRequest throws an error that has the HTTP status, unless there was no response.
export async function sendRequest(method, path, parameters = {}, { token = getToken(), timeoutMillis, body } = {}) {
  if (token !== null && !/^[!-~]+$/.test(token)) throw Object.assign(new Error("The token must consist of printable ASCII characters."), { status: 401 });
  const response = await fetch(`api/${path}?${formatQuery(parameters)}`, {
    method, body: JSON.stringify(body), signal: timeoutMillis && AbortSignal.timeout(timeoutMillis), headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server returned HTTP ${response.status}.`), { status: response.status });
}

// getCached is for what the server holds in memory, and get for what it reads from the storage or a cluster.
export const getCached = (path, parameters) => sendRequest("GET", path, parameters, { timeoutMillis: 10_000 });
export const get = (path, parameters) => sendRequest("GET", path, parameters, { timeoutMillis: 70_000 });

export function createJobClient(project, job) {
  const bind = (send) => (suffix, parameters) => send(`jobs/${encodeURIComponent(job)}${suffix}`, { project, ...parameters });
  return { getCached: bind(getCached), get: bind(get), post: bind((path, parameters) => sendRequest("POST", path, parameters)) };
}

// createResource holds the latest result of fetchValue. Its refresh fetches if cacheKey has changed or the last fetch has failed.
export function createResource(onChange, fetchValue) {
  let fetchedKey, requestedKey;
  let isFetching = false;
  const resource = {
    async refresh(...cacheKey) {
      requestedKey = JSON.stringify(cacheKey);
      if (isFetching || (requestedKey === fetchedKey && !resource.error)) return;
      isFetching = true;
      while (isFetching) {
        fetchedKey = requestedKey;
        Object.assign(resource, await fetchValue().then((value) => ({ value, error: null }), (error) => ({ error })));
        isFetching = requestedKey !== fetchedKey;
        onChange();
      }
    },
  };
  return resource;
}
