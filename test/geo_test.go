package test

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/test/harness"
)

const warehouse = `
geo:
  maps:
    hall:      {origin: "48.137,11.575", rotation: 30}
    mezzanine: {origin: "48.137,11.575", rotation: 30, level: 1}
  zones:
    dock: "map:hall,POLYGON((0 0, 20 0, 20 8, 0 8))"
  locate:
    - {topic: "uagv/v2/+/+/+", format: vda5050}
  fences:
    - {topic: "uagv/#", users: [screen], subscribe: "zone:dock"}
    - {topic: "alarm", publish: "near:10"}
`

func TestRobotsThatKnowNoFencesAreFencedAcrossACrash(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", warehouse)
	n.Start()
	const stateTopic = "uagv/v2/maker/1/state"
	state := func(x int, floor string) string {
		return fmt.Sprintf(`{"agvPosition":{"x":%d,"y":8,"mapId":%q,"positionInitialized":true}}`, x, floor)
	}
	screen := harness.Login{ID: "screen", User: "screen", Persistent: true}
	robot := harness.Login{ID: "robot", Persistent: true}
	harness.Dial(t, n.MQTT, screen).Subscribe("uagv/#", 1).Close()
	c := harness.Dial(t, n.MQTT, robot).Subscribe("alarm", 1)
	for _, payload := range []string{state(21, "hall"), state(5, "mezzanine"), state(5, "roof"), state(20, "hall")} {
		c.Publish(stateTopic, payload, 1)
	}
	n.WaitLog(`unknown map \"roof\"`)
	n.Kill()
	n.Start()

	for _, at := range []string{"map:mezzanine,20,8", "map:hall,31,8", "map:hall,29,8"} {
		harness.Dial(t, n.MQTT, harness.Login{Properties: paho.UserProperties{{Key: "location", Value: at}}}).Publish("alarm", at, 1)
	}
	harness.Dial(t, n.MQTT, robot).Expect("alarm", "map:hall,29,8")
	harness.Dial(t, n.MQTT, screen).Expect(stateTopic, state(20, "hall"))
}
