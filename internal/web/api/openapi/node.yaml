tags:
  - {name: node, description: The node itself}
paths:
  /healthz:
    get:
      operationId: getHealth
      tags: [node]
      summary: Liveness, with or without peers and a quorum
      security: []
      responses:
        "200":
          description: The node serves
          content: {application/json: {schema: {type: object, properties: {status: {const: ok}}}}}
  /metrics:
    get:
      operationId: getMetrics
      tags: [node]
      summary: Prometheus metrics
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      operationId: getStatus
      tags: [node]
      summary: How the node is doing
      responses:
        "200": {description: Its status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/backup:
    post:
      operationId: takeBackup
      tags: [node]
      summary: As an admin, take a consistent copy of the node's data, without its keys
      responses:
        "200": {description: The file for waybill restore, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/clients:
    get:
      operationId: listClients
      tags: [node]
      summary: As an admin, list the MQTT sessions by client id
      parameters:
        - {name: prefix, in: query, description: The client id starts with this, schema: {type: string}}
        - {name: search, in: query, description: "A part of the client id or the user, in any letter case", schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Client"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/clients/{id}:
    get:
      operationId: getClient
      tags: [node]
      summary: As an admin, read one session with all of its subscriptions
      parameters:
        - {name: id, in: path, required: true, description: The client id, schema: {type: string}}
      responses:
        "200": {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Client"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: endClient
      tags: [node]
      summary: As an admin, disconnect a client and discard its session
      parameters:
        - {name: id, in: path, required: true, description: The client id, schema: {type: string}}
      responses:
        "204": {description: It has ended}
        default: {$ref: "#/components/responses/Problem"}
components:
  schemas:
    Status:
      type: object
      required: [node, member, version, clients, ledger]
      properties:
        node: {type: string}
        member: {type: string}
        version: {type: string}
        clients: {type: integer, description: Connected}
        sessions: {type: integer}
        subscriptions: {type: integer}
        retained: {type: integer}
        queued: {type: integer}
        queued_bytes: {type: integer}
        messages_received: {type: integer}
        messages_sent: {type: integer}
        dropped: {type: integer}
        drops: {type: array, items: {type: object, properties: {cause: {type: string}, count: {type: integer}}}}
        disk_low: {type: boolean}
        listeners: {type: array, items: {type: object, properties: {kind: {type: string}, address: {type: string}}}}
        bridges: {type: array, items: {$ref: "#/components/schemas/OutboundStatus"}}
        webhooks: {type: array, items: {$ref: "#/components/schemas/OutboundStatus"}}
        ledger: {$ref: "#/components/schemas/LedgerStatus"}
        ngsi: {type: array, description: The tenants of the context broker, items: {$ref: "#/components/schemas/Tenant"}}
        private:
          type: object
          description: The private values and files on this node
          properties:
            bytes: {type: integer}
            missing: {type: integer, description: How many this member may read that the node lacks}
            problem: {type: string}
        standby: {type: boolean, description: "This replica serves no clients, and has only the replicas to report"}
        replicas: {type: array, items: {$ref: "#/components/schemas/Replica"}}
        roaming:
          type: object
          description: The sessions that move between the member's nodes, if mesh.sessions is member
          required: [moved_in, moved_out, started_afresh, wills_published, leaving, elsewhere]
          properties:
            moved_in: {type: integer}
            moved_out: {type: integer}
            started_afresh: {type: integer, description: Clients whose session was on a node that could not be reached}
            wills_published: {type: integer, description: Wills published for a silent node}
            leaving: {type: integer, description: Sessions that have moved away and for which messages are still held or collected}
            elsewhere: {type: integer, description: Sessions known to be on the other nodes}
        restored:
          type: object
          description: The last restore of this directory, if there has been one
          required: [taken, at, holding]
          properties:
            taken: {type: string, format: date-time, description: When the backup was taken}
            at: {type: string, format: date-time, description: When it was restored}
            holding: {type: boolean, description: The node signs no vote until it has caught up with its peers}
        peers:
          type: array
          items:
            type: object
            properties:
              node: {type: string}
              member: {type: string}
              version: {type: string, description: "Its release, while it is connected for consensus"}
              connected: {type: boolean}
              since: {type: string, format: date-time, description: When the link last came up or went down}
              transport: {enum: [tcp, quic], description: Only while connected}
              address: {type: string, description: Its mesh address in the directory}
              problem: {type: string, description: Why it is not connected}
              routing: {enum: [both, events, subscriptions]}
              interests: {type: integer}
              backlog: {type: integer, description: Messages that it has not acknowledged}
              backlog_bytes: {type: integer}
              lag_seconds: {type: number, description: The age of the oldest of those}
              messages_dropped: {type: integer}
              messages_offline: {type: integer, description: Messages of QoS 0 that were not kept while the link was down}
              messages_missed: {type: integer}
              bytes_sent: {type: integer}
              bytes_received: {type: integer}
              refusals: {type: integer}
              messages_sent: {type: integer}
              messages_received: {type: integer}
    LedgerStatus:
      type: object
      required: [height, seq, app_hash, quorum]
      properties:
        network: {type: string}
        height: {type: integer}
        seq: {type: integer}
        app_hash: {$ref: "#/components/schemas/Hash"}
        quorum: {type: boolean, description: More than two thirds of the voting power is in reach and the ledger is not stalled}
        catching_up: {type: boolean}
        validator: {type: boolean}
        listed: {type: boolean, description: The directory has this node with its present key}
        key_differs: {type: boolean, description: "The directory has this node with another key, as between a rekey and the restart"}
        members: {type: integer}
        survives: {type: integer, description: How many members can fail or lie}
        peers: {type: integer}
        waiting: {type: integer, description: Ops on this node's disk that have not committed}
        evidence:
          description: Validators that signed two different votes at one height
          type: array
          items:
            type: object
            properties:
              member: {type: string}
              node: {type: string}
              height: {type: integer}
              time: {$ref: "#/components/schemas/Time"}
        rules: {type: integer, description: The version of the ledger's rules that is in force}
        rules_since: {type: integer, description: The first height under those rules}
        newest_rules: {type: integer, description: The newest rules that this node can run}
        links: {type: array, items: {$ref: "#/components/schemas/LinkStatus"}}
        upgrade:
          type: object
          description: The vote for the next rules, if this node or a validator can run them
          properties:
            rules: {type: integer}
            voted: {$ref: "#/components/schemas/Names"}
            not_voted: {$ref: "#/components/schemas/Names"}
            needed: {type: integer, description: Votes; 0 in a network of one member}
            not_ready: {$ref: "#/components/schemas/Names", description: Validators that have not said that they can run those rules}
        pruned_to: {type: integer, description: This node has no events up to this seq}
        failure: {type: string, description: Why the ledger has stopped on this node}
        stalled: {type: string, description: Why a block that is due has not come for ten seconds}
        clock: {type: string, description: How this node's clock disagrees with the ledger's time}
        trust: {type: string, description: "HEIGHT:HASH of a recent block, for --trust"}
        incompatible:
          type: array
          description: Nodes that this one refuses for their consensus protocol, rules or genesis file
          items:
            type: object
            required: [node, reason]
            properties:
              node: {type: string}
              reason: {type: string}
    Client:
      type: object
      properties:
        client: {type: string}
        user: {type: string}
        connected: {type: boolean}
        persistent: {type: boolean}
        listener: {type: string}
        remote: {type: string}
        protocol: {type: string}
        left: {$ref: "#/components/schemas/Time"}
        left_reason: {type: string, description: "Why its connection ended, unless the node has started since"}
        subscriptions: {type: array, items: {type: object, properties: {filter: {type: string}, qos: {type: integer}}}}
        subscription_count: {type: integer}
        queued: {type: integer}
        queued_bytes: {type: integer}
        in_flight: {type: integer}
