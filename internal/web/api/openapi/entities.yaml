tags:
  - {name: entities, description: "Context entities. NGSI-v2 itself is served on listen.ngsi, and specified by Orion's manual."}
paths:
  /v1/entities:
    get:
      operationId: listEntities
      tags: [entities]
      summary: The entities of a tenant that the caller may read
      description: It takes the other parameters of GET /v2/entities too, and asks no provider.
      parameters:
        - {name: tenant, in: query, schema: {type: string, default: default}}
        - {name: type, in: query, schema: {type: string}}
        - {name: idPattern, in: query, schema: {type: string}}
        - {name: q, in: query, description: A query in NGSI's simple query language, schema: {type: string}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 20}}
      responses:
        "200":
          description: A page of normalized entities, the oldest first
          headers:
            Fiware-Total-Count: {description: "How many match, with options=count", schema: {type: integer}}
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/entities/import:
    post:
      operationId: importEntities
      tags: [entities]
      summary: Store what another NGSI-v2 broker holds, with its ids and dates, and notify nobody (admin)
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tenant: {type: string}
                entities: {type: array, items: {$ref: "#/components/schemas/ImportedEntity"}}
                subscriptions: {type: array, items: {$ref: "#/components/schemas/ScopedDocument"}}
                registrations: {type: array, items: {$ref: "#/components/schemas/ScopedDocument"}}
      responses:
        "200":
          description: What is on disk, and what was left out
          content:
            application/json:
              schema:
                type: object
                properties:
                  entities: {type: integer}
                  subscriptions: {type: integer}
                  registrations: {type: integer}
                  problems: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Problem"}
components:
  schemas:
    ImportedEntity:
      type: object
      required: [entity, with_builtins]
      properties:
        entity: {type: object, description: "Normalized, with only its own attributes and dateExpires"}
        with_builtins: {type: object, description: The same with the builtins that give its service path and dates}
    ScopedDocument:
      type: object
      required: [service_path, document]
      properties:
        service_path: {type: string}
        document: {type: object, description: A subscription or a registration as NGSI-v2 shows it}
    Tenant:
      type: object
      properties:
        tenant: {type: string}
        entities: {type: integer}
        subscriptions: {type: integer}
        registrations: {type: integer}
        failing_subscriptions: {type: integer}
        queued_notifications: {type: integer}
        queued_bytes: {type: integer}
