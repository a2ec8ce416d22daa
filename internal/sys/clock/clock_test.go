package clock_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/sys/clock"
	"github.com/waybill-broker/waybill/test/clocktest"
)

const day, year = clocktest.Day, clocktest.Year

func TestWhatAStopCountsAs(t *testing.T) {
	for name, c := range map[string]struct {
		reboot                 bool
		stopped, skew, counted time.Duration
		logged                 string
	}{
		"a weekend":                   {stopped: 3 * day, counted: 3 * day},
		"a year":                      {stopped: year, counted: year},
		"a year ahead":                {stopped: time.Hour, skew: year, counted: time.Hour, logged: "has jumped; nothing expires"},
		"a day ahead":                 {stopped: time.Hour, skew: day, counted: time.Hour, logged: "by=24h0m0s"},
		"a year behind":               {stopped: time.Hour, skew: -year, counted: time.Hour, logged: "by=-8760h"},
		"switched off for a weekend":  {reboot: true, stopped: 3 * day, counted: 3 * day},
		"switched off for a year":     {reboot: true, stopped: year, logged: "stopped for over 14 days"},
		"a reboot with a year ahead":  {reboot: true, stopped: time.Hour, skew: year, logged: "stopped for over 14 days"},
		"a reboot with a year behind": {reboot: true, stopped: time.Hour, skew: -year, logged: "has jumped; nothing expires"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				machine := clocktest.New()
				first := machine.Open(t, nil)
				before, saved := first.Now(), first.Save()
				time.Sleep(c.stopped)
				machine.SetSkew(c.skew)
				if c.reboot {
					machine.Reboot()
				}
				var log strings.Builder
				second, err := clock.Open(clock.Options{Saved: saved, Read: machine.Read, Log: slog.New(slog.NewTextHandler(&log, nil))})
				assert.NoError(t, err)
				assert.Equal(t, second.Now().Sub(before), c.counted)
				assert.Equal(t, time.Until(second.Date(second.Now())), c.skew)
				assert.Contains(t, log.String(), c.logged)
				assert.Equal(t, log.Len() == 0, c.logged == "")

				// The next ordinary stop counts in full, whether or not the clock was right.
				saved = second.Save()
				time.Sleep(day)
				machine.Reboot()
				assert.Equal(t, machine.Open(t, saved).Now().Sub(before), c.counted+day)
			})
		})
	}
}

func TestNodeTimeIgnoresJumpsWhileRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := clocktest.New()
		c := machine.Open(t, nil)
		for _, skew := range []time.Duration{year, -20 * year, time.Minute, 0} {
			machine.SetSkew(skew)
			time.Sleep(time.Second)
			assert.Equal(t, time.Until(c.Now()), 0)
			assert.Equal(t, c.Check(), true)
			assert.Equal(t, c.Check(), false)
			assert.Equal(t, time.Until(c.Now()), 0)
			assert.Equal(t, time.Until(c.StableDate()), 0)
		}
	})
}

func TestAClockThatIsSetSoonAfterARebootCorrectsTheDowntime(t *testing.T) {
	for _, skew := range []time.Duration{-30 * year, -3 * day, year} {
		synctest.Test(t, func(t *testing.T) {
			machine := clocktest.New()
			saved := machine.Open(t, nil).Save()
			time.Sleep(3 * day)
			machine.Reboot()
			machine.SetSkew(skew)
			c := machine.Open(t, saved)
			time.Sleep(time.Minute)
			assert.Equal(t, time.Since(c.Now()), 3*day)
			machine.SetSkew(0)
			c.Check()
			assert.Equal(t, time.Since(c.Now()), 0)

			time.Sleep(time.Hour)
			machine.SetSkew(day)
			c.Check()
			assert.Equal(t, time.Since(c.Now()), 0)
		})
	}
}

func TestDeadlinesCrossBetweenNodesAfterAJump(t *testing.T) {
	for _, skew := range []time.Duration{year, -year} {
		synctest.Test(t, func(t *testing.T) {
			machine := clocktest.New()
			c := machine.Open(t, nil)
			machine.SetSkew(skew)
			c.Check()
			soon := time.Now().Add(time.Minute)
			assert.Equal(t, c.ExportDeadline(soon).Sub(soon), max(0, skew))
			assert.Equal(t, c.ImportDeadline(soon).Sub(soon), 0)
			assert.Equal(t, c.ImportDeadline(soon.Add(-2*year)).Before(c.Now()), true)

			time.Sleep(day)
			c.Check()
			assert.Equal(t, c.ExportDeadline(soon).Sub(soon), skew)
			assert.Equal(t, c.ImportDeadline(soon).Sub(soon), -skew)
			assert.Equal(t, time.Until(c.StableDate()), skew)
		})
	}
}

func TestAStoreWithoutAClockGoesByItsLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ago, counted := range map[time.Duration]time.Duration{day: day, year: 0} {
			written := time.Now().Add(-ago)
			c, err := clock.Open(clock.Options{LastWrite: written, Read: clocktest.New().Read})
			assert.NoError(t, err)
			assert.Equal(t, c.Now().Sub(written), counted)
		}
	})
}

const golden = `{"time":"2000-01-01T00:00:00Z","offset":-3600000000000,"boot":"b","uptime":7,"doubt_ends":"2000-01-02T00:00:00Z","offset_before":5,"proven":true}`

func goldenReading() clock.Reading {
	return clock.Reading{Date: time.Date(2000, 1, 1, 1, 0, 0, 0, time.UTC), Boot: "b", Uptime: 7}
}

func TestStoredForm(t *testing.T) {
	c, err := clock.Open(clock.Options{Saved: []byte(golden), Read: goldenReading})
	assert.NoError(t, err)
	assert.Equal(t, string(c.Save()), golden)
	_, err = clock.Open(clock.Options{Saved: []byte(golden[:20])})
	assert.ErrorContains(t, err, "JSON")
}

func TestTheRealMachineKeepsTheDate(t *testing.T) {
	first, err := clock.Open(clock.Options{})
	assert.NoError(t, err)
	second, err := clock.Open(clock.Options{Saved: first.Save()})
	assert.NoError(t, err)
	now := second.Now()
	assert.Equal(t, second.Date(now).Sub(now), 0)
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte(golden))
	f.Fuzz(func(_ *testing.T, saved []byte) {
		if c, err := clock.Open(clock.Options{Saved: saved, Read: goldenReading}); err == nil {
			c.Check()
		}
	})
}

func TestAnotherReplicaGoesOnFromTheTimeThatItWasTold(t *testing.T) {
	for _, skew := range []time.Duration{0, day, -day} {
		synctest.Test(t, func(t *testing.T) {
			machine := clocktest.New()
			first := machine.Open(t, nil)
			saved := first.Save()
			time.Sleep(time.Minute)
			machine.SetSkew(skew)
			machine.Reboot()
			second, err := clock.Open(clock.Options{Saved: saved, Resume: first.Now(), Read: machine.Read})
			assert.NoError(t, err)
			assert.Equal(t, second.Now().Sub(first.Now()), 0)
		})
	}
}
