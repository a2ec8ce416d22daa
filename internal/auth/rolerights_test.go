package auth

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestRolesComeBeforeTheACLFileAndTheDefaults(t *testing.T) {
	st := assert.Must(store.Open("broker", store.Options{FS: vfs.NewMem()}))
	defer func() { assert.NoError(t, st.Close()) }()
	directory := assert.Must(managed.Open(st))
	assert.NoError(t, directory.Update(func(tx *managed.Tx) error {
		tx.PutRole(managed.Role{Name: "dock", Rules: []managed.Rule{{Topic: "dock/%u/#", Access: "readwrite"}, {Topic: "plan/#", Access: "read"}}})
		tx.PutRole(managed.Role{Name: "guest", Rules: []managed.Rule{{Topic: "+/pay", Access: "deny"}}})
		tx.PutRole(managed.Role{Name: "dynsec", ACLs: []managed.ACL{{Type: managed.SubscribePattern, Topic: "news/#", Allow: true}}})
		for _, name := range []string{"ada", "+"} {
			tx.PutUser(managed.User{Name: name, Roles: []managed.Ref{tx.RoleRef("dock", 9), tx.RoleRef("guest", 0), tx.RoleRef("dynsec", 0)}})
		}
		return nil
	}))
	withoutFile, withFile := policyOf(t, Settings{ManagedUsers: true}, six), policyOf(t, Settings{ManagedUsers: true}, six)
	withFile.acl = assert.Must(parseACL("acl", "pattern write status/%u\npattern write status/pay\npattern deny news/secret"))
	for _, c := range []struct {
		policy            *Policy
		user, topic, want string
	}{
		{withoutFile, "ada", "dock/ada/door", "rw"},
		{withoutFile, "ada", "dock/bob/door", "--"},
		{withoutFile, "ada", "plan/pay", "--"},
		{withoutFile, "ada", "news/today", "r-"},
		{withoutFile, "ada", "$asset/a/state", "--"}, // Receiving is allowed by default, but no subscription to this is.
		{withoutFile, "ada", "$inbox/m/ada", "r-"},
		{withoutFile, "ada", "$geo/location", "-w"},
		{withoutFile, "+", "dock/ada/door", "--"},
		{withoutFile, "+", "plan/today", "r-"},
		{withoutFile, "", "a", "--"},
		{withoutFile, "six", "a", "rw"},
		{withoutFile, "six", "$CONTROL/a", "--"},
		{withFile, "six", "a", "--"},
		{withFile, "ada", "status/ada", "-w"},
		{withFile, "ada", "status/pay", "--"},
		{withFile, "ada", "news/secret", "--"},
	} {
		who := NewGuard("m", c.policy, directory).Principal("c", mqtt.Grant{User: c.user}, mqtt.ConnInfo{}, true)
		if who.CanRead(c.topic) != (c.want[0] == 'r') || who.CanWrite(c.topic) != (c.want[1] == 'w') || who.IsAdmin() {
			t.Errorf("%+v: read %v, write %v, admin %v", c, who.CanRead(c.topic), who.CanWrite(c.topic), who.IsAdmin())
		}
		if allocations := testing.AllocsPerRun(10, func() { who.CanRead(c.topic) }); allocations != 0 {
			t.Errorf("%+v: %v allocations", c, allocations)
		}
	}
}

func TestTheIndexOfACLsAgreesWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	filters := []string{"#", "a", "a/#", "a/+", "a/b", "+/b", "+/+", "b", "$x/#", "$x/a"}
	for range 500 {
		var role managed.Role
		for range random.IntN(8) {
			role.ACLs = append(role.ACLs, managed.ACL{
				Type:  []managed.ACLType{managed.SubscribeLiteral, managed.SubscribePattern}[random.IntN(2)],
				Topic: filters[random.IntN(len(filters))], Priority: random.IntN(3), Allow: random.IntN(2) == 0,
			})
		}
		index := indexRole(&role)
		slices.SortStableFunc(role.ACLs, func(a, b managed.ACL) int { return cmp.Or(cmp.Compare(a.Type, b.Type), b.Priority-a.Priority) })
		for _, filter := range filters {
			first := slices.IndexFunc(role.ACLs, func(acl managed.ACL) bool {
				return acl.Topic == filter || acl.Type == managed.SubscribePattern && topic.Covers(acl.Topic, filter)
			})
			if got := index.subscribe.decide(filter); (got == undecided) != (first < 0) || first >= 0 && (got == allowed) != role.ACLs[first].Allow {
				t.Fatalf("%s under %+v: got %v, want the ACL %d", filter, role.ACLs, got, first)
			}
		}
	}
}
