package trail

// This file finds users and their client ids in the detail of a record, and replaces them with tokens.

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// unquotedUsers are the places in which a detail names a user without quotes: the path of a call, and the refusal of a
// banned user's login.
var unquotedUsers = [...]struct{ before, after string }{
	{" /v1/actors/", ": "}, {" /v1/users/", ": "}, {"an admin has banned the user ", " until "},
}

// cutUnquotedUser splits a detail around the user that it names without quotes. If there is none, after is the whole detail.
func cutUnquotedUser(detail []byte) (before, user, after []byte) {
	for _, place := range unquotedUsers {
		if _, rest, found := bytes.Cut(detail, []byte(place.before)); found {
			user, _, _ = bytes.Cut(rest, []byte(place.after))
			return detail[:len(detail)-len(rest)], user, rest[len(user):]
		}
	}
	return nil, nil, detail
}

// appendDetail appends a record's detail with tokens. It adds the users whom the detail is about, since they may never
// have logged in.
func (ps *People) appendDetail(b []byte, s *encodedShape) []byte {
	if len(s.detail) == 0 {
		return b
	}
	before, user, after := cutUnquotedUser(s.detail)
	subject := ps.findOrAdd(user, peopleLimit(s))
	b = ps.appendWords(ps.appendWords(b, before), user)
	if mqtt.ActionKind(s.head[0]) != KindAdmin {
		return ps.appendWords(b, after)
	}
	return ps.appendArguments(b, string(after), subject, peopleLimit(s))
}

// appendArguments appends the arguments of an admin's change, which are quoted as by %q. It adds each `user "NAME"`, and
// encrypts a `client id "ID"` under the user who was named last.
func (ps *People) appendArguments(b []byte, text string, subject *Person, limit int) []byte {
	for {
		label, _, _ := strings.Cut(text, `"`)
		quoted, err := strconv.QuotedPrefix(text[len(label):])
		if err != nil {
			return ps.appendWords(b, []byte(text))
		}
		text = text[len(label)+len(quoted):]
		value, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it.
		escaped := []byte(quoted[1 : len(quoted)-1])
		isUser, isClientID := strings.HasSuffix(label, " user "), strings.HasSuffix(label, " client id ")
		if isUser {
			subject = ps.findOrAdd([]byte(value), limit)
		}
		b = append(ps.appendWords(b, []byte(label)), '"')
		if subject != nil && value != "" && (isUser || isClientID) && string(escaped) != subject.Name {
			b = append(b, subject.tokenFor(escaped)...)
		} else {
			b = ps.appendWords(b, escaped)
		}
		b = append(b, '"')
	}
}

// appendWords looks for names between quotes, slashes and colons, where they may hold spaces, and then among the words.
func (ps *People) appendWords(b, text []byte) []byte {
	return ps.appendParts(b, text, `/"`, ":", " ',;()")
}
