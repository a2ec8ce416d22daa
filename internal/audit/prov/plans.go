package prov

import "github.com/waybill-broker/waybill/internal/audit/trail"

// plan is what the broker means to do about one trigger. Its individuals are named plan:ACTION and plan:ACTION-PART.
type plan struct {
	action       trail.Action
	purpose      string
	trigger      name // the class of what starts it
	step         name
	topic        name // the class of its topic, if it has one
	acknowledged name // the class of the step that its result triggers, if there is one
}

// ping has a plan but leaves no trace.
const ping trail.Action = "ping"

func plans() []plan {
	const topicName, topicFilter = "m-plan:TopicName", "m-plan:TopicFilter"
	return []plan{
		{trail.Connect, "Log the client in, and give it its session.", "m-plan:ConnectCP", "m-plan:Connect", "", "m-plan:ConnectAcknowledgment"},
		{trail.Disconnect, "Close the connection.", "m-plan:DisconnectCP", "m-plan:Disconnect", "", ""},
		{trail.Subscribe, "Register the client for the topics.", "m-plan:SubscribeCP", "m-plan:Subscribe", topicFilter, "m-plan:SubscribeAcknowledgment"},
		{trail.Unsubscribe, "End the subscription.", "m-plan:UnsubscribeCP", "m-plan:Unsubscribe", topicFilter, "m-plan:UnsubscribeAcknowledgment"},
		{trail.Publish, "Give the message to every subscriber and peer that it is meant for.", "m-plan:PublishCP", "m-plan:Publish", topicName, "m-plan:Acknowledgment"},
		{ping, "Answer the ping.", "m-plan:PingCP", "m-plan:PingResponse", "", ""},
		{trail.Will, "Publish the will of a client that has gone.", "wb:Event", "wb:PublishWill", topicName, ""},
		{trail.Replay, "Give a stored message to a new subscription.", "wb:Event", "wb:Replay", topicName, ""},
		{trail.Delivery, "Take a message a step further with one recipient.", "wb:Event", "wb:Deliver", topicName, ""},
		{trail.SessionEnd, "Discard what a session or a shared subscription was still owed.", "wb:Event", "wb:EndSession", topicFilter, ""},
		{trail.Forward, "Give a stored message to a peer.", "wb:Event", "wb:Forward", topicName, ""},
		{trail.HTTP, "Answer an HTTP call.", "wb:Event", "wb:AnswerCall", "", ""},
		{trail.Admin, "Do what an admin asks.", "wb:Event", "wb:Administer", "", ""},
		{trail.Note, "Keep the audit trail.", "wb:Event", "wb:KeepTrail", "", ""},
	}
}

func partOf(action trail.Action, part string) name {
	return name("plan:" + string(action) + "-" + part)
}

// Plans writes the broker's plans, and the vocabulary that they and the traces use.
func (w *Writer) Plans() {
	w.vocabulary()
	for _, p := range plans() {
		w.plan(&p)
	}
}

func (w *Writer) plan(p *plan) {
	whole := name("plan:" + p.action)
	w.describe(whole, is("p-plan:Plan"), text("rdfs:label", p.action), text("rdfs:comment", p.purpose))
	variable := func(part string, class name, more ...statement) name {
		id := partOf(p.action, part)
		w.describe(id, append([]statement{is("p-plan:Variable"), is(class), link("p-plan:isVariableOfPlan", whole)}, more...)...)
		return id
	}
	step := func(part string, class name, more ...statement) name {
		id := partOf(p.action, part)
		w.describe(id, append([]statement{is("p-plan:Step"), is(class), link("p-plan:isStepOfPlan", whole)}, more...)...)
		return id
	}

	attributes := []name{variable("sender", "m-plan:Sender")}
	if p.topic != "" {
		attributes = append(attributes, variable("topic", p.topic))
	}
	if p.topic == "m-plan:TopicName" {
		attributes = append(attributes, variable("message", "m-plan:Message"))
	}
	outputs := []statement{
		link("m-plan:resultAtt", variable("state", "m-plan:CompletionState")),
		link("m-plan:resultAtt", variable("reason", "m-plan:Reason")),
		link("m-plan:resultAtt", variable("target", targetClass(p.action))),
	}
	if p.acknowledged != "" {
		outputs = append(outputs, link("m-plan:triggers", step("acknowledgment", p.acknowledged)))
	}
	result := variable("result", "m-plan:ActionResult", outputs...)
	action := step("step", p.step, append(links("m-plan:hasActionInput", attributes), link("m-plan:hasActionResult", result))...)
	if p.trigger == "wb:Event" {
		variable("trigger", p.trigger, link("wb:starts", action))
	} else {
		variable("trigger", p.trigger, append(links("m-plan:packetAtt", attributes), link("m-plan:triggers", action))...)
	}
}

func targetClass(action trail.Action) name {
	if action.Carries() || action == trail.Delivery {
		return "m-plan:AffectedAgents"
	}
	return "m-plan:AffectedAgent"
}

func links(predicate name, objects []name) []statement {
	statements := make([]statement, len(objects))
	for i, object := range objects {
		statements[i] = link(predicate, object)
	}
	return statements
}
