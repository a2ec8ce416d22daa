tags:
  - {name: privacy, description: "Files for chosen readers, aliases, and forgetting a person"}
paths:
  /v1/assets/{id}/files/{name}:
    put:
      operationId: attachFile
      tags: [privacy]
      summary: Attach a file of up to 256 MiB, by an update that holds only its digest
      description: It needs the right to write $asset/ID/update.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/fileName"
        - {name: readers, in: query, description: "The members that may read it besides the writer's, with commas", schema: {type: string}}
        - {name: op_id, in: query, schema: {type: string}}
        - {name: if_version, in: query, schema: {type: integer, minimum: 0}}
        - name: Waybill-Signed-Op
          in: header
          description: A signed update that names the file, in place of the three parameters before
          schema: {$ref: "#/components/schemas/SignedOp"}
        - $ref: "#/components/parameters/wait"
      requestBody:
        required: true
        content: {"*/*": {}}
      responses:
        "200": {description: It committed, content: {application/json: {schema: {$ref: "#/components/schemas/Event"}}}}
        "202": {$ref: "#/components/responses/Waiting"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getFile
      tags: [privacy]
      summary: A file, from a node of one of its readers
      description: It needs the right to read $asset/ID/private/NAME. It waits for a node that is still fetching the file, and then answers 503.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/fileName"
        - $ref: "#/components/parameters/version"
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {description: The file, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/aliases:
    get:
      operationId: listAliases
      tags: [privacy]
      summary: This member's aliases for an admin or an auditor, and the caller's own for anyone else
      responses:
        "200":
          description: All of them, on one page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {type: object, required: [alias, user], properties: {alias: {type: string}, user: {type: string}}}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/forget:
    post:
      operationId: forgetUser
      tags: [privacy]
      summary: Erase a person from this member's nodes
      description: For admins. It answers once the bytes have left the disks of the nodes that it reached.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [user], properties: {user: {type: string}}}}}
      responses:
        "200":
          description: What was erased, and what was not reached
          content:
            application/json:
              schema:
                type: object
                required: [complete, nodes, not_reached]
                properties:
                  complete: {type: boolean, description: Every node of the member has carried it out}
                  nodes:
                    type: array
                    items: {type: object, properties: {node: {type: string}, erased: {type: object, additionalProperties: {type: integer}}}}
                  not_reached:
                    type: array
                    items: {type: object, required: [what, detail], properties: {node: {type: string}, what: {type: string}, detail: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  parameters:
    fileName: {name: name, in: path, required: true, schema: {type: string, maxLength: 128}}
  schemas:
    Aliases: {type: object, additionalProperties: {type: string}, description: The actors behind this member's aliases}
    PrivateValues:
      type: object
      additionalProperties:
        type: object
        properties:
          value: {description: Any JSON. A signed op has the digest in its place.}
          readers: {type: array, items: {type: string}, description: Members}
          salt: {$ref: "#/components/schemas/Hash", description: Random unless it is given}
          digest: {$ref: "#/components/schemas/Hash"}
    PrivateEntries:
      type: object
      description: Private values or files, by name
      additionalProperties:
        type: object
        required: [writer, seq]
        properties:
          digest: {$ref: "#/components/schemas/Hash"}
          readers: {type: array, items: {type: string}}
          writer: {type: string, description: The member that wrote it}
          seq: {type: integer, description: Of the event that wrote it}
          value: {description: "On a reader's node, for a user who may read $asset/ID/private/NAME"}
          missing: {type: boolean, description: The node has not been able to fetch the value yet}
          erased: {type: boolean}
          size: {type: integer, description: Of a file}
          type: {type: string, description: A file's media type}
