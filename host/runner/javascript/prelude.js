// What a tool finds beside the language, and the steps by which javascript.go runs it.

// Go's functions. Each takes strings, and those with a result return JSON.
const { print, operate, request, sleep, environment } = globalThis;
for (const name of ["print", "operate", "request", "sleep", "environment"]) delete globalThis[name];

const { parse, stringify, rawJSON } = JSON;

// An integer whose digits a number would change becomes a BigInt, and a BigInt is written as its digits.
function parseExactly(text) {
  if (!/\d{16}/.test(text)) return parse(text);
  return parse(text, (_, value, { source }) => (/^-?\d{16,}$/.test(source) && String(value) !== source ? BigInt(source) : value));
}
Object.defineProperty(BigInt.prototype, "toJSON", {
  value() { return rawJSON(String(this)); },
  writable: true,
  configurable: true,
});

function show(value) {
  try {
    return (typeof value === "object" && !(value instanceof Error) && stringify(value)) || String(value);
  } catch {
    return "[object]";
  }
}

const log = (...values) => { print(values.map(show).join(" ") + "\n"); };
globalThis.console = Object.fromEntries(["log", "info", "warn", "error", "debug", "trace", "dir", "table"].map((name) => [name, log]));
globalThis.process = { env: parse(environment()) };
globalThis.module = { exports: (globalThis.exports = {}) };
globalThis.btoa = (text) => {
  if (/[^\0-\xff]/.test(text)) throw new TypeError("btoa takes only characters up to U+00FF");
  return Uint8Array.from(String(text), (character) => character.charCodeAt(0)).toBase64();
};
globalThis.atob = (text) => Array.from(Uint8Array.fromBase64(text), (byte) => String.fromCharCode(byte)).join("");

class McphostBridgeError extends Error {
  name = "McphostBridgeError";
}
globalThis.McphostBridgeError = McphostBridgeError;

// operation returns a function that gives its positional arguments their names. A value may be null; for others that means absent.
const operation = (name, ...parameters) => (...values) => {
  const given = parameters.map((parameter, i) => [parameter, values[i] ?? (parameter === "value" ? null : undefined)]);
  const answer = parseExactly(operate(name, stringify(Object.fromEntries(given))));
  if (answer.code) throw Object.assign(new McphostBridgeError(answer.detail), { code: answer.code, data: answer.data });
  return answer.value;
};

// members names the alternatives when code asks for a member that is not there.
const members = (path, object) => new Proxy(object, {
  get(_, name) {
    if (name in object || typeof name === "symbol" || name === "then" || name === "toJSON") return object[name];
    throw new ReferenceError(`there is no ${path}.${name}; ${path} has ${Object.keys(object).join(", ")}`);
  },
});

globalThis.mcphost = members("mcphost", {
  caller: process.env?.MCPHOST_CALLER || null,
  owner: process.env?.MCPHOST_OWNER,
  state: members("mcphost.state", {
    get(key, fallback = null) {
      const { found, value } = operation("state.get", "key")(key);
      return found ? value : fallback;
    },
    set: operation("state.set", "key", "value"),
    delete: operation("state.delete", "key"),
    list: operation("state.list", "prefix", "limit"),
  }),
  table: members("mcphost.table", {
    create: operation("table.create", "name", "columns", "primary_key"),
    append: operation("table.append", "table", "rows"),
    query: operation("table.query", "sql"),
    list: operation("table.list"),
    schema: operation("table.schema", "table"),
    drop: operation("table.drop", "name"),
  }),
  msg: members("mcphost.msg", {
    send(to, body, thread) {
      const content = typeof body === "object" ? ["See data.", body] : [body, null];
      return operation("msg.send", "to", "body", "data", "thread_id")(typeof to === "string" ? [to] : to, ...content, thread);
    },
    inbox: operation("msg.inbox", "limit", "cursor"),
    ack: operation("msg.ack", "message_ids"),
  }),
  docs: members("mcphost.docs", {
    get: (id, name) => operation("docs.get", "id", "name", "text")(id, name, true).content,
    search: operation("docs.search", "query", "k", "filter"),
  }),
  call: (name, args, timeout) => operation("call", "name", "args", "timeout_s")(name, args ?? {}, timeout),
  progress: operation("progress", "pct", "msg"),
});

globalThis.fetch = async (url, { method = "GET", headers = {}, body = null, redirect = "follow" } = {}) => {
  if (body !== null && typeof body !== "string") throw new TypeError("fetch takes only a string as its body; use JSON.stringify");
  const pairs = (Symbol.iterator in headers ? [...headers] : Object.entries(headers)).map((pair) => pair.map(String));
  const { error, text, ...response } = parse(request(stringify({ url: String(url), method, headers: pairs, body, redirect })));
  if (error) throw new TypeError(error);
  const received = new Map(Object.entries(response.headers));
  return {
    ...response,
    ok: response.status >= 200 && response.status < 300,
    headers: Object.assign(new Map(received), {
      get: (name) => received.get(name.toLowerCase()) ?? null,
      has: (name) => received.has(name.toLowerCase()),
    }),
    text: async () => text,
    json: async () => parseExactly(text),
  };
};

const timers = new Map();
let lastTimer = 0;
globalThis.setTimeout = (callback, delay, ...values) => {
  timers.set(++lastTimer, { due: Date.now() + (Number(delay) || 0), run: () => callback(...values) });
  return lastTimer;
};
globalThis.clearTimeout = (id) => { timers.delete(id); };

let main, state, outcome;

const succeed = (value) => { state = "returned"; outcome = value; };
const fail = (error) => { state = "threw"; outcome = error; };

function start(work) {
  timers.clear();
  state = "running";
  (async () => work())().then(succeed, fail);
}

function findMain(exported, declared) {
  const common = globalThis.module?.exports;
  const candidates = [exported.default, exported.default?.main, exported.main, common, common?.main, common?.default, declared];
  main = candidates.find((candidate) => typeof candidate === "function");
  if (!main) throw new TypeError("main is not a function; define function main(args), or export one as the default");
}

globalThis.steps = {
  loadScript: (source) => start(() => findMain({}, (0, eval)(source))),
  loadModule: (name) => start(() => import(name).then((exported) => findMain(exported, exported.$main))),
  call: (text) => start(() => main(parseExactly(text))),

  // advance runs the next timer if the work waits for one, and returns the state.
  advance() {
    if (state !== "running") return state;
    if (timers.size === 0) {
      new ArrayBuffer(1 << 16); // throws if the heap is full, when the engine drops a promise's reactions without a word
      return "stuck";
    }
    const [id, timer] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
    timers.delete(id);
    sleep(String(timer.due - Date.now()));
    (async () => timer.run())().catch(fail);
    return "running";
  },

  result() {
    const value = outcome ?? null;
    outcome = undefined;
    const text = stringify(value);
    if (text === undefined) throw new TypeError(`it is a ${typeof value}`);
    return text;
  },

  exception() {
    if (!(outcome instanceof Error)) return stringify({ class: outcome === null ? "null" : typeof outcome, message: show(outcome) });
    const { name, constructor, message, stack, code } = outcome;
    return stringify({
      class: String(name === "Error" ? constructor.name || name : name),
      message: outcome instanceof McphostBridgeError ? `${code}: ${message}` : String(message),
      stack: String(stack),
    });
  },
};
