package prov

import (
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
)

// maxAgents is how many agents a writer remembers having described. Describing one twice adds no statement.
const maxAgents = 4096

// The values of a CompletionState.
const (
	completed  = "completed"
	incomplete = "incomplete"
	refused    = "refused"
)

// tracer writes the trace of one record. Its individuals are named after the record.
type tracer struct {
	*Writer
	r        *trail.Record
	activity name
}

// Trace writes what a record tells as an activity and entities that are bound to the plan of its action.
func (w *Writer) Trace(r *trail.Record) error {
	t := tracer{w, r, name(fmt.Sprintf("urn:waybill:trail:%s:%s:%d", w.network, escape(r.Node), r.Seq))}
	broker := w.node(r.Node)
	sender := broker
	if r.Client != "" || r.User != "" || r.Address != "" {
		sender = w.client(r.Node, r.Client, r.User)
	}
	inputs := []name{t.entity("trigger"), t.entity("sender", link("prov:value", sender))}
	if r.Topic != "" {
		inputs = append(inputs, t.entity("topic", text("prov:value", r.Topic)))
	}
	if r.Message != "" {
		inputs = append(inputs, t.message())
	}
	w.describe(t.activity, slices.Concat([]statement{
		is("p-plan:Activity"), link("p-plan:correspondsToStep", partOf(r.Action, "step")), link("prov:wasAssociatedWith", broker),
		{predicate: "prov:startedAtTime", text: r.Time.Format("2006-01-02T15:04:05.000Z"), datatype: "xsd:dateTime"},
		number("wb:seq", r.Seq),
	}, links("prov:used", inputs), given(
		text("wb:detail", r.Detail), text("wb:listener", r.Listener), text("wb:address", r.Address), text("wb:origin", r.Origin),
		number("wb:qos", uint64(r.QoS)), number("wb:count", r.Count),
	))...)
	t.result(sender)
	return w.err
}

// given leaves out what is empty or zero.
func given(statements ...statement) []statement {
	return slices.DeleteFunc(statements, func(s statement) bool { return s.text == "" || s.datatype != "" && s.text == "0" })
}

// entity writes the instance of one of the plan's variables.
func (t *tracer) entity(part string, more ...statement) name {
	id := t.activity + name(":"+part)
	t.describe(id, append([]statement{link("p-plan:correspondsToVariable", partOf(t.r.Action, part)), is("p-plan:Entity")}, more...)...)
	return id
}

func (t *tracer) message() name {
	r, message := t.r, name("urn:waybill:message:"+t.r.Message)
	t.describe(message, is("wb:Message"))
	about := []statement{link("prov:specializationOf", message), text("prov:value", r.Message)}
	if r.Digest != "" {
		about = append(about, number("wb:size", r.Size), text("wb:digest", r.Digest))
	}
	if r.Retain {
		about = append(about, statement{predicate: "wb:retain", text: "true", datatype: "xsd:boolean"})
	}
	return t.entity("message", about...)
}

func (t *tracer) result(sender name) {
	r, generated := t.r, link("prov:wasGeneratedBy", t.activity)
	state := completed
	if r.Outcome == trail.Refused {
		state = refused
	} else if len(query.Shortfalls(r)) > 0 {
		state = incomplete
	}
	t.entity("state", generated, text("prov:value", state))
	if r.Reason != "" {
		t.entity("reason", generated, text("prov:value", r.Reason))
	}
	if r.Message == "" && len(r.Hops) == 0 {
		t.entity("target", generated, link("prov:value", sender))
		t.entity("result", generated)
		return
	}
	var reached []name
	outputs := []statement{generated}
	for i, to := range r.Recipients {
		about := append(given(text("wb:group", to.Group), text("wb:reason", to.Reason)),
			is("wb:Delivery"), text("wb:outcome", to.Outcome), number("wb:qos", uint64(to.QoS)))
		if to.Client != "" {
			client := t.client(to.Node, to.Client, to.User)
			about = append(about, link("wb:recipient", client))
			if to.Sent {
				reached = append(reached, client)
			}
		}
		id := t.activity + name(fmt.Sprint(":delivery", i+1))
		t.describe(id, about...)
		outputs = append(outputs, link("wb:delivery", id))
	}
	for i, hop := range r.Hops {
		id, peer := t.activity+name(fmt.Sprint(":hop", i+1)), t.node(hop.Node)
		t.describe(id, append(given(text("wb:reason", hop.Reason)), is("wb:Hop"), text("wb:outcome", hop.Outcome), link("wb:node", peer))...)
		outputs = append(outputs, link("wb:hop", id))
		if hop.Outcome == trail.Forwarded {
			reached = append(reached, peer)
		}
	}
	t.entity("target", append([]statement{is("prov:Collection"), generated}, links("prov:hadMember", reached)...)...)
	t.entity("result", outputs...)
}

func (w *Writer) node(node string) name {
	return w.agent(name("urn:waybill:node:"+w.network+":"+escape(node)), is("wb:Node"), is("prov:Agent"), text("wb:name", node))
}

func (w *Writer) client(node, id, user string) name {
	return w.agent(name("urn:waybill:client:"+w.network+":"+escape(node)+":"+escape(user)+":"+escape(id)),
		is("wb:Client"), is("prov:Agent"), text("wb:clientId", id), text("wb:user", user), link("wb:node", w.node(node)))
}

func (w *Writer) agent(id name, about ...statement) name {
	if _, known := w.agents[id]; !known {
		if len(w.agents) == maxAgents {
			clear(w.agents)
		}
		w.agents[id] = struct{}{}
		w.describe(id, about...)
	}
	return id
}
