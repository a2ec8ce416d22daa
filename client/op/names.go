package op

import (
	"strings"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Actor is who acts: MEMBER/USER.
type Actor string

// Member is the part before the slash. For a holder that is a member or a service, it is that member.
func (a Actor) Member() string {
	member, _, _ := Addressee(a).Parts()
	return member
}

// Check refuses what is not MEMBER/USER.
func (a Actor) Check() error {
	member, user, _ := strings.Cut(string(a), "/")
	if CheckName("member", member) != nil || !isLevel(user, MaxLabelBytes) {
		return Refuse(Invalid, "%s is not an actor: write MEMBER/USER, with a user of 1 to %d bytes without /, + or #",
			canon.Quote(a), MaxLabelBytes)
	}
	return nil
}

// Addressee names who may act: MEMBER/USER, any actor of MEMBER, or any that provides service:MEMBER/NAME.
type Addressee string

const servicePrefix = "service:"

// ServiceOf is the addressee for a member's service.
func ServiceOf(member, name string) Addressee { return Addressee(servicePrefix + member + "/" + name) }

// Parts takes an addressee apart. At most one of user and service is set.
func (a Addressee) Parts() (member, user, service string) {
	rest, isService := strings.CutPrefix(string(a), servicePrefix)
	member, name, _ := strings.Cut(rest, "/")
	if isService {
		return member, "", name
	}
	return member, name, ""
}

// Check refuses what has none of the three forms.
func (a Addressee) Check() error {
	if CheckName("member", string(a)) != nil && Actor(strings.TrimPrefix(string(a), servicePrefix)).Check() != nil {
		return Refuse(Invalid, "%s is not an addressee: write MEMBER/USER, MEMBER or service:MEMBER/NAME", canon.Quote(a))
	}
	return nil
}

// CheckName refuses a bad name for a member or a node; what says which.
func CheckName(what, name string) error {
	ok := name != "" && len(name) <= MaxNameBytes
	for i, c := range []byte(name) {
		letterOrDigit := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		ok = ok && (letterOrDigit || i > 0 && (c == '-' || c == '_' || c == '.'))
	}
	if !ok {
		return Refuse(Invalid, "%s cannot name a %s: use 1 to %d letters, digits, '-', '_' or '.', starting with a letter or digit",
			canon.Quote(name), what, MaxNameBytes)
	}
	return nil
}

// CheckID refuses a bad asset id.
func CheckID(id string) error {
	if !isLevel(id, MaxIDBytes) || id == "." || id == ".." {
		return Refuse(Invalid, "%s is not an asset id: use 1 to %d bytes of UTF-8 without /, +, # or control characters, and not . or ..",
			canon.Quote(id), MaxIDBytes)
	}
	return nil
}

// CheckLabel refuses a bad type, state or op_id; what says which.
func CheckLabel(what, label string) error {
	if !isText(label, MaxLabelBytes) {
		return Refuse(Invalid, "%s must be a string of 1 to %d bytes without control characters", what, MaxLabelBytes)
	}
	return nil
}

// isLevel reports whether s can be one level of a topic.
func isLevel(s string, most int) bool { return isText(s, most) && !strings.ContainsAny(s, "/+#") }

func isText(s string, most int) bool {
	control := func(r rune) bool { return r < 0x20 || 0x7f <= r && r <= 0x9f }
	return s != "" && len(s) <= most && utf8.ValidString(s) && !strings.ContainsFunc(s, control)
}
