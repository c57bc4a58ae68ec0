package client

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// logIn runs a SASL exchange, and notes when it must be renewed.
func (c *Conn) logIn(ctx context.Context) error {
	c.renewAt = time.Time{}
	if err := c.exchange(ctx); err != nil {
		c.Close()
		return fmt.Errorf("logging in to %s by %s: %w", c.socket.RemoteAddr(), c.mechanism.Name(), err)
	}
	return nil
}

func (c *Conn) exchange(ctx context.Context) error {
	began := time.Now()
	resp, err := c.Do(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.mechanism.Name()})
	if err == nil {
		err = kerr.ErrorForCode(resp.(*kmsg.SASLHandshakeResponse).ErrorCode)
	}
	if err != nil {
		return err
	}
	var renewAt time.Time
	session, message, err := c.mechanism.Authenticate(ctx, c.addr)
	// A mechanism may be done, and still have a last message to send.
	for done := false; err == nil && (!done || len(message) > 0); {
		if resp, err = c.Do(ctx, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}); err != nil {
			return err
		}
		reply := resp.(*kmsg.SASLAuthenticateResponse)
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return err
		}
		if reply.SessionLifetimeMillis > 0 {
			renewAt = began.Add(time.Duration(min(reply.SessionLifetimeMillis, 1<<40)) * time.Millisecond * 3 / 4)
		}
		if done {
			break
		}
		done, message, err = session.Challenge(reply.SASLAuthBytes)
	}
	c.renewAt = renewAt
	return err
}
