package zkmeta

import (
	"context"
	"sync"
	"time"
)

// Follow calls attach with the current session, and again with each later one
// until stop is called. attach sets its watches and then reads everything, since
// notifications may have been missed. ctx bounds the first call only, whose error is returned.
func (c *Client) Follow(ctx context.Context, attach func(context.Context, *Session) error) (stop func(), err error) {
	life, end := context.WithCancel(context.Background())
	// try returns when the session that it attached to has ended.
	try := func(attached func()) error {
		watching, cancel := context.WithCancel(life)
		defer cancel()
		session, err := c.Session(watching)
		if err == nil {
			err = attach(watching, session)
		}
		if err != nil {
			return err
		}
		attached()
		select {
		case <-session.Expired():
		case <-life.Done():
		}
		return nil
	}
	first := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() {
		if err := try(func() { first <- nil }); err != nil {
			first <- err
			return
		}
		for life.Err() == nil {
			if try(func() {}) != nil {
				sleep(life, time.Second)
			}
		}
	})
	stop = func() { end(); running.Wait() }
	defer context.AfterFunc(ctx, end)()
	if err := <-first; err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}
