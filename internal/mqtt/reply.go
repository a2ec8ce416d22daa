package mqtt

import "strings"

// ReplyLevel is the first level of every ReplyTopic.
const ReplyLevel = "$reply"

// ReplyTopic is where one client is told of its results and refusals. Inject on it with Audience.Client set.
func ReplyTopic(clientID string) string { return ReplyLevel + "/" + clientID }

// IsReplyTopic reports whether a topic name or filter is under ReplyLevel.
func IsReplyTopic(name string) bool {
	return name == ReplyLevel || strings.HasPrefix(name, ReplyLevel+"/")
}
