package oauth

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/twmb/franz-go/pkg/sasl"
	bearer "github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/sync/singleflight"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
)

// renewalWait is how long a login waits for a new token while the old one is valid.
const renewalWait = time.Second

// client logs in with one token until that is due for renewal.
type client struct {
	login.Setup
	endpoint   endpoint
	entry      jaas.Entry
	extensions map[string]string

	held     atomic.Pointer[token] // never nil
	fetching singleflight.Group
}

type token struct {
	text             config.Secret
	renewAt, expires time.Time
}

// NewClient returns a client, which is also a login.Runner. It works without being run, too.
func NewClient(setup login.Setup) (sasl.Mechanism, error) {
	const setting = "sasl.oauthbearer.token.endpoint.url"
	if setup.Settings.OAuthTokenURL == "" {
		return nil, errors.New("OAUTHBEARER needs " + setting + ": Zurau makes no unsigned tokens")
	}
	endpoint, err := newEndpoint(setting, setup.Settings.OAuthTokenURL, setup)
	if err != nil {
		return nil, err
	}
	c := &client{Setup: setup, endpoint: endpoint, extensions: map[string]string{}}
	c.held.Store(new(token))
	c.entry, _ = jaas.Find(setup.JAAS, Module)
	for option, value := range c.entry.Options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			c.extensions[name] = value
		}
	}
	if endpoint.isFile() {
		err = c.fetch(context.Background())
	} else if c.entry.Option("clientId", "") == "" || c.entry.Option("clientSecret", "") == "" {
		err = errors.New("no JAAS entry of OAuthBearerLoginModule has a clientId and a clientSecret")
	}
	return c, err
}

func (*client) Name() string { return Mechanism }

func (c *client) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	t, err := c.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	_, message, err := bearer.Auth{Token: string(t.text), Extensions: c.extensions}.AsMechanism().Authenticate(ctx, host)
	return session{}, message, err
}

// session acknowledges a refusal, so that the broker answers with Kafka's error for a failed login.
type session struct{}

func (session) Challenge(challenge []byte) (done bool, message []byte, err error) {
	if len(challenge) > 0 {
		return false, []byte{1}, nil
	}
	return true, nil, nil
}

// token returns one to log in with. While the issuer is down, the old one serves until it expires.
func (c *client) token(ctx context.Context) (*token, error) {
	held := c.held.Load()
	if time.Now().Before(held.renewAt) {
		return held, nil
	}
	var enough <-chan time.Time
	if time.Until(held.expires) > renewalWait {
		enough = time.After(renewalWait)
	}
	// The fetch outlives this login, since others share it. The endpoint's timeouts end it.
	fetched := c.fetching.DoChan("", func() (any, error) { return nil, c.fetch(context.WithoutCancel(ctx)) })
	select {
	case result := <-fetched:
		if result.Err != nil && time.Now().After(held.expires) {
			return nil, result.Err
		}
	case <-enough:
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for an OAuth token from %s: %w", c.endpoint.url.Redacted(), context.Cause(ctx))
	}
	return c.held.Load(), nil
}

// Run renews the token when it is due, so that an outage of the issuer finds a fresh one.
func (c *client) Run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		pause := time.Until(c.held.Load().renewAt)
		if pause <= 0 {
			if err := c.fetch(ctx); err == nil {
				failures = 0
			} else if ctx.Err() == nil {
				if failures++; failures == 1 {
					c.Log.WithError(err).Warn("cannot renew this broker's OAuth token; trying again")
				}
				pause = backoff(c.Settings.LoginBackoff, c.Settings.LoginBackoffMax, failures)
			}
		}
		_ = wait.Sleep(ctx, max(pause, leastPause))
	}
}

func (c *client) fetch(ctx context.Context) error {
	text, err := c.request(ctx)
	if err != nil {
		return fmt.Errorf("no OAuth token came from sasl.oauthbearer.token.endpoint.url: %w", err)
	}
	var claims jwt.Claims
	parsed, err := jwt.ParseSigned(text, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil || claims.Expiry == nil {
		return errors.New("the token from sasl.oauthbearer.token.endpoint.url is not a JWT with an exp, signed with a private key")
	}
	t, now := &token{text: config.Secret(text), expires: claims.Expiry.Time()}, time.Now()
	if !c.endpoint.isFile() { // a file is read for each login, since its owner may replace it at any time
		t.renewAt = now.Add(renewAfter(&c.Settings.OAuth, t.expires.Sub(now)))
	}
	c.held.Store(t)
	return nil
}

// renewAfter is how long a token with so much life left is kept.
func renewAfter(s *config.OAuth, life time.Duration) time.Duration {
	after := time.Duration(float64(life) * min(s.LoginRefreshFactor+s.LoginRefreshJitter*rand.Float64(), 0.99))
	least, buffer := time.Duration(s.LoginRefreshMinSeconds)*time.Second, time.Duration(s.LoginRefreshBufferSeconds)*time.Second
	if least+buffer > life {
		return after
	}
	return min(max(after, least), life-buffer)
}

// request reads the file, or makes the request of RFC 6749, section 4.4.
func (c *client) request(ctx context.Context) (string, error) {
	if c.endpoint.isFile() {
		text, err := c.endpoint.get(ctx)
		return string(text), err
	}
	id, secret := c.entry.Option("clientId", ""), c.entry.Option("clientSecret", "")
	if c.Settings.OAuthHeaderURLEncode {
		id, secret = url.QueryEscape(id), url.QueryEscape(secret)
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if scope := c.entry.Option("scope", ""); scope != "" {
		form.Set("scope", scope)
	}
	text, err := c.endpoint.ask(ctx, http.MethodPost, http.Header{
		"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(id+":"+secret))},
		"Content-Type":  {"application/x-www-form-urlencoded"},
	}, strings.NewReader(form.Encode()))
	var answer struct {
		Token string `json:"access_token"`
	}
	if err == nil && (json.Unmarshal(text, &answer) != nil || answer.Token == "") {
		err = errors.New("the answer is not JSON with an access_token")
	}
	return strings.TrimSpace(answer.Token), err
}
