// Package users is the suite that shows what many managed users cost a login and a publish.
package users

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	few, many = 100, 100_000
	// active is how many of the users log in. They are spread evenly over all.
	active        = 100
	usersPerRole  = 100
	pairs         = 10
	topicsPerPair = 100
	password      = "a password for the benchmark"
	target        = 1.2
)

// Suite returns the suite.
func Suite() rig.Suite { return rig.Suite{Name: "users", Loads: []string{"users"}, Run: run} }

// costs are in seconds.
type costs struct{ firstLogin, login, publish float64 }

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Managed users")
	dirs, runs := map[int]string{}, map[int][]costs{}
	for _, count := range []int{few, many} {
		dir, err := r.Dir()
		if err != nil {
			return err
		}
		if err := storeUsers(dir, count); err != nil {
			return err
		}
		dirs[count] = dir
	}
	for range r.Runs {
		for _, count := range []int{few, many} {
			measured, err := measure(ctx, r, dirs[count], count)
			if err != nil {
				return err
			}
			r.Logf("%d users: %+v", count, measured)
			runs[count] = append(runs[count], measured)
		}
	}
	row := func(title string, cost func(costs) float64) []string {
		small, large := cost(rig.Median(runs[few], cost)), cost(rig.Median(runs[many], cost))
		return []string{title, fmt.Sprintf("%.2f µs", small*1e6), fmt.Sprintf("%.2f µs", large*1e6), fmt.Sprintf("%.2f", large/small), fmt.Sprint("at most ", target)}
	}
	r.Table([]string{"Cost of", rig.Count(few) + " users", rig.Count(many) + " users", "Ratio", "Target"}, [][]string{
		row("A user's first login, which hashes its password", func(c costs) float64 { return c.firstLogin }),
		row("A later login", func(c costs) float64 { return c.login }),
		row("A publish and its delivery, at QoS 0", func(c costs) float64 { return c.publish }),
	})
	return nil
}

func userName(i int) string { return fmt.Sprintf("device%06d", i) }

// storeUsers gives each user its own branch of the topics, through a role that it shares with its neighbours.
func storeUsers(dir string, count int) error {
	hash, err := auth.HashPBKDF2(password)
	if err != nil {
		return err
	}
	st, err := store.Open(filepath.Join(dir, node.BrokerStore), store.Options{})
	if err != nil {
		return err
	}
	directory, err := managed.Open(st)
	if err == nil {
		err = directory.Update(func(tx *managed.Tx) error {
			for i := range count {
				role := fmt.Sprint("site", i/usersPerRole)
				if i%usersPerRole == 0 {
					tx.PutRole(managed.Role{Name: role, Rules: []managed.Rule{
						{Topic: "bench/%u/#", Access: "readwrite"}, {Topic: role + "/#", Access: "read"}, {Topic: "bench/%u/secret", Access: "deny"},
					}})
				}
				tx.PutUser(managed.User{Name: userName(i), PasswordHash: hash, Roles: []managed.Ref{tx.RoleRef(role, managed.DefaultPriority)}})
			}
			return nil
		})
	}
	return errors.Join(err, st.Close())
}

func measure(ctx context.Context, r *rig.Rig, dir string, count int) (measured costs, err error) {
	place, _ := r.Place(1)
	server, err := r.Lone(ctx, dir, place.Servers, "auth.managed_users=true")
	if err != nil {
		return measured, err
	}
	defer server.Stop()
	endpoint := func(i int) load.Endpoint {
		return load.Endpoint{Address: server.MQTT, User: userName(i % active * count / active), Password: password}
	}
	if measured.firstLogin, err = timeLogins(ctx, endpoint, 0); err != nil {
		return measured, err
	}
	if measured.login, err = timeLogins(ctx, endpoint, r.Duration); err != nil {
		return measured, err
	}
	sample, err := r.Measure(ctx, changingTopics(endpoint), place.Load, server)
	measured.publish = 1 / sample.Rate()
	return measured, err
}

// timeLogins logs the active users in, one after another, once and then until the time has passed. It returns the mean.
func timeLogins(ctx context.Context, endpoint func(int) load.Endpoint, atLeast time.Duration) (seconds float64, err error) {
	start, logins := time.Now(), 0
	for ; logins < active || time.Since(start) < atLeast; logins++ {
		if err := endpoint(logins).LogIn(ctx, "login"); err != nil {
			return 0, err
		}
	}
	return time.Since(start).Seconds() / float64(logins), nil
}

// changingTopics makes the node check the rights of both ends for every message.
func changingTopics(endpoint func(int) load.Endpoint) (spec load.Spec) {
	for i := range pairs {
		publisher := endpoint(i * active / pairs)
		subscriber := publisher
		subscriber.Topics = []string{"bench/" + publisher.User + "/+"}
		for j := range topicsPerPair {
			publisher.Topics = append(publisher.Topics, fmt.Sprintf("bench/%s/%02d", publisher.User, j))
		}
		spec.Groups = append(spec.Groups, load.Group{Publishers: []load.Endpoint{publisher}, Subscribers: []load.Endpoint{subscriber}})
	}
	return spec
}
