package mosqconf

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
)

// DollarRules returns the ACL lines that give Waybill's $ topics to each user who has a rule for #, which does not
// cover them. If no user has such a rule, it returns the lines for a placeholder user.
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
