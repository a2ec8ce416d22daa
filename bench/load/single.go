package load

// Clients that do one thing each.

import (
	"context"
	"errors"
	"io"
	"time"
)

// LeaveSession makes a persistent session that is subscribed at QoS 1, and goes offline.
func (e Endpoint) LeaveSession(ctx context.Context, clientID string) error {
	conn, err := dial(ctx, e, clientID, true, e.Topics, 1)
	if err != nil {
		return err
	}
	return errors.Join(conn.SetLinger(0), conn.Close())
}

// AwaitQueued takes up a persistent session, and waits for one whole message at QoS 1.
func (e Endpoint) AwaitQueued(ctx context.Context, clientID string) error {
	conn, err := dial(ctx, e, clientID, true, nil, 1)
	if err != nil {
		return err
	}
	_, err = exchange(conn, nil, publishByte|1<<1)
	return errors.Join(err, conn.Close())
}

// Stall subscribes, and then reads nothing.
func (e Endpoint) Stall(ctx context.Context, clientID string) (io.Closer, error) {
	return dial(ctx, e, clientID, false, e.Topics, 0)
}

// TimePublish sends one message at QoS 1 on the first topic, and returns how long its acknowledgement took.
func (e Endpoint) TimePublish(ctx context.Context, payload []byte) (time.Duration, error) {
	conn, err := dial(ctx, e, "timed", false, nil, 0)
	if err != nil {
		return 0, err
	}
	message := appendPublish(nil, e.Topics[0], 1, payload)
	message[len(message)-len(payload)-1] = 1 // Its packet id.
	start := time.Now()
	_, err = exchange(conn, message, pubackByte)
	return time.Since(start), errors.Join(err, conn.Close())
}
