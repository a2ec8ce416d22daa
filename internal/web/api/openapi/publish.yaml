paths:
  /v1/publish:
    post:
      operationId: publish
      tags: [node]
      summary: Publish the body as an MQTT message, with the caller's rights
      parameters:
        - {name: topic, in: query, required: true, description: "The topic, which may have prefixes such as $once/ID/", schema: {type: string}}
        - {name: qos, in: query, description: The QoS of the message, schema: {type: integer, minimum: 0, maximum: 2, default: 1}}
        - {name: retain, in: query, description: "Keep it as the topic's value; an empty body clears that", schema: {type: boolean, default: false}}
      requestBody: {description: The payload, content: {"*/*": {}}}
      responses:
        "204": {description: "It was taken, and is on disk if any durable session or peer needs it, as after a PUBACK"}
        default: {$ref: "#/components/responses/Problem"}
components:
  schemas:
    OutboundStatus:
      type: object
      description: A bridge or a webhook. Its counts start when the node starts, or when its config changes.
      required: [name, connected, backlog, problem]
      properties:
        name: {type: string}
        url: {type: string, description: "The scheme, host and port of the other system"}
        connected: {type: boolean, description: "For a webhook, its last request did not fail"}
        since: {type: string, format: date-time, description: When connected last changed}
        backlog: {type: integer, description: Stored messages that the other system has not acknowledged}
        backlog_bytes: {type: integer}
        problem: {type: string, description: Empty if all is well}
        sent: {type: integer}
        received: {type: integer}
        dropped: {type: integer, description: Messages that one side would never take}
        last_drop: {type: string, description: "The topic of the latest of those, and why it was dropped"}
