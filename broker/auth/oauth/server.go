package oauth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json" // unlike Go's, it tells exp from EXP, and refuses a claim given twice
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/zurau-mq/zurau/broker/auth/login"
)

const (
	// maxMessage holds a token that lists a thousand groups.
	maxMessage = 64 << 10
	// maxHeader holds a public RSA key of 4096 bits, beside the usual members. Certificates do not count.
	maxHeader = 1536
)

// algorithms has only those with public keys. With HS256, anyone who knows the key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// server checks tokens. A login has one step, so it is its own Exchange.
type server struct{ *keySource }

// NewServer returns a server, which is also a login.Runner.
func NewServer(setup login.Setup) (login.Server, error) {
	keys, err := newKeySource(setup)
	if err != nil {
		return nil, err
	}
	return server{keys}, nil
}

func (s server) Start() login.Exchange { return s }

func (server) MaxMessage() int { return maxMessage }

func (s server) Step(ctx context.Context, message []byte) ([]byte, *login.Identity, error) {
	claimed, token, ok := parseMessage(string(message))
	if !ok {
		return nil, nil, login.ErrMessage
	}
	user, expires, err := s.validate(ctx, token)
	switch {
	case err != nil:
		return nil, nil, &login.Refusal{Told: `{"status":"invalid_token"}`, Challenge: true, Cause: err}
	case claimed != "" && claimed != user:
		return nil, nil, login.Refuse(
			fmt.Sprintf("Authentication failed: Client requested an authorization id (%.256s) that is different from the token's principal name (%.256s)", claimed, user),
			fmt.Errorf("the token is for %.64q, but the client claims to be %.64q", user, claimed))
	}
	return nil, &login.Identity{Principal: login.User(user), Expires: expires}, nil
}

// parseMessage reads "n,a=USER,^Aauth=Bearer TOKEN^A^A", where a=USER may be left out.
// Other pairs than auth are extensions, which only Java plug-ins read.
func parseMessage(message string) (claimed, token string, ok bool) {
	message, ended := strings.CutSuffix(message, "\x01\x01")
	header, pairs, _ := strings.Cut(message, ",\x01")
	claimed, named := strings.CutPrefix(header, "n,a=")
	if !ended || !named && header != "n," {
		return "", "", false
	} else if !named {
		claimed = ""
	}
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if value, isAuth := strings.CutPrefix(pair, "auth="); isAuth {
			scheme, token, _ := strings.Cut(value, " ")
			return login.UnescapeName(claimed), strings.TrimLeft(token, " "), strings.EqualFold(scheme, "Bearer")
		}
	}
	return "", "", false
}

var errNoJWT = errors.New("the token is not a signed JWT") // the library's errors may quote it

// checkHeader bounds what a stranger's token costs. Before any signature is checked, the
// library decodes the header to any depth, and validates a key in it of any size.
func checkHeader(token string) error {
	encoded, _, _ := strings.Cut(token, ".")
	if len(encoded) <= maxHeader {
		return nil
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	var header struct {
		Certificates json.RawMessage `json:"x5c"`
	}
	switch {
	case err != nil || json.Unmarshal(text, &header) != nil:
		return errNoJWT
	case len(text)-len(header.Certificates) > maxHeader:
		return errors.New("the token's header is too large")
	}
	return nil
}

func parseToken(token string) (*jose.JSONWebSignature, error) {
	if err := checkHeader(token); err != nil {
		return nil, err
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if refused, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, fmt.Errorf("the token is not signed with a private key: its alg is %.16q", refused.Got)
	} else if err != nil {
		return nil, errNoJWT
	}
	return signed, nil
}

func (s server) validate(ctx context.Context, token string) (user string, expires time.Time, err error) {
	payload, err := s.verify(ctx, token)
	if err != nil {
		return "", expires, err
	}
	var claims jwt.Claims
	var all map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(payload, &claims), json.Unmarshal(payload, &all)); err != nil {
		return "", expires, fmt.Errorf("the token's claims are malformed: %w", err)
	}
	_ = json.Unmarshal(all[s.Settings.OAuthSubjectClaim], &user) // it stays empty unless it is a string
	if user = strings.TrimFunc(user, func(r rune) bool { return r <= ' ' }); user == "" {
		return "", expires, fmt.Errorf("the token has no text in its claim %s", s.Settings.OAuthSubjectClaim)
	}
	if err := s.checkClaims(claims, time.Now()); err != nil {
		return "", expires, fmt.Errorf("the token of %.64q %w", user, err)
	}
	return user, claims.Expiry.Time(), nil
}

// checkClaims has Kafka's rules. The library's differ on a missing exp, on iat, and on an unexpected aud.
func (s server) checkClaims(claims jwt.Claims, now time.Time) error {
	want := &s.Settings.OAuth
	const skewed = "%s %s, and this broker's clock says %s"
	switch {
	case claims.Expiry == nil:
		return errors.New("has no exp")
	case claims.IssuedAt == nil:
		return errors.New("has no iat")
	case *claims.Expiry < *claims.IssuedAt:
		return errors.New("expires before it was issued")
	case !now.Add(-want.OAuthClockSkew).Before(claims.Expiry.Time()):
		return fmt.Errorf(skewed, "expired at", login.Time(claims.Expiry.Time()), login.Time(now))
	case claims.NotBefore != nil && now.Add(want.OAuthClockSkew).Before(claims.NotBefore.Time()):
		return fmt.Errorf(skewed, "is not valid before", login.Time(claims.NotBefore.Time()), login.Time(now))
	case want.OAuthIssuer != "" && claims.Issuer != want.OAuthIssuer:
		return fmt.Errorf("has the issuer %.128q, which is not sasl.oauthbearer.expected.issuer", claims.Issuer)
	case len(want.OAuthAudiences)+len(claims.Audience) > 0 && !slices.ContainsFunc(want.OAuthAudiences, claims.Audience.Contains):
		return fmt.Errorf("has the audience %.128q, which is not in sasl.oauthbearer.expected.audience", strings.Join(claims.Audience, ","))
	}
	return nil
}
