package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

const (
	tokensPath       = "/delegation_token/tokens"
	tokenChangesPath = "/delegation_token/token_changes"
	tokenVersion     = 3
)

// Token is what is stored of a delegation token, which is all but its secret.
// Principals are TYPE:NAME, and times are in Unix milliseconds.
type Token struct {
	ID        string   `json:"tokenId"`
	Owner     string   `json:"owner"`
	Requester string   `json:"tokenRequester"`
	Renewers  []string `json:"renewers"`
	Issued    int64    `json:"issueTimestamp"`
	Expires   int64    `json:"expiryTimestamp"`
	// Max is as far as renewals can move Expires.
	Max int64 `json:"maxTimestamp"`
}

type tokenJSON struct {
	Version int `json:"version"`
	Token
}

func tokenPath(id string) string { return tokensPath + "/" + id }

func (t Token) mapPrincipals(f func(string) string) Token {
	t.Owner, t.Requester, t.Renewers = f(t.Owner), f(t.Requester), mapped(t.Renewers, f)
	return t
}

func (t Token) stored() []byte { return encode(tokenJSON{tokenVersion, t.mapPrincipals(Sanitize)}) }

func parseToken(id string, node zkclient.Node) (Token, error) {
	var j tokenJSON
	if err := json.Unmarshal(node.Data, &j); err != nil {
		return Token{}, err
	}
	if j.Version < 3 {
		j.Requester = j.Owner
	}
	t := j.mapPrincipals(Desanitize)
	switch {
	case j.Version < 1 || j.Version > tokenVersion:
		return Token{}, fmt.Errorf("its version is %d, not 1 to %d", j.Version, tokenVersion)
	case t.ID != id || !strings.Contains(t.Owner, ":"):
		return Token{}, errors.New("it has no owner, or another token's id")
	}
	return t, nil
}

func tokenChanges() changeFolder[string] {
	return changeFolder[string]{tokenChangesPath, "token_change_", func(node zkclient.Node) (string, error) {
		if !zkpath.ValidName(string(node.Data)) {
			return "", errors.New("it names no token")
		}
		return string(node.Data), nil
	}}
}

// Tokens is the access to delegation tokens. Each write is atomic with its notification.
type Tokens struct{ s *Session }

// EnsurePaths creates the znodes that Kafka does when it has a secret key.
func (z Tokens) EnsurePaths(ctx context.Context) error {
	return z.s.EnsurePaths(ctx, tokensPath, tokenChangesPath)
}

// IDs lists the tokens.
func (z Tokens) IDs(ctx context.Context) ([]string, error) { return z.s.List(ctx, tokensPath) }

// GetAll reads the tokens that exist. One that is malformed is logged and passed over.
func (z Tokens) GetAll(ctx context.Context, ids []string) ([]Token, error) {
	return zkclient.ReadPresent(ctx, ids, func(ctx context.Context, id string) (Token, error) {
		t, err := getAs(ctx, z.s, tokenPath(id), func(node zkclient.Node) (Token, error) { return parseToken(id, node) })
		return t, skipMalformed(z.s, err)
	})
}

// Create stores a new token.
func (z Tokens) Create(ctx context.Context, t Token) error {
	_, err := z.s.CreateWithParents(ctx, zkclient.CreateOp(tokenPath(t.ID), t.stored(), zkclient.Persistent), tokenChanges().announce([]byte(t.ID)))
	return err
}

// Update writes what edit makes of a token, or deletes it unless it is to be kept.
// edit runs again if someone else wrote meanwhile. A missing token is zkclient.ErrNoNode.
func (z Tokens) Update(ctx context.Context, id string, edit func(*Token) (keep bool, err error)) error {
	for {
		var version int32
		t, err := getAs(ctx, z.s, tokenPath(id), func(node zkclient.Node) (Token, error) {
			version = node.Stat.Version
			return parseToken(id, node)
		})
		if err != nil {
			return err
		}
		keep, err := edit(&t)
		if err != nil {
			return err
		}
		op := zkclient.DeleteOp(tokenPath(id), version)
		if keep {
			op = zkclient.SetOp(tokenPath(id), t.stored(), version)
		}
		if _, err = z.s.CreateWithParents(ctx, op, tokenChanges().announce([]byte(id))); !errors.Is(err, zkclient.ErrBadVersion) {
			return err
		}
	}
}

// Follow has handler read all tokens, and then the changed ones until ctx or the session ends.
func (z Tokens) Follow(ctx context.Context, handler ChangeHandler[string]) error {
	return followChanges(ctx, z.s, handler, tokenChanges())
}
