package zkmeta

import "context"

// Client hands out a session, and a new one after each expiry. It is for users
// that hold no ephemeral znodes. It is safe for concurrent use.
type Client struct {
	opts  Options
	life  context.Context
	end   context.CancelFunc
	token chan *Session // holds the current session, or nil, while nobody is connecting
}

// NewClient returns a client that connects when it is first asked for a session.
func NewClient(opts Options) *Client {
	c := &Client{opts: opts, token: make(chan *Session, 1)}
	c.life, c.end = context.WithCancel(context.Background())
	c.token <- nil
	return c
}

// Session returns the current session, which the caller must not close.
func (c *Client) Session(ctx context.Context) (*Session, error) {
	var s *Session
	select {
	case s = <-c.token:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { c.token <- s }()
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	if s != nil && s.Err() == nil {
		return s, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	s, err := Connect(ctx, c.opts)
	return s, err
}

// Close ends the current session and refuses new ones.
func (c *Client) Close() {
	c.end()
	if s := <-c.token; s != nil {
		s.Close()
	}
	c.token <- nil
}
