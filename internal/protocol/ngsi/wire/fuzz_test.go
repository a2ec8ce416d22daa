package wire

import (
	"encoding/json"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

const sample = `{"id":"E","type":"T","a":{"value":{"b":[1,"x",{"c":2}]},"metadata":{"m":{"value":3}}},"n":{"value":{"$inc":1}},` +
	`"l":{"type":"geo:json","value":{"type":"Polygon","coordinates":[[[0,0],[1,0],[1,1],[0,0]]]}}}`

// created returns nil if the text is not an entity.
func created(text string) *model.Change {
	v, _ := value.Parse([]byte(text))
	key, attrs, err := Reader{}.Entity(v)
	if err != nil {
		return nil
	}
	change, err := model.Apply(nil, &model.Mutation{Key: key, Mode: model.Create, Attrs: attrs}, 1)
	if err != nil {
		return nil
	}
	return change
}

func FuzzQuery(f *testing.F) {
	f.Add("a.b==1,'x,y';!z;n>=0.5;a.'b'.c:1..3;n~=^a+", "a.m!=2026-01-01T10:00Z", "near;maxDistance:5", "point", "0.5,0.7")
	f.Add("a", "a.m", "coveredBy", "polygon", "0,0;2,0;2,2;0,0")
	e := &created(sample).Entity
	f.Fuzz(func(t *testing.T, q, mq, georel, geometry, coords string) {
		for _, x := range []Expression{{Q: &q}, {MQ: &mq}, {Georel: &georel, Geometry: &geometry, Coords: &coords}} {
			compiled, err := x.Compile()
			if err != nil {
				assert.Equal(t, err.(*Error).Name, BadRequest) //nolint:errorlint // No other kind of error may come out.
				continue
			}
			assert.Equal(t, compiled.IsEmpty(), false)
			compiled.Matches(e)
			compiled.Plans()
		}
	})
}

func FuzzEntity(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if change := created(text); change != nil {
			assert.Equal(t, json.Valid(new(View).AppendEntity(nil, &change.Entity, change)), true)
		}
	})
}

// What is accepted must compile again when it is read from the store, and render.
func FuzzSubscription(f *testing.F) {
	f.Add(`{"subject":{"entities":[{"idPattern":"E"}],"condition":{"attrs":["a"]}},"notification":{"httpCustom":{"url":"http://h/${id}",` +
		`"headers":{"A":"${n}"},"qs":{"a":"b"},"ngsi":{"id":"${a}","x":{"value":["${l}"]}}}},"expires":"2030-01-01"}`)
	event := &model.Event{Change: *created(sample)}
	f.Fuzz(func(t *testing.T, text string) {
		v, _ := value.Parse([]byte(text))
		s, err := Decode[Subscription](v)
		if err != nil {
			return
		}
		if prepared, err := s.Prepare(); err == nil {
			stored := &entity.Subscription{Document: entity.Document{Spec: prepared.Spec}}
			trigger, err := CompileSubscription(&stored.Document)
			assert.NoError(t, err)
			_, _ = trigger.Render(event)
			assert.Equal(t, json.Valid(assert.Must(ShowSubscription(stored))), true)
		}
	})
}
