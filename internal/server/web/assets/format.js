// Ages use the server's clock, because the client's may be wrong.
let clockSkew = 0;
export const setServerTime = (serverTime) => (clockSkew = Date.parse(serverTime) - Date.now());
export const getServerTime = () => Date.now() + clockSkew;

export function formatDuration(millis) {
  const seconds = Math.max(0, Math.floor(millis / 1000));
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

export const formatElapsed = (time) => formatDuration(getServerTime() - Date.parse(time));
export const formatAge = (time) => `${formatElapsed(time)} ago`;
export const formatTime = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const roundToThreeDigits = (number) => String(Number(number.toPrecision(3)));

export const formatMillis = (value) =>
  (value < 1000 ? `${Math.round(value)} ms` : value < 60_000 ? `${roundToThreeDigits(value / 1000)} s` : formatDuration(value));

export function formatBytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${roundToThreeDigits(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const formatRate = (value) => `${compactFormat.format(Math.round(value * 10) / 10)}/s`;

export const formatSnapshotName = (path) => path.split("/").pop().replace(/^savepoint-.*/, "savepoint");
// abbreviateError returns the first line without Java package names.
export const abbreviateError = (text) => text.split("\n")[0].replace(/\b(?:[a-z]\w*\.){2,}(?=[A-Z])/g, "");
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
