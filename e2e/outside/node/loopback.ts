// Loaded before server-everything, which would listen on every interface. It hands PORT to
// listen(), and that takes an address too.

const address = { host: "127.0.0.1", port: Number(process.env.PORT) };
Object.assign(process, { env: { ...process.env, PORT: address } });
