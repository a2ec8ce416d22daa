# Every released key that is nested in a list or a map. names.txt lists the other keys.
listen:
  mqtt:
    - {address: "127.0.0.1:1883", allow_anonymous: true}
geo:
  maps:
    hall: {origin: "48.137,11.575", rotation: 30, level: 1}
  locate:
    - {topic: "owntracks/+/+", format: owntracks}
    - {topic: "uagv/v2/+/+/+", format: vda5050}
    - {topic: "lorry/+/gps", lat: /fix/lat, lon: /fix/lon}
    - {topic: "tag/+", x: /x, y: /y, map: hall}
  fences:
    - {topic: "alarm/#", users: [ada], publish: "near:50", subscribe: "near:100"}
mesh:
  export:
    - {topics: ["dock/#"], members: [acme]}
  import:
    - {topics: ["trucks/#"], members: [acme], prefix: acme/}
