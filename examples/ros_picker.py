#!/usr/bin/env python3
"""A ROS 1 node that takes picking jobs for its robot, one at a time.

It publishes a job's shelf on the ROS topic "pick", and waits for the robot to answer on "picked". If the robot never
does, the offer's lease runs out and the job goes to another.

Usage: ros_picker.py NAME [HOST:PORT]
"""

import json
import sys
import threading

import paho.mqtt.client as mqtt
import rospy
from std_msgs.msg import String

JOBS = "$share/robots/$service/local/picking"


class Picker:
    def __init__(self, name: str, host: str, port: int) -> None:
        self.job: str | None = None  # the asset that it has asked for, or holds
        self.lock = threading.Lock()  # ROS and MQTT call back on their own threads
        self.goals = rospy.Publisher("pick", String, queue_size=1, latch=True)
        rospy.Subscriber("picked", String, self.on_picked)
        self.mqtt = mqtt.Client(client_id=name)
        self.mqtt.username_pw_set(name)
        self.mqtt.on_connect = lambda client, *_: client.subscribe([(f"$reply/{name}", 1), (JOBS, 1)])
        self.mqtt.on_message = self.on_message
        self.mqtt.connect(host, port)
        self.mqtt.loop_start()

    def submit(self, op: str, **body: object) -> None:
        self.mqtt.publish(f"$asset/{self.job}/{op}", json.dumps(body), qos=1)

    def on_message(self, client: mqtt.Client, _: object, message: mqtt.MQTTMessage) -> None:
        body = json.loads(message.payload)
        with self.lock:
            if message.topic.startswith("$service/"):
                if self.job is None:  # An offer that is ignored moves on to the next robot.
                    self.job = body["asset"]
                    self.submit("accept")
            elif message.topic.endswith("/state"):
                client.unsubscribe(message.topic)
                self.goals.publish(body["data"]["shelf"])
            elif body["ok"] and body["event"]["op"] == "accept":
                client.subscribe(f"$asset/{self.job}/state", 1)  # The asset as it is now comes at once.
            else:
                self.job = None  # It is done, or another robot has it.

    def on_picked(self, shelf: String) -> None:
        with self.lock:
            if self.job is not None:
                self.submit("update", state="picked", message=f"taken from {shelf.data}")


if __name__ == "__main__":
    name, address = (rospy.myargv(sys.argv)[1:] + ["127.0.0.1:1883"])[:2]
    rospy.init_node(name)
    host, port = address.split(":")
    Picker(name, host, int(port))
    rospy.spin()
