paths:
  /readyz:
    get:
      operationId: getReadiness
      tags: [node]
      summary: Whether this process serves clients. A standby answers 503.
      security: []
      responses:
        "200":
          description: It serves clients
          content: {application/json: {schema: {type: object, properties: {status: {const: ok}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/replicas:
    get:
      operationId: listReplicas
      tags: [node]
      summary: The node's replicas and their lag. A standby answers too.
      responses:
        "200": {$ref: "#/components/responses/Replicas"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/replicas/add:
    post:
      operationId: addReplica
      tags: [node]
      summary: As an admin, add a replica that waits without data. It votes once it has caught up.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReplicaRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Replicas"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/replicas/remove:
    post:
      operationId: removeReplica
      tags: [node]
      summary: As an admin, remove a standby
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReplicaRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Replicas"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/replicas/switch:
    post:
      operationId: switchReplica
      tags: [node]
      summary: As an admin, begin to hand over to a standby; without an address, to the one that is furthest on
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReplicaRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Replicas"}
        default: {$ref: "#/components/responses/Problem"}
components:
  responses:
    Replicas:
      description: The replicas; none on a node without replication.listen
      content:
        application/json:
          schema: {type: object, required: [replicas], properties: {replicas: {type: array, items: {$ref: "#/components/schemas/Replica"}}}}
  schemas:
    ReplicaRequest:
      type: object
      properties:
        address: {type: string, description: "The replica's replication.listen, as HOST:PORT"}
    Replica:
      type: object
      required: [address, role, self, connected, lag_entries, lag_seconds]
      properties:
        address: {type: string}
        role: {enum: [active, standby, joining], description: One that is joining has no vote yet}
        self: {type: boolean, description: It is the one that answers}
        connected: {type: boolean}
        lag_entries: {type: integer, description: Committed writes that it does not have on disk}
        lag_seconds: {type: number, description: How long ago it was last caught up}
        problem: {type: string}
        mqtt: {type: string}
        http: {type: string}
        mesh: {type: string}
        consensus: {type: string}
        version: {type: string}
