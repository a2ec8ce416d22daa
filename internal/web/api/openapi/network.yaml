tags:
  - {name: network, description: "Members, nodes, actors and models"}
paths:
  /v1/network:
    get:
      operationId: getNetwork
      tags: [network]
      summary: Members, nodes, open votes, actors, services and models
      responses:
        "200": {description: The directory, content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/network/genesis:
    get:
      operationId: getGenesis
      tags: [network]
      summary: The genesis file
      responses:
        "200": {description: The file, content: {application/json: {schema: {$ref: "#/components/schemas/Genesis"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/actors/{user}:
    put:
      operationId: registerActor
      tags: [network]
      summary: As an admin, set the key or the services of a user of this member
      parameters: &actor
        - {name: user, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/wait"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: What is left out stays as it is.
              properties:
                key: {$ref: "#/components/schemas/Key"}
                services: {$ref: "#/components/schemas/Names"}
      responses: &changed
        "200": {$ref: "#/components/responses/Result"}
        "202": {$ref: "#/components/responses/Waiting"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: revokeActor
      tags: [network]
      summary: As an admin, bar a user of this member until it is registered again
      parameters: *actor
      responses: *changed
  /v1/models/{type}:
    get:
      operationId: getModel
      tags: [network]
      summary: The model of a type, or an earlier revision of it
      parameters:
        - {name: type, in: path, required: true, schema: {type: string}}
        - {name: revision, in: query, description: "As in an asset's model; the latest by default", schema: {type: integer, minimum: 0}}
      responses:
        "200": {description: The model with its member and revision, content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putModel
      tags: [network]
      summary: As an admin, set or revise the model of a type
      parameters:
        - {name: type, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/wait"
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
      responses: *changed
  /v1/votes:
    post:
      operationId: vote
      tags: [network]
      summary: As an admin of a validator, cast this member's vote on a member, a link or the rules
      parameters:
        - $ref: "#/components/parameters/wait"
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Vote"}}}}
      responses: *changed
  /v1/nodes:
    post:
      operationId: changeNode
      tags: [network]
      summary: Add, remove or rekey a node, or replace a member's key, by a request that the member's key has signed
      parameters:
        - $ref: "#/components/parameters/wait"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [network, member, serial, signature]
              properties:
                network: {type: string}
                member: {type: string}
                serial: {type: integer, description: One more than the member's}
                add: {$ref: "#/components/schemas/Card"}
                remove: {type: string}
                rekey: {$ref: "#/components/schemas/Card"}
                new_key: {$ref: "#/components/schemas/Key"}
                signature: {$ref: "#/components/schemas/Signature"}
                new_key_signature: {$ref: "#/components/schemas/Signature"}
      responses: *changed
components:
  schemas:
    Key: {type: [string, "null"], description: An Ed25519 public key in base64url}
    Signature: {type: string, contentEncoding: base64}
    Names: {type: array, items: {type: string}}
    Card:
      type: object
      description: The card.json that waybill init writes
      properties:
        format: {type: integer}
        member: {type: string}
        member_key: {$ref: "#/components/schemas/Key"}
        node: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        mesh: {type: string}
        consensus: {type: string}
        follower: {type: boolean}
        member_signature: {$ref: "#/components/schemas/Signature"}
        node_signature: {$ref: "#/components/schemas/Signature"}
    Genesis:
      type: object
      properties:
        format: {type: integer}
        network: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        rules: {type: integer}
        daily_bytes: {type: integer}
        cards: {type: array, items: {$ref: "#/components/schemas/Card"}}
    Vote:
      type: object
      description: >-
        One of admit, expel, link, unlink and rules. Through a follower, all but rules need serial and a signature by the member's key.
        The other fields appear in an open vote.
      properties:
        admit: {$ref: "#/components/schemas/Card"}
        expel: {type: string}
        link: {$ref: "#/components/schemas/LinkProposal"}
        unlink: {type: string, description: A linked network}
        rules: {type: integer, minimum: 1, description: A version of the ledger's rules}
        serial: {type: integer, writeOnly: true, description: One more than the member's}
        signature: {$ref: "#/components/schemas/Signature", writeOnly: true}
        voters: {$ref: "#/components/schemas/Names", readOnly: true}
        needed: {type: integer, readOnly: true}
        expires: {$ref: "#/components/schemas/Time", readOnly: true}
    Model:
      type: object
      properties:
        type: {type: string}
        schema: {description: A JSON Schema for data}
        initial: {type: string}
        transitions:
          type: array
          items:
            type: object
            required: [from, to]
            properties:
              from: {type: string}
              to: {type: string}
              by: {$ref: "#/components/schemas/OneOrMoreAddressees"}
              confirm_by: {$ref: "#/components/schemas/Addressee"}
              holder: {$ref: "#/components/schemas/Addressee", description: "Only the holder makes it, who must be this addressee"}
              fields: {type: array, items: {type: string}, description: "All that it may change besides the state: JSON pointers into data, and location"}
        custody:
          type: array
          description: If given, the only handovers allowed
          items:
            type: object
            required: [from, to]
            properties:
              from: {$ref: "#/components/schemas/OneOrMoreAddressees"}
              to: {$ref: "#/components/schemas/OneOrMoreAddressees"}
              state: {type: string, description: The state that the asset must be in}
              sets: {type: string, description: The state that accepting puts it in}
        write_once: {type: array, items: {type: string}, description: JSON pointers to data that never changes once it is set}
        close_in: {type: array, items: {type: string}, description: "If given, the only states in which an asset can be closed"}
        member: {type: string, readOnly: true}
        revision: {type: integer, readOnly: true}
    Network:
      type: object
      required: [network, members, nodes, votes, expelled, actors, services, models]
      properties:
        network: {type: string}
        members:
          type: array
          items:
            type: object
            properties: {name: {type: string}, key: {$ref: "#/components/schemas/Key"}, serial: {type: integer}}
        nodes:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              member: {type: string}
              key: {$ref: "#/components/schemas/Key"}
              mesh: {type: string}
              consensus: {type: string}
              follower: {type: boolean}
              ready: {type: boolean, description: It has caught up since it was added or rekeyed}
              power: {type: integer, description: Above zero for a validator}
        votes: {type: array, items: {$ref: "#/components/schemas/Vote"}}
        expelled: {$ref: "#/components/schemas/Names"}
        actors:
          type: array
          items:
            type: object
            properties:
              actor: {type: string}
              key: {$ref: "#/components/schemas/Key"}
              services: {$ref: "#/components/schemas/Names"}
              revoked: {type: boolean}
        services:
          type: array
          items:
            type: object
            properties: {service: {$ref: "#/components/schemas/Addressee"}, actors: {$ref: "#/components/schemas/Names"}}
        models: {type: array, items: {$ref: "#/components/schemas/Model"}}
