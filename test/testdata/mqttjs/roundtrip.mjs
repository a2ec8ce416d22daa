// Sends itself a message at each QoS, and prints what comes back. Arguments: URL, protocol version.
import mqtt from "mqtt";

const [url, version] = process.argv.slice(2);
const client = await mqtt.connectAsync(url, { protocolVersion: Number(version), reconnectPeriod: 0 });
await client.subscribeAsync("js/#", { qos: 2 });
for (const qos of [0, 1, 2]) {
  const arrival = new Promise((resolve) => client.once("message", (topic, payload, packet) => resolve(packet)));
  await client.publishAsync(`js/${qos}`, Buffer.alloc(100000, qos), { qos });
  const packet = await arrival;
  console.log(packet.topic, packet.qos, packet.payload.equals(Buffer.alloc(100000, qos)));
}
await client.endAsync();
