package audit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/test/clocktest"
)

func TestRecordsAgeByNodeTimeWhateverTheClockShows(t *testing.T) {
	for _, skew := range []time.Duration{clocktest.Year, -clocktest.Year} {
		synctest.Test(t, func(t *testing.T) {
			machine := clocktest.New()
			r := newRig(t, func(o *Options) {
				o.MaxAge, o.Clock, o.Now = 5*time.Minute, machine.Open(t, nil), func() time.Time { return machine.Read().Date }
			})
			publishAndList := func(topic string) (kept []string) {
				r.publish(nil, topic)
				for _, rec := range r.records(query.Filter{Topic: "#"}) {
					kept = append(kept, rec.Topic)
				}
				time.Sleep(2 * time.Minute)
				return kept
			}
			publishAndList("before")
			r.opt.Clock.Check()
			machine.SetSkew(skew)
			machine.Reboot()
			r = r.reopened(func(o *Options) { o.Clock = machine.Open(t, o.Clock.Save()) })
			assert.DeepEqual(t, publishAndList("wrong"), []string{"before", "wrong"})
			machine.SetSkew(0)
			r.opt.Clock.Check()
			assert.DeepEqual(t, publishAndList("a"), []string{"before", "wrong", "a"})
			assert.DeepEqual(t, publishAndList("b"), []string{"wrong", "a", "b"})
			assert.DeepEqual(t, publishAndList("c"), []string{"a", "b", "c"})
		})
	}
}
