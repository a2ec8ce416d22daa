// An IoT Agent provisions a device, sends a measurement and carries a command.
// Usage: node agent.js BROKER_URL PORT legacy|notification
const assert = require("node:assert/strict");
const { promisify } = require("node:util");
const agent = require("iotagent-node-lib");

const [broker, port, cmdMode] = process.argv.slice(2);
const self = `http://127.0.0.1:${port}`;
const service = cmdMode;

async function call(method, url, body) {
  const headers = { "Fiware-Service": service, "Fiware-ServicePath": "/hall", ...(body && { "Content-Type": "application/json" }) };
  const answer = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  const text = await answer.text();
  assert.ok(answer.ok, `${method} ${url}: ${answer.status} ${text}`);
  return text && JSON.parse(text);
}

async function main() {
  await promisify(agent.activate)({
    logLevel: "ERROR",
    contextBroker: { url: broker, ngsiVersion: "v2" },
    server: { host: "127.0.0.1", port },
    deviceRegistry: { type: "memory" },
    types: {},
    timestamp: true,
    providerUrl: self,
    defaultResource: "/iot/json",
  });
  const commanded = new Promise((resolve) => {
    agent.setCommandHandler((id, type, tenant, path, commands, done) => {
      resolve({ id, commands });
      done(null, { id, type, attributes: commands });
    });
    agent.setNotificationHandler((device, commands, done) => {
      // The agent creates the entity with null commands, which fires its own subscription.
      if (commands.some(({ value }) => value !== null)) resolve({ id: device.name, commands });
      done();
    });
  });

  await call("POST", `${self}/iot/devices`, {
    devices: [{
      device_id: "lamp1", apikey: "key", entity_name: "Lamp:1", entity_type: "Lamp", timestamp: true, cmdMode,
      attributes: [{ object_id: "l", name: "lux", type: "Number" }],
      commands: [{ name: "on", type: "command" }],
    }],
  });
  const device = await promisify(agent.getDevice)("lamp1", "key", service, "/hall");
  await promisify(agent.update)(device.name, device.type, "key", [{ name: "l", type: "Number", value: 412.5 }], device);
  const entity = `${broker}/v2/entities/Lamp:1`;
  const measured = await call("GET", `${entity}?attrs=lux,TimeInstant`);
  assert.equal(measured.lux.value, 412.5);
  assert.equal(measured.lux.metadata.TimeInstant.value, measured.TimeInstant.value);

  await call(cmdMode === "legacy" ? "PATCH" : "POST", `${entity}/attrs?type=Lamp`, { on: { type: "command", value: "bright" } });
  const { id, commands } = await commanded;
  assert.equal(id, "Lamp:1");
  assert.equal(commands.find((command) => command.name === "on").value, "bright");
  await promisify(agent.setCommandResult)(device.name, "/iot/json", "key", "on", "done", "OK", device);
  assert.deepEqual(await call("GET", `${entity}?attrs=on_status,on_info&options=values`), ["OK", "done"]);

  await call("DELETE", `${self}/iot/devices/lamp1?apikey=key`);
  assert.deepEqual([await call("GET", `${broker}/v2/registrations`), await call("GET", `${broker}/v2/subscriptions`)], [[], []]);
  console.log("all checks passed");
}

main().then(() => process.exit(0), (error) => {
  console.error(error);
  process.exit(1);
});
