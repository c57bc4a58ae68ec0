package config

import (
	"fmt"
	"net/url"
	"strings"
	"time"
)

// OAuth is the settings of OAUTHBEARER: how a listener checks tokens, and how a client gets its own.
type OAuth struct {
	SASLServerCallbackHandlerClass string        `key:"sasl.server.callback.handler.class" is:"class" help:"Kafka's OAuthBearerValidatorCallbackHandler, whose work Zurau always does. A plug-in stops the start."`
	OAuthKeysURL                   string        `key:"sasl.oauthbearer.jwks.endpoint.url" help:"The issuer's keys, as JWKS: an https:, http: or file: address."`
	OAuthKeysRefresh               time.Duration `key:"sasl.oauthbearer.jwks.endpoint.refresh.ms" default:"3600000" is:"long" help:"How often the keys are read again. A token with an unknown key has them read at once."`
	OAuthKeysBackoff               time.Duration `key:"sasl.oauthbearer.jwks.endpoint.retry.backoff.ms" default:"100" is:"long" help:"The first pause after the keys could not be read. It doubles, and counts as a second at least."`
	OAuthKeysBackoffMax            time.Duration `key:"sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms" default:"10000" is:"long" help:"The longest such pause."`
	OAuthAudiences                 []string      `key:"sasl.oauthbearer.expected.audience" help:"A token's aud must have one of these. Unless set, it may have no aud."`
	OAuthIssuer                    string        `key:"sasl.oauthbearer.expected.issuer" help:"What a token's iss must be; anything unless set."`
	OAuthClockSkew                 time.Duration `key:"sasl.oauthbearer.clock.skew.seconds" default:"30" help:"How far the issuer's clock may be from this one."`
	OAuthSubjectClaim              string        `key:"sasl.oauthbearer.sub.claim.name" default:"sub" help:"The claim that names the user."`

	SASLLoginCallbackHandlerClass string        `key:"sasl.login.callback.handler.class" is:"class" help:"Kafka's OAuthBearerLoginCallbackHandler, whose work Zurau always does. A plug-in stops the start."`
	OAuthTokenURL                 string        `key:"sasl.oauthbearer.token.endpoint.url" help:"Where this broker gets its own token, for the JAAS entry's clientId and clientSecret; or a file: that holds it."`
	OAuthHeaderURLEncode          bool          `key:"sasl.oauthbearer.header.urlencode" default:"false" is:"own" help:"URL-encode clientId and clientSecret, as some issuers need."`
	LoginConnectTimeout           time.Duration `key:"sasl.login.connect.timeout.ms" help:"How long connecting to the issuer may take; 10 seconds unless set."`
	LoginReadTimeout              time.Duration `key:"sasl.login.read.timeout.ms" help:"How long its answer may take; 10 seconds unless set."`
	LoginBackoff                  time.Duration `key:"sasl.login.retry.backoff.ms" default:"100" is:"long" help:"The first pause after the issuer gave no token. It doubles, and counts as a second at least."`
	LoginBackoffMax               time.Duration `key:"sasl.login.retry.backoff.max.ms" default:"10000" is:"long" help:"The longest such pause."`
	LoginRefreshFactor            float64       `key:"sasl.login.refresh.window.factor" default:"0.8" is:"stored" help:"The share of a token's life after which the next is fetched."`
	LoginRefreshJitter            float64       `key:"sasl.login.refresh.window.jitter" default:"0.05" is:"stored" help:"The most that is added to that share at random."`
	LoginRefreshMinSeconds        int16         `key:"sasl.login.refresh.min.period.seconds" default:"60" is:"stored" help:"A token is kept at least this long, if it lives for this and the buffer."`
	LoginRefreshBufferSeconds     int16         `key:"sasl.login.refresh.buffer.seconds" default:"300" is:"stored" help:"Such a token is replaced at least this long before it expires."`
}

// DelegationTokens is the settings of delegation tokens.
type DelegationTokens struct {
	TokenSecretKey     Secret        `key:"delegation.token.secret.key" section:"Delegation tokens" help:"Turns delegation tokens on. It must be the same on every broker."`
	TokenMasterKey     Secret        `key:"delegation.token.master.key" help:"The older name of delegation.token.secret.key."`
	TokenMaxLifetime   time.Duration `key:"delegation.token.max.lifetime.ms" default:"604800000" check:"1.." is:"long" help:"How long a token can be kept alive by renewals."`
	TokenExpiryTime    time.Duration `key:"delegation.token.expiry.time.ms" default:"86400000" check:"1.." is:"long" help:"How long a token holds without a renewal."`
	TokenCleanInterval time.Duration `key:"delegation.token.expiry.check.interval.ms" default:"3600000" check:"1.." is:"long" help:"How often the controller deletes expired tokens."`
}

const oauthPackage = "org.apache.kafka.common.security.oauthbearer."

// whyHandlerRefused is whyRefused for the SASL callback handlers, of which Zurau stands in for Kafka's own.
func whyHandlerRefused(class string) (reason, remedy string) {
	switch strings.TrimPrefix(class, "org.apache.kafka.common.security.") {
	case "", "plain.internals.PlainServerCallbackHandler",
		"oauthbearer.OAuthBearerValidatorCallbackHandler", "oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
		"oauthbearer.OAuthBearerLoginCallbackHandler", "oauthbearer.secured.OAuthBearerLoginCallbackHandler":
		return "", ""
	case "oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler", "oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler":
		return "Zurau refuses unsigned tokens, whatever the settings.", "Have an issuer sign them, and set sasl.oauthbearer.jwks.endpoint.url."
	}
	return plugIn, "Move its users to SCRAM, or for OAuth to the sasl.oauthbearer settings, and remove it."
}

// tokenAdvice reviews delegation tokens, and the listeners that offer OAUTHBEARER with keys.
func (b *Broker) tokenAdvice() (found []Finding) {
	if b.TokenSecretKey+b.TokenMasterKey != "" && b.AuthorizerClassName == "" {
		found = append(found, Finding{"authorizer.class.name", Advice, "Without ACLs, every user can read every delegation token, and create one for anyone.", "Turn them on."})
	}
	for _, l := range b.Listeners {
		s := b.security[l.Name].Mechanisms["OAUTHBEARER"]
		if !l.SASL() || s == nil || s.OAuthKeysURL == "" {
			continue
		}
		advise := func(when bool, key, reason, remedy string) {
			if when {
				found = append(found, Finding{key, Advice, fmt.Sprintf(reason, l.Name), remedy})
			}
		}
		handler := listenerPrefix + strings.ToLower(l.Name) + ".oauthbearer.sasl.server.callback.handler.class"
		advise(strings.TrimSpace(b.values[handler]) == "", handler, "Without it, Kafka takes unsigned tokens on listener %s. Zurau refuses them, whatever the settings.",
			"Give the clients signed tokens, and set it to "+oauthPackage+"OAuthBearerValidatorCallbackHandler.")
		advise(s.OAuthIssuer == "", "sasl.oauthbearer.expected.issuer", "Listener %s takes the tokens of every issuer that shares these keys.", "Set it to your tokens' iss.")
		advise(len(s.OAuthAudiences) == 0, "sasl.oauthbearer.expected.audience", "As in Kafka, listener %s refuses every token that has an aud.", "Set it to your tokens' aud.")
		address, err := url.Parse(s.OAuthKeysURL)
		advise(err == nil && address.Scheme == "http", "sasl.oauthbearer.jwks.endpoint.url", "Whoever can alter this unencrypted answer can log in on listener %s as anyone.", "Use https: or file:.")
	}
	return found
}
