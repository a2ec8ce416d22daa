//go:build interop

package test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// debianPython has Debian's modules, whatever else is first on the PATH.
const debianPython = "/usr/bin/python3"

// offerJob registers a worker for a service, and offers it a new asset.
func offerJob(t *testing.T, n *harness.Node, worker, service, data string) {
	n.Run("actor", "register", worker, "--service", service).Expect(t, 0)
	n.User = "shop"
	n.Run("asset", "create", "job-1", "--data", data).Expect(t, 0)
	n.Run("asset", "offer", "job-1", "--to", "service:local/"+service).Expect(t, 0)
}

func awaitJob(t *testing.T, n *harness.Node, done func(op.Asset) bool) {
	assert.Eventually(t, "the job to be done", func() bool {
		var job op.Asset
		n.Get("/v1/assets/job-1", &job)
		return done(job)
	})
}

func TestInteropExamplePythonStation(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	offerJob(t, n, "paint1", "painting", "{}")
	startLogged(t, harness.Program(t, debianPython, "../examples/station.py", "paint1", n.MQTT), "painted job-1")
	awaitJob(t, n, func(job op.Asset) bool {
		return job.State == "painted" && job.Offer != nil && job.Offer.To[0] == "local/shop"
	})
}

// robot is the rest of a ROS robot: it reports each shelf that it is sent to as picked.
const robot = `
import rospy
from std_msgs.msg import String
rospy.init_node("arm")
done = rospy.Publisher("picked", String, queue_size=1, latch=True)
rospy.Subscriber("pick", String, lambda shelf: done.publish(shelf.data))
rospy.spin()
`

func TestInteropExampleROSPicker(t *testing.T) {
	t.Parallel()
	n, port := harness.Start(t), strconv.Itoa(harness.Ports(t))
	offerJob(t, n, "robot1", "picking", `{"shelf":"B-12"}`)
	for _, args := range [][]string{{"/usr/bin/rosmaster", "--core", "-p", port}, {"-c", robot}, {"../examples/ros_picker.py", "robot1", n.MQTT}} {
		cmd := harness.Program(t, debianPython, args...)
		// With a loopback ROS_IP, the master and the nodes listen on loopback alone.
		cmd.Env = append(os.Environ(), "ROS_IP=127.0.0.1", "ROS_MASTER_URI=http://127.0.0.1:"+port, "ROS_HOME="+t.TempDir())
		cmd.Stderr = os.Stderr
		assert.NoError(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	awaitJob(t, n, func(job op.Asset) bool { return job.State == "picked" && job.Holder == "local/robot1" })
	n.Run("asset", "history", "job-1", "--json").Expect(t, 0, "taken from B-12")
}

func TestInteropExampleEventPage(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.FileServer(http.Dir("../examples")))
	defer site.Close()
	n := harness.New(t).Set(`auth.allowed_origins=["` + site.URL + `"]`).Start()
	n.Run("asset", "create", "before").Expect(t, 0)
	node := strings.TrimPrefix(n.URL, "http://")
	b := newBrowser(t, node, strings.TrimPrefix(site.URL, "http://"))
	b.open(site.URL + "/events.html?node=" + node)
	b.sees("before: create by local/anonymous")
	n.Kill()
	n.Start().Run("asset", "create", "after").Expect(t, 0)
	b.sees("after: create")
	b.await("document.querySelectorAll('li').length === 2")
}
