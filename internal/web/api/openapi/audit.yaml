tags:
  - {name: audit, description: "The audit trail, for admins and auditors"}
paths:
  /v1/audit/records:
    get:
      operationId: listAuditRecords
      tags: [audit]
      summary: Records in order, with their recipients brought up to date
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - {name: order, in: query, schema: {enum: [oldest, newest], default: oldest}}
        - {name: replays, in: query, description: Add to each retained message the first 1000 recipients and peers that it went to later, schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/AuditRecords"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/undelivered:
    get:
      operationId: listUndelivered
      tags: [audit]
      summary: Messages whose plan was not carried out in full
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/AuditRecords"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/who:
    get:
      operationId: listWho
      tags: [audit]
      summary: Who was sent the messages. The row of a peer has no client.
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/auditMin"
      responses:
        "200": {$ref: "#/components/responses/AuditTallies"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/denied:
    get:
      operationId: listDenied
      tags: [audit]
      summary: Refusals by client and action and reason
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/auditMin"
      responses:
        "200": {$ref: "#/components/responses/AuditTallies"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/dropouts:
    get:
      operationId: listDropouts
      tags: [audit]
      summary: Clients that were timed out
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/auditMin"
      responses:
        "200": {$ref: "#/components/responses/AuditTallies"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/gaps:
    get:
      operationId: listAuditGaps
      tags: [audit]
      summary: The parts of the trail that a question with this filter cannot search. An export or a stream has their reasons in the header Waybill-Audit-Gaps.
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/AuditGap"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/check:
    post:
      operationId: checkPolicy
      tags: [audit]
      summary: Messages that broke a policy, each with only the recipients and peers at fault
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/AuditPolicy"}}
          application/yaml: {schema: {$ref: "#/components/schemas/AuditPolicy"}}
      responses:
        "200": {$ref: "#/components/responses/AuditRecords"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/digest:
    post:
      operationId: digestPayload
      tags: [audit]
      summary: The digest that records show for a payload
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "200": {description: The digest, content: {application/json: {schema: {type: object, properties: {digest: {type: string}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/messages/{id}:
    get:
      operationId: traceMessage
      tags: [audit]
      summary: The way of one message across nodes
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{32}$"}}
      responses:
        "200": {description: The answers, content: {application/json: {schema: {$ref: "#/components/schemas/AuditTrace"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/messages/{id}/receipt:
    get:
      operationId: getMessageReceipt
      tags: [audit]
      summary: The proof of this node's records of one message, for `waybill verify`
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{32}$"}}
      responses:
        "200":
          description: The receipt
          content:
            application/json:
              schema:
                type: object
                required: [format, kind, message, records, log, seals, anchor]
                properties:
                  format: {type: integer}
                  kind: {const: message}
                  message: {type: string}
                  records: {type: array, items: {type: object}, description: Each is one row of the trail with its path to a seal}
                  log: {type: string, contentEncoding: base64}
                  seals: {type: string, contentEncoding: base64}
                  anchor: {type: object, description: The ledger's receipt for the anchor that follows the seals}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/stream:
    get:
      operationId: streamAuditRecords
      tags: [audit]
      summary: Each record as it is written, one a line or, as a WebSocket, one a frame
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - {name: after, in: query, description: First catch up from the record with this seq, schema: {type: integer}}
      responses:
        "200": {description: Records without end, content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/AuditRecord"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/export:
    get:
      operationId: exportAuditTrail
      tags: [audit]
      summary: The trail as RDF; or all of it, signed
      parameters:
        - $ref: "#/components/parameters/auditFilter"
        - {name: format, in: query, schema: {enum: [turtle, jsonld, nquads, signed], default: turtle}}
      responses:
        "200": {description: The export, content: {text/turtle: {}, application/ld+json: {}, application/n-quads: {}, application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit/plans:
    get:
      operationId: getPlans
      tags: [audit]
      summary: The plans and the vocabulary as RDF
      parameters:
        - {name: format, in: query, schema: {enum: [turtle, jsonld, nquads], default: turtle}}
      responses:
        "200": {description: The plans, content: {text/turtle: {}, application/ld+json: {}, application/n-quads: {}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  parameters:
    auditMin: {name: min, in: query, description: Leave out rows with a lower count, schema: {type: integer}}
    auditFilter:
      name: filter
      in: query
      style: form
      explode: true
      schema:
        type: object
        properties:
          action: {type: string, description: "Actions, with commas between"}
          outcome: {enum: [done, refused]}
          reason: {type: string}
          topic: {type: string, description: A topic filter}
          client: {type: string, description: The client id that acted}
          user: {type: string, description: The user who acted}
          search: {type: string, description: "A part of the client id or the user, in any letter case"}
          recipient: {type: string, description: A client id that the message was meant for}
          message: {type: string}
          digest: {type: string}
          since: {$ref: "#/components/schemas/Time"}
          until: {$ref: "#/components/schemas/Time"}
  responses:
    AuditRecords:
      description: One page
      content:
        application/json:
          schema:
            type: object
            required: [items, next]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}}
              next: {$ref: "#/components/schemas/Next"}
              gaps: {type: array, items: {$ref: "#/components/schemas/AuditGap"}, description: Left out if there is none}
    AuditTallies:
      description: One page
      content:
        application/json:
          schema:
            type: object
            required: [items, next]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/AuditTally"}}
              next: {$ref: "#/components/schemas/Next"}
              gaps: {type: array, items: {$ref: "#/components/schemas/AuditGap"}, description: Left out if there is none}
  schemas:
    AuditRecord:
      type: object
      required: [seq, time, node, action, outcome, reason, client, user, topic]
      properties:
        seq: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        node: {type: string}
        action: {enum: [connect, disconnect, subscribe, unsubscribe, publish, will, delivery, replay, session_end, forward, http, admin, trail]}
        outcome: {enum: [done, refused]}
        reason: {type: string}
        detail: {type: string}
        client: {type: string}
        user: {type: string}
        topic: {type: string}
        qos: {type: integer}
        listener: {type: string}
        address: {type: string}
        count: {type: integer, description: "How many refusals, or lost messages or records, it stands for"}
        message: {type: string, description: The same on every node}
        origin: {type: string, description: MEMBER/NODE of the peer that the message came from}
        retain: {type: boolean}
        size: {type: integer}
        digest: {type: string}
        rules: {type: array, items: {type: string}, description: "In the answer of a check, the rules that were broken"}
        recipients:
          type: array
          items:
            type: object
            required: [node, client, user, qos, outcome, sent]
            properties:
              node: {type: string}
              client: {type: string}
              user: {type: string}
              group: {type: string}
              qos: {type: integer}
              outcome: {enum: [queued, sent, acknowledged, dropped]}
              reason: {type: string}
              sent: {type: boolean, description: "It was written to the client, whatever happened afterwards"}
        peers:
          type: array
          items:
            type: object
            required: [node, outcome]
            properties: {node: {type: string}, outcome: {enum: [forwarded, withheld]}, reason: {type: string}}
    AuditGap:
      type: object
      required: [reason, after, before, until, detail]
      properties:
        reason: {enum: [expired, trimmed, crash, restored, lost, rekeyed]}
        after: {type: integer, description: "The seq of the record before it, or 0"}
        before: {type: integer, description: The seq of the record after it}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        detail: {type: string}
    AuditTally:
      type: object
      required: [node, client, user, count, first, last]
      properties:
        node: {type: string}
        client: {type: string}
        user: {type: string}
        action: {type: string}
        reason: {type: string}
        count: {type: integer}
        first: {$ref: "#/components/schemas/Time"}
        last: {$ref: "#/components/schemas/Time"}
        topic: {type: string, description: Of the last time}
        address: {type: string, description: Of the last time}
    AuditPolicy:
      type: object
      required: [rules]
      properties:
        rules:
          type: array
          items:
            type: object
            required: [topics]
            properties:
              name: {type: string}
              topics: {type: array, items: {type: string}}
              users: {type: array, items: {type: string}}
              clients: {type: array, items: {type: string}}
              nodes: {type: array, items: {type: string}}
              members: {type: array, items: {type: string}}
    AuditTrace:
      type: object
      required: [message, answers, unanswered]
      properties:
        message: {type: string}
        unanswered: {type: array, items: {type: object, properties: {node: {type: string}, reason: {type: string}}}}
        answers:
          type: array
          items:
            type: object
            properties:
              version: {type: integer}
              network: {type: string}
              member: {type: string}
              node: {type: string}
              message: {type: string}
              asked_by: {type: string}
              nonce: {type: string}
              time: {$ref: "#/components/schemas/Time"}
              known: {type: boolean}
              incomplete: {type: boolean, description: "It has no record, but its trail has a gap"}
              disclosed: {type: boolean, description: Whether records names the recipients}
              count: {type: integer, description: Of recipients}
              outcomes: {type: object, additionalProperties: {type: integer}}
              records: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}}
              signed: {type: string, contentEncoding: base64, description: "The fields above, as the JSON that was signed"}
              key: {type: string, contentEncoding: base64}
              signature: {type: string, contentEncoding: base64}
