// The library ngsijs drives the API.
// Usage: node ngsijs.js BROKER_URL PORT
const assert = require("node:assert/strict");
const http = require("node:http");
const NGSI = require("ngsijs");

const [broker, port] = process.argv.slice(2);

async function main() {
  const connection = new NGSI.Connection(broker, { headers: { "Fiware-Service": "js" } });
  const api = connection.v2;
  const room = { id: "Room1", type: "Room" };
  assert.match((await connection.getServerDetails()).details.orion.version, /^4\./);

  assert.equal((await api.createEntity({ ...room, t: 20 }, { keyValues: true })).location, "/v2/entities/Room1?type=Room");
  await assert.rejects(api.createEntity(room), NGSI.AlreadyExistsError);
  await assert.rejects(api.createEntity({ id: "a b" }), NGSI.BadRequestError);
  await assert.rejects(api.getEntity("none"), NGSI.NotFoundError);

  const notified = new Promise((resolve) => {
    http.createServer(async (request, response) => {
      const chunks = await request.toArray();
      response.end(() => resolve(JSON.parse(Buffer.concat(chunks))));
    }).listen(port, "127.0.0.1");
  });
  const { subscription } = await api.createSubscription({
    subject: { entities: [{ idPattern: ".*" }], condition: { expression: { q: "t>25" } } },
    notification: { http: { url: `http://127.0.0.1:${port}` }, attrs: ["t"], attrsFormat: "keyValues" },
  });
  await api.appendEntityAttributes({ ...room, size: { value: { w: 3 } }, door: { value: "open" } });
  await api.updateEntityAttributes({ ...room, t: 26 }, { keyValues: true });
  assert.deepEqual(await notified, { subscriptionId: subscription.id, data: [{ ...room, t: 26 }] });
  await api.updateSubscription({ id: subscription.id, status: "inactive" });
  assert.equal((await api.getSubscription(subscription.id)).subscription.status, "inactive");
  assert.equal((await api.listSubscriptions({ count: true })).count, 1);
  await api.deleteSubscription(subscription.id);

  await api.replaceEntityAttribute({ ...room, attribute: "t", value: 5 });
  assert.equal((await api.getEntityAttribute({ ...room, attribute: "t" })).attribute.value, 5);
  await api.replaceEntityAttributeValue({ ...room, attribute: "size", value: { w: 4 } });
  assert.deepEqual((await api.getEntityAttributeValue({ ...room, attribute: "size" })).value, { w: 4 });
  await api.deleteEntityAttribute({ ...room, attribute: "door" });
  assert.deepEqual((await api.getEntityAttributes({ ...room, keyValues: true })).attributes, { t: 5, size: { w: 4 } });
  await api.replaceEntityAttributes({ ...room, t: 1 }, { keyValues: true });

  await api.batchUpdate({ actionType: "append", entities: [{ id: "Room1", type: "Hall", t: 2 }, { id: "Room2", type: "Room", t: 3 }] }, { keyValues: true });
  await assert.rejects(api.getEntity("Room1"), NGSI.TooManyResultsError);
  const page = await api.listEntities({ q: "t>1;t<9", orderBy: "!t", limit: 1, count: true, keyValues: true });
  assert.deepEqual([page.count, page.results], [2, [{ id: "Room2", type: "Room", t: 3 }]]);
  assert.deepEqual((await api.batchQuery({ entities: [{ idPattern: "1$" }], attrs: ["t"] }, { values: true })).results, [[1], [2]]);
  assert.deepEqual((await api.listTypes({ values: true })).results, ["Hall", "Room"]);
  assert.equal((await api.getType("Room")).type.count, 2);
  await api.deleteEntity(room);

  const { registration } = await api.createRegistration({ dataProvided: { entities: [room] }, provider: { http: { url: `http://127.0.0.1:${port}` } } });
  assert.equal((await api.getRegistration(registration.id)).registration.status, "active");
  assert.equal((await api.listRegistrations()).results.length, 1);
  await api.deleteRegistration(registration.id);
  console.log("all checks passed");
}

main().then(() => process.exit(0), (error) => {
  console.error(error);
  process.exit(1);
});
