package scale

// The steps of the loads by themselves, for a subscriber and a publisher on different nodes.

import "fmt"

// Await leaves the persistent session that Drain resumes.
func Await(address string) error {
	return withClient(address, backlogClient, true, func(c *client) error { return c.subscribe(1, backlogName) })
}

// Fill publishes the n messages that Drain expects.
func Fill(address string, n int) error {
	return withClient(address, "filler", false, func(c *client) error { return c.publish(n, false, backlogName) })
}

func backlogName(int) string { return backlogTopic }

// Interests leaves a persistent session with n subscriptions.
func Interests(address string, n int) error {
	return withClient(address, "interests", true, func(c *client) error {
		return c.subscribe(n, func(i int) string { return fmt.Sprint("scale/interest/", i) })
	})
}
