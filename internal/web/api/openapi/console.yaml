tags:
  - {name: console, description: The web console}
paths:
  /:
    get:
      operationId: getConsole
      tags: [console]
      summary: The console
      security: []
      responses:
        "200": {description: Its page, content: {text/html: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /console/{file}:
    get:
      operationId: getConsoleFile
      tags: [console]
      summary: A script, style sheet or image of the console
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The file}
        default: {$ref: "#/components/responses/Problem"}
  /v1/me:
    get:
      operationId: getMe
      tags: [console]
      summary: Who the caller is logged in as
      responses:
        "200":
          description: The caller
          content:
            application/json:
              schema:
                type: object
                properties:
                  user: {type: string, description: Empty for an anonymous caller}
                  admin: {type: boolean}
                  auditor: {type: boolean}
                  needs_password: {type: boolean, description: The caller gave a password}
        default: {$ref: "#/components/responses/Problem"}
  /v1/map:
    get:
      operationId: getMap
      tags: [console]
      summary: Nodes' areas, zones and indoor maps; for an admin, this node's clients and their fences too
      parameters:
        - {name: within, in: query, description: Only what meets this fence, schema: {type: string}}
      responses:
        "200":
          description: At most 500 clients, 500 shared places, and 200 shapes of each kind
          content:
            application/json:
              schema:
                type: object
                properties:
                  tiles: {type: string}
                  attribution: {type: string}
                  maps:
                    type: array
                    items:
                      type: object
                      properties: {name: {type: string}, lat: {type: number}, lon: {type: number}, rotation: {type: number}, level: {type: integer}}
                  areas: {$ref: "#/components/schemas/Shapes"}
                  zones: {$ref: "#/components/schemas/Shapes"}
                  subscription_fences: {$ref: "#/components/schemas/Shapes"}
                  message_fences: {$ref: "#/components/schemas/Shapes"}
                  clients:
                    type: array
                    items:
                      type: object
                      properties: {client: {type: string}, user: {type: string}, device: {type: string, description: One of several behind the client}, connected: {type: boolean}, lat: {type: number}, lon: {type: number}, level: {type: integer}}
                  shared:
                    description: For an admin, the places from which other nodes' retained messages were sent, each under its first topic
                    type: array
                    items:
                      type: object
                      properties: {topic: {type: string}, origin: {type: string}, lat: {type: number}, lon: {type: number}, level: {type: integer}}
                  truncated: {type: boolean, description: A smaller area would show more}
        default: {$ref: "#/components/responses/Problem"}
components:
  schemas:
    Shapes:
      type: array
      items:
        type: object
        properties:
          name: {type: string}
          level: {type: integer}
          rings:
            description: >-
              Open rings of longitude and latitude, to be filled by the nonzero rule. Longitudes count on past 180 and repeat
              every 360 degrees. A ring around a pole is closed through latitude 90 or -90.
            type: array
            items: {type: array, items: {type: array, items: {type: number}}}
