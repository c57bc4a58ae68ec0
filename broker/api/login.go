package api

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/kerberos"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/net/server"
	"github.com/zurau-mq/zurau/net/wire"
)

// loginTime is all the time that a connection has to log in.
const loginTime = 10 * time.Second

// loginState is the authentication state of a connection to a SASL listener.
type loginState struct {
	listener *Listener
	// offer is the mechanism of the latest handshake. exchange is set from there until the login's end.
	offer    *auth.Offer
	exchange login.Exchange
	// bare is set after SaslHandshake v0, whose messages come without a request header.
	bare bool
	// refused is set once the login has failed.
	refused *login.Refusal
	// who is what the last login proved, by mechanism. until is its end, if it has one.
	who       *login.Identity
	mechanism string
	until     time.Time

	deadline   *time.Timer
	frameBytes int // the limit to go back to
}

// restrict gives the connection small frames and little time, until it has logged in.
func (c *call) restrict() {
	l := c.login
	l.deadline = time.AfterFunc(loginTime, c.conn.Close)
	c.conn.Stranger = l.who == nil
	c.conn.Limits.FrameBytes = min(login.SmallMessage, l.listener.LoginBytes)
	if offer := l.listener.SASL.Offer(kerberos.Mechanism); offer != nil {
		c.conn.Limits.FrameBytes = min(offer.MaxMessage(), l.listener.LoginBytes) // see takesBare
	}
}

// takesBare reports whether a frame is a SASL message without a request header. As in Kafka, a Kerberos
// ticket may come without a handshake: that is how Sarama and Kafka 0.9's clients log in.
func (l *loginState) takesBare(frame []byte) bool {
	if l.offer == nil && kerberos.IsFirstToken(frame) {
		if l.offer = l.listener.SASL.Offer(kerberos.Mechanism); l.offer != nil {
			l.exchange, l.bare = l.offer.Start(), true
		}
	}
	return l.bare
}

// admit says why a request may not come at this stage of a login.
func (l *loginState) admit(key kmsg.Key, now time.Time) error {
	switch {
	case l.exchange != nil && key != kmsg.SASLAuthenticate:
		return fmt.Errorf("%s came during a SASL login", key.Name())
	case l.exchange != nil || key == kmsg.SASLHandshake:
	case l.who == nil && key != kmsg.ApiVersions:
		return fmt.Errorf("%s came before a SASL login: see the client's security.protocol", key.Name())
	case !l.until.IsZero() && now.After(l.until):
		return fmt.Errorf("%w: its SASL login has expired", server.ErrHangUp)
	}
	return nil
}

// saslHandshake serves v0-1. A login that will expire may be renewed, by the same mechanism.
func saslHandshake(c *call, req *kmsg.SASLHandshakeRequest) kmsg.Response {
	l := c.login
	if l == nil || l.who != nil && l.until.IsZero() {
		return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
	}
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: l.listener.SASL.Mechanisms()}
	l.offer = l.listener.SASL.Offer(req.Mechanism)
	if l.offer == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.refuseLogin(fmt.Errorf("mechanism %.32q is not offered", req.Mechanism))
		return resp
	}
	l.exchange, l.bare = l.offer.Start(), req.Version == 0
	if l.who != nil {
		c.restrict()
	}
	c.conn.Limits.FrameBytes = min(l.offer.MaxMessage(), l.listener.LoginBytes)
	return resp
}

// saslAuthenticate serves v0-2.
func saslAuthenticate(c *call, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp, l := &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte{}}, c.login
	if l == nil || l.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("SaslAuthenticate request received after successful authentication")
		return resp
	}
	reply, ok := c.stepLogin(req.SASLAuthBytes)
	resp.SASLAuthBytes = append(resp.SASLAuthBytes, reply...)
	switch {
	case !ok && l.refused.HangUp:
		return nil
	case !ok:
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, &l.refused.Told
	case l.exchange == nil && !l.until.IsZero():
		resp.SessionLifetimeMillis = max(1, time.Until(l.until).Round(time.Millisecond).Milliseconds())
	}
	return resp
}

// serveBare answers a message that follows handshake v0. A failure has no reply there, nor has the last message of GSSAPI.
func (c *call) serveBare(message []byte) error {
	reply, ok := c.stepLogin(message)
	if l := c.login; !ok || l.exchange == nil && l.mechanism == kerberos.Mechanism {
		return c.hungUp
	}
	frame := append(wire.BeginFrame(nil), reply...)
	wire.EndFrame(frame, 0)
	return c.conn.Write(server.Part{Bytes: frame})
}

// stepLogin answers one of the client's messages. If it is not ok, the connection will be closed.
func (c *call) stepLogin(message []byte) (reply []byte, ok bool) {
	l := c.login
	if l.refused != nil { // this answers the refusal's challenge
		c.hungUp = c.conn.Fault
		return nil, false
	}
	reply, who, err := l.exchange.Step(c.ctx, message)
	if err == nil && who != nil && l.who != nil && (who.Principal != l.who.Principal || l.offer.Mechanism != l.mechanism) {
		err = errors.New("a renewed login must keep its user and its mechanism")
	}
	if err != nil {
		return c.failStep(err)
	}
	if who != nil {
		l.deadline.Stop()
		l.who, l.mechanism, l.until = who, l.offer.Mechanism, l.offer.Until(who, time.Now())
		l.exchange, l.bare = nil, false
		c.principal, c.conn.Limits.FrameBytes, c.conn.Stranger = who.Principal, l.frameBytes, false
	}
	return reply, true
}

func (c *call) failStep(why error) (challenge []byte, ok bool) {
	l := c.login
	if !errors.As(why, &l.refused) {
		l.refused = &login.Refusal{Told: "Authentication failed during authentication due to invalid credentials with SASL mechanism " + l.offer.Mechanism}
	}
	c.refuseLogin(fmt.Errorf("%s: %w", l.offer.Mechanism, why))
	if l.refused.Challenge {
		c.hungUp = nil
		return []byte(l.refused.Told), true
	}
	return nil, false
}

// refuseLogin closes the connection after the reply, which it delays to slow guessing.
func (c *call) refuseLogin(why error) {
	c.handler.failedLogins.Inc()
	c.conn.Fault = fmt.Errorf("SASL login failed: %w", why)
	c.hungUp = c.conn.Fault
	_ = wait.Sleep(c.ctx, c.login.listener.FailureDelay) // a closed connection fails the reply too
}
