tags:
  - {name: assets, description: "Ops, assets, events and receipts"}
paths:
  /v1/assets/{id}/{op}:
    post:
      operationId: submitOp
      tags: [assets]
      summary: Submit an op, and wait for its commit
      description: It needs the right to write $asset/ID/OP; pack and unpack also need that for each of their assets. An op without an op_id is given one.
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: op, in: path, required: true, schema: {$ref: "#/components/schemas/OpName"}}
        - $ref: "#/components/parameters/wait"
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/OpBody"}}
          application/jose: {schema: {$ref: "#/components/schemas/SignedOp"}}
      responses:
        "200": {description: It committed, content: {application/json: {schema: {$ref: "#/components/schemas/Event"}}}}
        "202": {$ref: "#/components/responses/Waiting"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ops:
    post:
      operationId: submitOps
      tags: [assets]
      summary: Submit ops in order
      description: Each succeeds or is refused on its own, unless atomic is set.
      parameters:
        - name: atomic
          in: query
          description: All take effect, or none. If one is refused, the others have the code aborted. The ops may have 240 KiB in all.
          schema: {type: boolean, default: false}
        - $ref: "#/components/parameters/wait"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: array
              maxItems: 1000
              items:
                oneOf:
                  - $ref: "#/components/schemas/SignedOp"
                  - allOf: [{$ref: "#/components/schemas/OpBody"}]
                    required: [op, asset]
                    properties:
                      op: {$ref: "#/components/schemas/OpName"}
                      asset: {type: string}
      responses:
        "200":
          description: A result for each
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Result"}}}}
        "202":
          description: The wait ended first, and some results have the code waiting
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Result"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ops/{op_id}:
    get:
      operationId: getResult
      tags: [assets]
      summary: The result of an op of the last 24 hours
      parameters:
        - {name: op_id, in: path, required: true, schema: {type: string}}
        - {name: actor, in: query, description: Who signed it; the caller by default, schema: {type: string}}
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {$ref: "#/components/responses/Result"}
        "202": {$ref: "#/components/responses/Waiting"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets:
    get:
      operationId: listAssets
      tags: [assets]
      summary: The assets that match every filter, by id
      description: Those whose $asset/ID/state the caller may not read are left out.
      parameters:
        - {name: prefix, in: query, description: The id starts with this, schema: {type: string}}
        - {name: type, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string}}
        - {name: holder, in: query, description: "An actor or a service; or a member, with all its actors and services", schema: {type: string}}
        - {name: parent, in: query, description: The asset that they are packed in directly, schema: {type: string}}
        - {name: closed, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/format"
        - {name: offered_to, in: query, schema: {$ref: "#/components/schemas/Addressee"}}
        - {name: within, in: query, description: A fence, schema: {type: string, examples: ["circle:52.52,13.405,500"]}}
        - {name: hash, in: query, description: The hash of one of its events, schema: {$ref: "#/components/schemas/Hash"}}
        - name: data
          in: query
          description: Any number of data.FIELD=VALUE. FIELD may be a path with dots.
          style: form
          explode: true
          schema: {type: object, propertyNames: {pattern: "^data[.]."}, additionalProperties: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Assets"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets/{id}:
    get:
      operationId: getAsset
      tags: [assets]
      summary: An asset, now or as it was
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/version"
        - {name: at, in: query, schema: {$ref: "#/components/schemas/Time"}}
      responses:
        "200": {description: The asset, content: {application/json: {schema: {$ref: "#/components/schemas/Asset"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets/{id}/events:
    get:
      operationId: getHistory
      tags: [assets]
      summary: An asset's events, oldest first
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: type, in: query, schema: {type: string}}
        - {name: after_version, in: query, description: Only the events that made later versions, schema: {type: integer, minimum: 0}}
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets/{id}/versions:
    get:
      operationId: listVersions
      tags: [assets]
      summary: An asset as it was at each version, oldest first
      description: It needs the right to read $asset/ID/state. Versions that this node has pruned are left out.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/afterVersion"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/format"
      responses:
        "200": {$ref: "#/components/responses/Assets"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets/{id}/states:
    get:
      operationId: listStates
      tags: [assets]
      summary: The versions at which an asset entered a state, oldest first
      description: It needs the right to read $asset/ID/state.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/afterVersion"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [version, time, state]
                      properties:
                        version: {type: integer}
                        time: {$ref: "#/components/schemas/Time"}
                        state: {type: string}
                        gap: {type: boolean, description: "The version before has been pruned, so the asset may have entered the state earlier"}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/map/assets:
    get:
      operationId: getAssetClusters
      tags: [assets]
      summary: The assets in an area, counted in clusters for a map
      description: Those whose $asset/ID/state the caller may not read are left out.
      parameters:
        - {name: within, in: query, required: true, description: A fence. One on an indoor map holds only its level., schema: {type: string}}
        - {name: spacing, in: query, required: true, description: About how many metres wide a cluster may be, schema: {type: number}}
      responses:
        "200":
          description: At most 20,000 open assets, and as many closed ones
          content:
            application/json:
              schema:
                type: object
                required: [open, closed, truncated]
                properties:
                  open: {type: array, items: {$ref: "#/components/schemas/Cluster"}}
                  closed: {type: array, items: {$ref: "#/components/schemas/Cluster"}}
                  truncated: {type: boolean, description: A smaller area may show more}
        default: {$ref: "#/components/responses/Problem"}
  /v1/assets/{id}/receipt:
    get:
      operationId: getReceipt
      tags: [assets]
      summary: Proof of an asset's state, of its absence or, with version, of that event
      parameters:
        - {name: way, in: query, description: Also prove each crossing that brought the asset here, schema: {type: boolean}}
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/version"
        - {name: disclose, in: query, description: "Add this private value, or the salt of this file", schema: {type: string}}
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {description: A receipt for waybill verify, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events:
    get:
      operationId: listEvents
      tags: [assets]
      summary: All events, by seq
      description: >-
        As a WebSocket it sends one event a frame, first those committed and then new ones. To resume, connect again
        with after set to the last seq. Those whose $asset/ID/events the caller may not read are left out.
        Without after or since it starts at the oldest event that the node has. With one that reaches into pruned
        events, the answer is 410 pruned.
      parameters:
        - {name: after, in: query, description: The seq of the last event already seen, schema: {type: integer, minimum: 0}}
        - {name: asset, in: query, schema: {type: string}}
        - {name: type, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
      responses:
        "101": {description: The WebSocket is open, headers: {Waybill-Network: {schema: {type: string}}}}
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Problem"}
components:
  parameters:
    id: {name: id, in: path, required: true, description: The asset's id, schema: {type: string, maxLength: 256}}
    op: {name: op, in: query, description: Only the events with this op, schema: {type: string}}
    format:
      name: format
      in: query
      description: CSV is the whole list. With a limit it is one page, and the header Waybill-Next holds the next value of after.
      schema: {type: string, enum: [json, csv], default: json}
    afterVersion: {name: after, in: query, description: Start after this version, schema: {type: integer, minimum: 0}}
    version: {name: version, in: query, schema: {type: integer, minimum: 1}}
    wait: {name: wait, in: query, description: How long to wait; at most 5m, schema: {type: string, default: 10s}}
  responses:
    Result:
      description: What the ledger made of the op
      content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
    Waiting:
      description: The op is on this node's disk, and commits once there is a quorum
      headers: {Location: {description: Where to ask for its result, schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
    Assets:
      description: One page
      content:
        text/csv: {schema: {type: string}}
        application/json:
          schema:
            type: object
            required: [items, next]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/Asset"}}
              next: {$ref: "#/components/schemas/Next"}
    Events:
      description: One page
      content:
        text/csv: {schema: {type: string}}
        application/json:
          schema:
            type: object
            required: [items, next]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/Event"}}
              next: {$ref: "#/components/schemas/Next"}
  schemas:
    Hash: {type: string, pattern: "^[0-9a-f]{64}$"}
    Duration: {type: string, examples: [30s, 1h30m]}
    Addressee: {type: string, description: "MEMBER/USER, MEMBER or service:MEMBER/NAME"}
    Addressees: {type: array, items: {$ref: "#/components/schemas/Addressee"}}
    OneOrMoreAddressees: {oneOf: [{$ref: "#/components/schemas/Addressee"}, {$ref: "#/components/schemas/Addressees"}]}
    OpName: {type: string, enum: [create, update, offer, accept, decline, withdraw, confirm, reassign, close, pack, unpack, erase, export]}
    SignedOp:
      type: string
      description: A compact JWS (EdDSA, kid MEMBER/USER) of the body plus op, asset, network, op_id and exp. Private values follow it, after a ~.
    OpBody:
      type: object
      description: A field that the op does not take is refused.
      properties:
        op_id: {type: string, description: For 24 hours a retry returns the first result}
        if_version: {type: integer, minimum: 0}
        message: {description: Any JSON; kept in the event only}
        type: {type: string, description: For create}
        data: {description: "For create; for update, a JSON merge patch"}
        state: {type: string, description: For create and update}
        location: {description: For create and update; any form of location}
        confirm_by: {$ref: "#/components/schemas/Addressee", description: For update}
        to: {$ref: "#/components/schemas/OneOrMoreAddressees", description: For offer and reassign}
        expires: {$ref: "#/components/schemas/Duration", description: For offer and a waiting update}
        lease: {$ref: "#/components/schemas/Duration", description: For offer}
        as: {$ref: "#/components/schemas/Addressee", description: For create and accept; the member or service that is to hold it}
        network: {type: string, description: "For export, the linked network; to_network in a signed op"}
        assets: {type: array, items: {type: string}, description: For pack and unpack}
        private:
          description: For create and update, the values; for erase, their names
          oneOf: [{$ref: "#/components/schemas/PrivateValues"}, {$ref: "#/components/schemas/Names"}]
        files: {$ref: "#/components/schemas/Names", description: For erase}
    Result:
      type: object
      required: [ok]
      properties:
        ok: {type: boolean}
        event: {$ref: "#/components/schemas/Event"}
        code: {type: string}
        detail: {type: string}
        op_id: {type: string}
    Event:
      type: object
      required: [seq, height, time, hash, op, asset, version, actor, signed_by, body]
      properties:
        seq: {type: integer, description: Counts the network's events from 1 with no gaps}
        height: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        hash: {$ref: "#/components/schemas/Hash"}
        op: {type: string, description: "An op, or lease_expired, offer_expired, confirm_expired, packed, unpacked or carried"}
        op_id: {type: string}
        asset: {type: string}
        version: {type: integer}
        actor: {type: string}
        signed_by: {type: string, description: "node:NAME, actor or ledger"}
        type: {type: string, description: The asset's}
        state: {type: string, description: The asset's after the event}
        holder: {type: string, description: The asset's after the event}
        previous_holder: {type: string, description: Only if the event changed the holder}
        signature: {$ref: "#/components/schemas/SignedOp", description: Only if the actor signed the op under rules 2 or later}
        key: {type: string, description: The actor's public key for that signature}
        body: {type: object, description: "The op's body. For packed, unpacked and carried, the asset, op and seq of the container's event, and the network of an export."}
        private: {$ref: "#/components/schemas/PrivateEntries"}
        files: {$ref: "#/components/schemas/PrivateEntries"}
        aliases: {$ref: "#/components/schemas/Aliases"}
    Location:
      type: [object, "null"]
      required: [lat, lon]
      properties: {lat: {type: number}, lon: {type: number}, level: {type: integer}}
    Cluster:
      type: object
      required: [asset, count, lat, lon, radius]
      properties:
        asset: {type: string, description: The lowest id. The cluster is at this asset's location.}
        count: {type: integer}
        lat: {type: number}
        lon: {type: number}
        level: {type: integer}
        radius: {type: number, description: Metres to the farthest of its assets}
    Asset:
      type: object
      required: [asset, type, version, state, closed, holder, data, location, offer, lease, pending, created, updated]
      properties:
        asset: {type: string}
        type: {type: string}
        version: {type: integer}
        state: {type: string}
        closed: {type: boolean}
        holder: {$ref: "#/components/schemas/Addressee"}
        parent: {type: string, description: The asset that it is packed in}
        export: {$ref: "#/components/schemas/OpenExport"}
        origin: {$ref: "#/components/schemas/Origin"}
        moved_to: {type: string, description: "The network that it left for, or stayed in, when it was closed here"}
        contains: {type: integer, description: How many assets are packed directly in it}
        data: {}
        private: {$ref: "#/components/schemas/PrivateEntries"}
        files: {$ref: "#/components/schemas/PrivateEntries"}
        aliases: {$ref: "#/components/schemas/Aliases"}
        location: {$ref: "#/components/schemas/Location"}
        offer:
          type: [object, "null"]
          properties:
            to: {$ref: "#/components/schemas/Addressees"}
            expires: {$ref: "#/components/schemas/Time"}
            for: {$ref: "#/components/schemas/Duration"}
            lease: {$ref: "#/components/schemas/Duration"}
            seq: {type: integer}
        lease:
          type: [object, "null"]
          properties:
            expires: {$ref: "#/components/schemas/Time"}
            duration: {$ref: "#/components/schemas/Duration"}
            from: {type: string}
            to: {$ref: "#/components/schemas/Addressees"}
            offer_for: {$ref: "#/components/schemas/Duration"}
            state: {type: string, description: The state that it returns to if its model governs custody}
        pending:
          type: [object, "null"]
          properties:
            confirm_by: {$ref: "#/components/schemas/Addressee"}
            actor: {type: string}
            expires: {$ref: "#/components/schemas/Time"}
            data: {}
            state: {type: string}
            location: {$ref: "#/components/schemas/Location"}
            clear_location: {type: boolean}
            private: {$ref: "#/components/schemas/PrivateEntries"}
            files: {$ref: "#/components/schemas/PrivateEntries"}
            seq: {type: integer}
        created: {$ref: "#/components/schemas/Time"}
        updated: {$ref: "#/components/schemas/Time"}
        model: {type: integer, description: The revision of its type's model that it was created under}
