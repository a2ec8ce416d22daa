#!/usr/bin/env python3
"""A paint station: it accepts the orders that are offered to its service, paints them and hands them back.

Usage: station.py NAME [HOST:PORT]
"""

import json
import sys

import paho.mqtt.client as mqtt

NAME: str = sys.argv[1]
HOST, PORT = (sys.argv[2] if len(sys.argv) > 2 else "127.0.0.1:1883").split(":")
offered_by: dict[str, str] = {}  # by asset


def submit(client: mqtt.Client, asset: str, op: str, **body: object) -> None:
    client.publish(f"$asset/{asset}/{op}", json.dumps(body), qos=1)


def on_connect(client: mqtt.Client, *_: object) -> None:
    # Stations that share the subscription take turns. Offers that are still open come first.
    client.subscribe([(f"$reply/{NAME}", 1), ("$share/line/$service/local/painting", 1)])


def on_message(client: mqtt.Client, _: object, message: mqtt.MQTTMessage) -> None:
    body = json.loads(message.payload)
    if message.topic.startswith("$service/"):
        offered_by.setdefault(body["asset"], body["actor"])
        submit(client, body["asset"], "accept")
    elif not body["ok"]:
        print("refused:", body["detail"], flush=True)  # Usually, another station was quicker.
    elif body["event"]["op"] == "accept":
        # The asset is ours now. if_version makes sure that it still is when the work is done.
        asset = body["event"]["asset"]
        submit(client, asset, "update", state="painted", if_version=body["event"]["version"])
        submit(client, asset, "offer", to=offered_by.pop(asset))
        print("painted", asset, flush=True)


station = mqtt.Client(client_id=NAME)
station.username_pw_set(NAME)
station.on_connect, station.on_message = on_connect, on_message
station.connect(HOST, int(PORT))
station.loop_forever()
