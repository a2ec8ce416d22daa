package mosqconf

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
)

// DollarRules returns the lines that an ACL needs so that those who have # also get Waybill's $ topics, which #
// does not cover. If nobody has #, it returns them for a user who is yet to be named.
func DollarRules(rules []auth.Rule) (lines []string) {
	var users []string
	for _, rule := range rules {
		if rule.Filter == "#" && rule.Access != auth.Deny && !rule.Pattern && rule.User != "" {
			if !slices.Contains(users, rule.User) {
				users, lines = append(users, rule.User), append(lines, "user "+rule.User)
			}
			lines = append(lines, topicLines(rule.Access)...)
		}
	}
	if lines == nil {
		return append([]string{"user NAME"}, topicLines(auth.ReadWrite)...)
	}
	return lines
}

func topicLines(access auth.Access) []string {
	lines := []string{"topic " + string(access) + " $asset/#", "topic " + string(access) + " $feed/#"}
	if access != auth.Write {
		lines = append(lines, "topic read $service/#", "topic read $SYS/#")
	}
	return lines
}
