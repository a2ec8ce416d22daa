tags:
  - {name: links, description: Linked networks and their proofs}
paths:
  /v1/links/{network}/proofs:
    get:
      operationId: getLinkProofs
      tags: [links]
      summary: What this network has for another, to a user who may read $link/NETWORK
      parameters:
        - &network {name: network, in: path, required: true, description: The other network, schema: {type: string}}
        - {name: genesis, in: query, required: true, description: The hash of its genesis file, schema: {type: string}}
        - {name: height, in: query, description: Of the last header that it has, schema: {type: integer}}
        - {name: after, in: query, description: The last packet that it has, schema: {type: integer}}
        - {name: since, in: query, description: Asks for a header of this time or later, schema: {$ref: "#/components/schemas/Time"}}
        - $ref: "#/components/parameters/wait"
      responses:
        "200":
          description: Proofs in the order in which they must be taken. It comes as soon as there is something new, or when the wait ends.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/LinkProof"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: relayProof
      tags: [links]
      summary: As an admin, commit a proof from a linked network, such as two headers that conflict
      parameters:
        - *network
        - $ref: "#/components/parameters/wait"
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LinkProof"}}}}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        "202": {$ref: "#/components/responses/Waiting"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/links/{network}/receipt:
    get:
      operationId: getExportReceipt
      tags: [links]
      summary: The receipt of an export to that network, with the asset's way until then
      parameters:
        - *network
        - {name: asset, in: query, required: true, schema: {type: string}}
        - {name: version, in: query, required: true, description: That the export gave the asset, schema: {type: integer}}
      responses:
        "200": {description: A receipt for waybill verify, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/links/{network}/via:
    put:
      operationId: setVia
      tags: [links]
      summary: As an admin, say where this node fetches that network's proofs
      parameters:
        - *network
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                urls: {type: array, items: {type: string}, description: "Each may hold USER:PASSWORD@. Without any, the node stops relaying."}
                ca: {type: string, description: PEM certificates to trust for https}
      responses:
        "204": {description: It is on disk}
        default: {$ref: "#/components/responses/Problem"}
components:
  schemas:
    LinkProposal:
      type: object
      description: What waybill network link makes of a genesis file
      required: [network, genesis, height, trust]
      properties:
        network: {type: string}
        genesis: {type: string, description: The hash of its genesis file}
        height: {type: integer, description: "From which its validators are followed; 0 is the genesis file"}
        trust: {type: string, description: "The hash of the validators at that height, or of that block"}
    LinkProof:
      type: object
      required: [headers]
      properties:
        headers: {type: array, items: {type: object}, description: "Blocks, as in a receipt"}
        commitment: {type: object}
        received: {type: integer}
        received_path: {type: object}
        first: {type: integer}
        packets: {type: array, items: {type: string, contentEncoding: base64}}
        packet_path: {type: object}
        overdue: {type: array, items: {type: integer}}
    LinkStatus:
      type: object
      required: [network, state, height, expires, outgoing, incoming, via]
      properties:
        network: {type: string}
        genesis: {type: string}
        state: {type: string, enum: [active, frozen, expired, unlinked]}
        conflict: {type: integer, description: The height of the header that froze the link}
        height: {type: integer, description: Of the latest header that the ledger has verified}
        time: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        sent: {type: integer, description: Packets}
        acknowledged: {type: integer}
        received: {type: integer}
        outgoing: {type: integer, description: Exports that are locked until that network answers}
        incoming: {type: integer, description: Its offers that are open here}
        via: {$ref: "#/components/schemas/Names", description: Where this node fetches proofs}
        problem: {type: string, description: Why this node's last try to relay failed}
        relayed: {type: integer}
        refused: {type: object, additionalProperties: {type: integer}, description: Proofs by code}
    OpenExport:
      type: object
      description: The lock on an asset that is offered to another network
      properties:
        network: {type: string}
        to: {$ref: "#/components/schemas/Names"}
        expires: {$ref: "#/components/schemas/Time"}
        seq: {type: integer}
    Origin:
      type: object
      description: Where the asset last came from
      properties:
        network: {type: string}
        asset: {type: string, description: Its id there}
        version: {type: integer, description: That the export gave it there}
        seq: {type: integer, description: Of the export there}
        holder: {type: string}
        arrived: {type: integer, description: The version that the import gave it here}
        crossings: {type: integer}
        route:
          type: array
          description: Its ids in the networks that led it here
          items: {type: object, properties: {network: {type: string}, asset: {type: string}}}
        offered: {type: boolean, description: Nobody has accepted it here yet}
