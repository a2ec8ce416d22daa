# An order for an electric car, from the web shop to its approval.
type: order
schema:
  type: object
  required: [model, colour]
  properties:
    model: {enum: [city, estate, van]}
    colour: {type: string}
    battery_kwh: {type: integer, minimum: 20}
initial: ordered
transitions:
  - {from: ordered, to: pressed}
  - {from: pressed, to: painted, by: "service:paintshop/painting", fields: [location]}
  - {from: painted, to: delivered, by: haulier, fields: [location]}
  - {from: delivered, to: supplied, by: "service:carmaker/fetching", fields: [location]}
  - {from: supplied, to: assembled, holder: carmaker}
  - {from: assembled, to: approved, confirm_by: inspector/tester}
  - {from: assembled, to: supplied}
custody:
  - {from: carmaker, to: carmaker}
  - {from: carmaker, to: "service:paintshop/painting", state: pressed}
  - {from: paintshop, to: haulier, state: painted}
  - {from: haulier, to: "service:carmaker/fetching", state: delivered}
write_once: [/model]
close_in: [approved]
