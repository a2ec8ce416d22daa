# What the other files share.
info:
  title: Waybill
  description: >-
    The HTTP API of one Waybill node. Its users and ACL are those of MQTT. Errors are RFC 9457 problems with a stable
    code. A list is one page; pass its next as after until next is null.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security: [{password: []}, {token: []}, {session: []}, {certificate: []}, {}]
paths:
  /openapi.json:
    get:
      operationId: getOpenAPI
      tags: [node]
      summary: This document
      security: []
      responses:
        "200": {description: The document, content: {application/json: {schema: {type: object}}}}
components:
  securitySchemes:
    password: {type: http, scheme: basic}
    certificate: {type: mutualTLS, description: The certificate's common name is the user.}
  parameters:
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after: {name: after, in: query, description: The next of the page before, schema: {type: string}}
    since: {name: since, in: query, description: From this time on, schema: {type: string, format: date-time}}
    until: {name: until, in: query, description: Up to this time, schema: {type: string, format: date-time}}
  responses:
    Problem:
      description: The request was refused or failed
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Time: {type: string, format: date-time}
    Next: {type: [string, "null"], description: The cursor for the next page; null at the end}
    Problem:
      type: object
      required: [status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: A stable word for the cause, examples: [invalid, not_holder, version_conflict]}
        detail: {type: string}
        op_id: {type: string}
