// Loaded into each Node process of a command, so that `fetch` goes through the sandbox's proxy.

if (process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  // This Node obeys NODE_USE_ENV_PROXY, but may warn at every start that doing so is experimental.
  const emit = process.emit;
  process.emit = function (name, warning) {
    return name === "warning" && warning && warning.code === "UNDICI-EHPA" ? false : emit.apply(this, arguments);
  };
} else if (typeof fetch === "function" && process.env.https_proxy) {
  const direct = fetch;
  const proxy = new URL(process.env.https_proxy);
  const local = (process.env.no_proxy || "").split(",");
  let dispatcher;

  const connect = ({ hostname, port, protocol, servername }, done) => {
    const secure = protocol === "https:";
    const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (secure ? 443 : 80)}`;
    const request = require("http").request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path });
    request.on("error", done).on("connect", (response, socket) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        return done(new Error(`The proxy answered ${response.statusCode} for ${path}`));
      }
      if (!secure) return done(null, socket);
      const wrapped = require("tls").connect({ socket, host: hostname, servername }, () => done(null, wrapped));
      wrapped.once("error", done);
    });
    request.end();
  };

  globalThis.fetch = async function fetch(resource, options) {
    const host = new URL(resource.url || resource).hostname.replace(/^\[|\]$/g, "");
    new Headers(); // Node loads its HTTP client at first use, and has no other way to the class of its dispatcher
    const usual = globalThis[Symbol.for("undici.globalDispatcher.1")];
    if (local.includes(host) || !usual || usual.constructor.name !== "Agent") return direct(resource, options);
    dispatcher = dispatcher || new usual.constructor({ connect });
    return direct(resource, { dispatcher, ...options });
  };
}
