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
  - {from: pressed, to: painted, by: "service:paintshop/painting"}
  - {from: painted, to: delivered, by: haulier}
  - {from: delivered, to: supplied, by: "service:carmaker/fetching"}
  - {from: supplied, to: assembled}
  - {from: assembled, to: approved, confirm_by: inspector/tester}
  - {from: assembled, to: supplied}
