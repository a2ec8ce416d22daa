tags:
  - {name: login, description: A browser's session}
  - {name: admin, description: "Users, roles, bans and the operator's actions, for admins. Each change is audited."}
paths:
  /v1/login:
    get:
      operationId: getLoginState
      tags: [login]
      summary: The ways to log in, and the user of the browser's session
      security: []
      responses:
        "200": {$ref: "#/components/responses/LoginState"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: logIn
      tags: [login]
      summary: Start a session by password, and set its cookie
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, properties: {user: {type: string}, password: {type: string}}}}}
      responses:
        "200": {$ref: "#/components/responses/LoginState"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/logout:
    post:
      operationId: logOut
      tags: [login]
      summary: End the session, with its streams and MQTT connections
      security: []
      responses:
        "204": {description: The browser has no session}
        default: {$ref: "#/components/responses/Problem"}
  /v1/login/oidc:
    get:
      operationId: beginProviderLogin
      tags: [login]
      summary: Send the browser to the OpenID Connect provider
      security: []
      parameters:
        - {name: return, in: query, description: The fragment of the console's address to come back to, schema: {type: string}}
      responses:
        "303": {description: "To the provider, or to /?login_error=unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/login/oidc/callback:
    get:
      operationId: finishProviderLogin
      tags: [login]
      summary: The redirect URI to register at the provider
      security: []
      parameters:
        - {name: code, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string}}
      responses:
        "303": {description: "To the console with a session, or to /?login_error=CODE"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/users:
    get:
      operationId: listUsers
      tags: [admin]
      summary: List the managed users by name
      parameters:
        - {name: prefix, in: query, description: The name starts with this, schema: {type: string}}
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
                properties: {items: {type: array, items: {$ref: "#/components/schemas/User"}}, next: {$ref: "#/components/schemas/Next"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/users/{name}:
    get:
      operationId: getUser
      tags: [admin]
      summary: One managed user
      parameters: [{$ref: "#/components/parameters/entryName"}]
      responses:
        "200": {$ref: "#/components/responses/User"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putUser
      tags: [admin]
      summary: Add or change a managed user; what is left out stays as it is
      parameters: [{$ref: "#/components/parameters/entryName"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                password: {type: string, description: An empty one removes the password}
                password_hash: {type: string, description: "In place of password, as in a password file"}
                roles: {type: array, items: {type: string}, description: "Managed roles, admin or auditor"}
                disabled: {type: boolean}
                client_id: {type: string, description: The only client id with which the user may log in}
      responses:
        "200": {$ref: "#/components/responses/User"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteUser
      tags: [admin]
      summary: Delete a managed user, and disconnect its clients
      parameters: [{$ref: "#/components/parameters/entryName"}]
      responses:
        "204": {description: It is deleted}
        default: {$ref: "#/components/responses/Problem"}
  /v1/roles:
    get:
      operationId: listRoles
      tags: [admin]
      summary: List the managed roles by name
      parameters: [{$ref: "#/components/parameters/limit"}, {$ref: "#/components/parameters/after"}]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Role"}}, next: {$ref: "#/components/schemas/Next"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/roles/{name}:
    get:
      operationId: getRole
      tags: [admin]
      summary: One managed role
      parameters: [{$ref: "#/components/parameters/entryName"}]
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putRole
      tags: [admin]
      summary: Add or change a managed role; a list that is left out stays as it is
      parameters: [{$ref: "#/components/parameters/entryName"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {rules: {$ref: "#/components/schemas/RoleRules"}, acls: {$ref: "#/components/schemas/RoleACLs"}}
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteRole
      tags: [admin]
      summary: Delete a managed role, which its users lose
      parameters: [{$ref: "#/components/parameters/entryName"}]
      responses:
        "204": {description: It is deleted}
        default: {$ref: "#/components/responses/Problem"}
  /v1/bans:
    get:
      operationId: listBans
      tags: [admin]
      summary: List the bans that have not ended
      parameters: [{$ref: "#/components/parameters/limit"}, {$ref: "#/components/parameters/after"}]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Ban"}}, next: {$ref: "#/components/schemas/Next"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: addBan
      tags: [admin]
      summary: Ban a client id, a user or an address, and disconnect whom that covers
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Ban"}}}}
      responses:
        "200": {description: The ban, content: {application/json: {schema: {$ref: "#/components/schemas/Ban"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: removeBan
      tags: [admin]
      summary: Lift the ban that one of the parameters names
      parameters:
        - {name: client, in: query, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - {name: address, in: query, schema: {type: string}}
      responses:
        "204": {description: It is lifted}
        default: {$ref: "#/components/responses/Problem"}
  /v1/retained:
    get:
      operationId: listRetained
      tags: [admin]
      summary: List retained messages by topic
      parameters:
        - {name: topic, in: query, description: A topic filter, schema: {type: string, default: "#"}}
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
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Retained"}}, next: {$ref: "#/components/schemas/Next"}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteRetained
      tags: [admin]
      summary: Delete retained messages, as an empty retained message on each topic does
      parameters:
        - {name: topic, in: query, required: true, description: A topic filter, schema: {type: string}}
      responses:
        "200": {description: They are deleted, content: {application/json: {schema: {type: object, properties: {deleted: {type: integer}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/clients/{id}/kick:
    post:
      operationId: kickClient
      tags: [admin]
      summary: Disconnect a client, and keep its session if that is persistent
      parameters: [{name: id, in: path, required: true, description: The client id, schema: {type: string}}]
      responses:
        "204": {description: It is not connected}
        default: {$ref: "#/components/responses/Problem"}
  /v1/clients/{id}/purge:
    post:
      operationId: purgeClient
      tags: [admin]
      summary: Empty a session's queue, and keep its subscriptions
      parameters: [{name: id, in: path, required: true, description: The client id, schema: {type: string}}]
      responses:
        "200": {description: It is empty, content: {application/json: {schema: {type: object, properties: {discarded: {type: integer}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reload:
    post:
      operationId: reload
      tags: [admin]
      summary: Read the config and its files again, as SIGHUP does; if any is bad, nothing changes and the problem lists the errors
      responses:
        "200":
          description: It is reloaded
          content:
            application/json:
              schema:
                type: object
                properties: {restart_needed: {type: array, items: {type: string}, description: Changed keys that a reload does not apply}}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, bearerFormat: JWT}
    session: {type: apiKey, in: cookie, name: waybill_session, description: "The console's. If the address has a port, the name ends in _PORT."}
  parameters:
    entryName: {name: name, in: path, required: true, schema: {type: string}}
  responses:
    LoginState:
      description: The ways to log in, and the session
      content:
        application/json:
          schema:
            type: object
            required: [password, oidc, anonymous, user]
            properties:
              password: {type: boolean}
              oidc: {type: boolean}
              anonymous: {type: boolean, description: This listener also serves callers without a login}
              user: {type: string, description: Empty without a session}
    User: {description: The user, content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
    Role: {description: The role, content: {application/json: {schema: {$ref: "#/components/schemas/Role"}}}}
  schemas:
    User:
      type: object
      required: [name, roles, groups, disabled, has_password]
      properties:
        name: {type: string}
        roles: {type: array, items: {type: string}}
        groups: {type: array, items: {type: string}, description: Set through dynamic security}
        disabled: {type: boolean}
        has_password: {type: boolean}
        client_id: {type: string}
    Role:
      type: object
      required: [name, rules, acls]
      properties: {name: {type: string}, rules: {$ref: "#/components/schemas/RoleRules"}, acls: {$ref: "#/components/schemas/RoleACLs"}}
    RoleRules:
      type: array
      items:
        type: object
        required: [topic]
        properties:
          topic: {type: string, description: "A filter, in which %u is the user and %c the client id"}
          access: {enum: [read, write, readwrite, deny], default: readwrite}
    RoleACLs:
      description: Rights in the terms of Mosquitto's dynamic security
      type: array
      items:
        type: object
        properties:
          acltype: {enum: [publishClientSend, publishClientReceive, subscribeLiteral, subscribePattern, unsubscribeLiteral, unsubscribePattern]}
          topic: {type: string}
          priority: {type: integer}
          allow: {type: boolean}
    Ban:
      type: object
      description: It has exactly one of client, user and address.
      properties:
        client: {type: string}
        user: {type: string}
        address: {type: string, description: An IP address or a network, examples: [192.0.2.0/24]}
        until: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
    Retained:
      type: object
      required: [topic, qos, size]
      properties:
        topic: {type: string}
        qos: {type: integer}
        size: {type: integer, description: Of the payload}
        payload: {type: string, description: "If it is UTF-8 of at most 4 KiB, and the caller may read the topic"}
        payload_base64: {type: string, description: In place of a payload that is not UTF-8}
        message_id: {type: string}
        origin: {type: string, description: "MEMBER/NODE, if it came from another node"}
        expires: {$ref: "#/components/schemas/Time"}
