package locate

// This file tells from a topic which device a message is about.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Subject is the device that a topic names. The zero value names none.
type Subject struct {
	// Device is the levels that all topics of the device begin with, such as owntracks/ann/phone.
	Device string
	// ambiguous is set if the message may also come from any other device whose name begins with sharedPrefix.
	ambiguous    bool
	sharedPrefix string
}

// Certain reports whether the topic names a device, and that device is the sender.
func (s Subject) Certain() bool { return s.Device != "" && !s.ambiguous }

// Subject finds the device that a topic names. If several sources name one, the longest name is taken.
func (r *Rules) Subject(name string) (subject Subject) {
	for i := range r.Sources {
		if found := r.Sources[i].subject(name); len(found.Device) > len(subject.Device) {
			subject = found
		}
	}
	return subject
}

func (s *Source) subject(name string) Subject {
	if s.Device != "" {
		return Subject{Device: matchPrefix(s.Device, name)}
	}
	switch s.Format.(type) {
	case OwnTracks:
		return standardSubject(s.Topic, name, ownTracksDirection)
	case VDA5050:
		if levels, last := cutLastLevel(s.Topic); levels != "" && last != "+" && last != "#" {
			return standardSubject(levels, name, vda5050Direction)
		}
		return standardSubject(s.Topic, name, vda5050Direction)
	}
	return wildcardSubject(s.Topic, name)
}

// direction is what a standard says about the last level of a topic.
type direction int

const (
	undefined direction = iota
	fromDevice
	toDevice
)

func ownTracksDirection(level string) direction {
	switch level {
	case "event", "info", "status", "waypoint", "waypoints", "dump", "step", "beacon", "request":
		return fromDevice
	case "cmd", "msg":
		return toDevice
	}
	return undefined
}

func vda5050Direction(level string) direction {
	switch level {
	case "state", "visualization", "connection", "factsheet":
		return fromDevice
	case "order", "instantActions", "zoneSet", "responses":
		return toDevice
	}
	return undefined
}

// standardSubject names a device by the levels that the filter matches, less a last one that the standard defines.
func standardSubject(filter, name string, directionOf func(level string) direction) Subject {
	device := matchPrefix(filter, name)
	if levels, last := cutLastLevel(device); directionOf(last) != undefined {
		device = levels
	}
	_, last := cutLastLevel(name)
	return Subject{Device: device, ambiguous: directionOf(last) == toDevice}
}

// wildcardSubject names a device by the levels up to the filter's last +, or else up to the first that its # matches.
// A filter without wildcards names the device by all levels but the last.
func wildcardSubject(filter, name string) Subject {
	levels, last := cutLastLevel(filter)
	var subject Subject
	switch plus := strings.LastIndexByte(filter, '+'); {
	case plus >= 0:
		subject.Device = matchPrefix(filter[:plus+1], name)
	case last == "#":
		subject.Device = matchPrefix(strings.TrimSuffix(filter, "#")+"+", name)
	case levels != "":
		subject.Device = matchPrefix(levels, name)
	default:
		subject.Device = matchPrefix(filter, name)
	}
	switch {
	case filter[0] == '+' || filter[0] == '#': // Every topic seems to name a device.
		subject.ambiguous = true
	case last == "+" && strings.Contains(levels, "+"): // The last level may be a kind of message.
		subject.sharedPrefix = subject.Device[:strings.LastIndexByte(subject.Device, '/')+1]
		subject.ambiguous = true
	}
	return subject
}

// matchPrefix returns the leading levels of a topic name that a filter matches, or "" if it matches none.
func matchPrefix(filter, name string) string {
	if !strings.HasSuffix(filter, "#") {
		rest, more := name, true
		for range strings.Count(filter, "/") + 1 {
			_, rest, more = topic.Next(rest)
		}
		if more {
			name = name[:len(name)-len(rest)-1]
		}
	}
	if !topic.Matches(filter, name) {
		return ""
	}
	return name
}

func cutLastLevel(name string) (levels, last string) {
	slash := strings.LastIndexByte(name, '/')
	return name[:max(slash, 0)], name[slash+1:]
}
