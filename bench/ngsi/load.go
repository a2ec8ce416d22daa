package ngsi

// This file makes the requests, with a client that costs far less than the server does.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http/httputil"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	connections = 100
	// Sensors stand on a grid of this many columns, this many degrees apart, so their density is the same at every size.
	gridColumns = 1000
	gridStep    = 0.001
	// valueGroup is how many sensors share the value that a selective query asks for.
	valueGroup = 5
)

// call appends a whole request.
type call func(b []byte, random *rand.Rand) []byte

func appendPost(b []byte, target string, body []byte) []byte {
	b = append(append(append(b, "POST "...), target...), " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "...)
	return append(append(strconv.AppendInt(b, int64(len(body)), 10), "\r\n\r\n"...), body...)
}

func appendGet(b []byte, target string) []byte {
	return append(append(append(b, "GET "...), target...), " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"...)
}

func sensorID(n int) string { return "urn:ngsi-ld:Sensor:" + strconv.Itoa(n) }

func placeOf(n int) (lat, lon float64) {
	return 48 + float64(n/gridColumns)*gridStep, 11 + float64(n%gridColumns)*gridStep
}

func appendSensor(b []byte, n int) []byte {
	lat, lon := placeOf(n)
	return fmt.Appendf(b, `{"id":"%s","type":"Sensor","temperature":{"value":%d},"humidity":{"value":50},"batch":{"value":%d},`+
		`"location":{"type":"geo:json","value":{"type":"Point","coordinates":[%.4f,%.4f]}}}`, sensorID(n), -1-n%40, n/valueGroup, lon, lat)
}

// update is what an IoT Agent sends for a measurement. The temperature changes every time.
func update(sensors int) call {
	return func(b []byte, random *rand.Rand) []byte {
		body := append(append(make([]byte, 0, 256), `{"id":"`...), sensorID(random.IntN(sensors))...)
		body = append(body, `","type":"Sensor","temperature":{"type":"Number","value":`...)
		body = strconv.AppendFloat(body, math.Round(random.Float64()*40e9)/1e9, 'f', -1, 64)
		body = strconv.AppendInt(append(body, `},"humidity":{"type":"Number","value":`...), random.Int64N(100), 10)
		return appendPost(b, "/v2/entities?options=upsert", append(body, "}}"...))
	}
}

func read(sensors int) call {
	return func(b []byte, random *rand.Rand) []byte {
		return appendGet(b, "/v2/entities/"+sensorID(random.IntN(sensors)))
	}
}

func queryByValue(sensors int) call {
	return func(b []byte, random *rand.Rand) []byte {
		return appendGet(b, "/v2/entities?type=Sensor&q=batch=="+strconv.Itoa(random.IntN(sensors/valueGroup)))
	}
}

// queryByPlace finds a sensor and its four neighbours.
func queryByPlace(sensors int) call {
	return func(b []byte, random *rand.Rand) []byte {
		lat, lon := placeOf(random.IntN(sensors))
		return appendGet(b, fmt.Sprintf("/v2/entities?georel=near;maxDistance:120&geometry=point&coords=%.4f,%.4f", lat, lon))
	}
}

// idleSubscription is one of seven kinds, none of which an update fires.
func idleSubscription(n int, url string) []byte {
	entities, condition := `{"idPattern":".*","type":"Sensor"}`, `"attrs":["temperature"]`
	switch n % 7 {
	case 0:
		entities = fmt.Sprintf(`{"id":"urn:ngsi-ld:Valve:%d"}`, n)
	case 1:
		entities = fmt.Sprintf(`{"idPattern":"^urn:ngsi-ld:Pump:%d:.*"}`, n)
	case 2:
		entities = fmt.Sprintf(`{"idPattern":".*","type":"Meter%d"}`, n)
	case 3:
		condition = fmt.Sprintf(`"attrs":["alarm%d"]`, n)
	case 4:
		condition += fmt.Sprintf(`,"expression":{"q":"temperature>%d"}`, 100+n)
	case 5:
		condition += fmt.Sprintf(`,"expression":{"q":"site==north%d"}`, n)
	default:
		condition += fmt.Sprintf(`,"expression":{"georel":"near;maxDistance:500","geometry":"point","coords":"47,%.3f"}`, 11+float64(n)/1000)
	}
	return fmt.Appendf(nil, `{"subject":{"entities":[%s],"condition":{%s}},"notification":{"http":{"url":"%s"}}}`, entities, condition, url)
}

type client struct {
	conn    net.Conn
	answers *bufio.Reader
}

// do sends a request, and reads an answer that must be a success and not an empty list.
func (c *client) do(request []byte) error {
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	line, err := c.answers.ReadSlice('\n')
	isSuccess, length := bytes.HasPrefix(line, []byte("HTTP/1.1 2")), 0
	for err == nil && len(line) > len("\r\n") {
		if text, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(text)))
		} else if bytes.HasPrefix(line, []byte("Transfer-Encoding")) {
			length = -1
		}
		line, err = c.answers.ReadSlice('\n')
	}
	if err == nil && length < 0 {
		if _, err = io.Copy(io.Discard, httputil.NewChunkedReader(c.answers)); err == nil {
			_, err = c.answers.ReadSlice('\n')
		}
		length = 0
	}
	body, peekErr := c.answers.Peek(length)
	if err = cmp.Or(err, peekErr); err == nil && (!isSuccess || string(body) == "[]") {
		return fmt.Errorf("%.80q was answered with %s", request, body)
	}
	_, _ = c.answers.Discard(len(body))
	return err
}

// drive has each of some connections send one request after another, until next returns none.
func drive(ctx context.Context, address string, conns int, next call) (done int64, err error) {
	var count atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range conns {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			c, random := client{conn, bufio.NewReader(conn)}, rand.New(rand.NewPCG(rand.Uint64(), 0))
			for request := next(nil, random); request != nil && ctx.Err() == nil; request = next(request[:0], random) {
				if err := c.do(request); err != nil {
					return err
				}
				count.Add(1)
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return count.Load(), err
}

// lasting ends a load after a time.
func lasting(d time.Duration, load call) call {
	end := time.Now().Add(d)
	return func(b []byte, random *rand.Rand) []byte {
		if time.Now().After(end) {
			return nil
		}
		return load(b, random)
	}
}

// posting posts a body for each step from one number up to another.
func posting(target string, from, to, step int, body func(n int) []byte) call {
	var next atomic.Int64
	return func(b []byte, _ *rand.Rand) []byte {
		n := from + step*int(next.Add(1)-1)
		if n >= to {
			return nil
		}
		return appendPost(b, target, body(n))
	}
}
