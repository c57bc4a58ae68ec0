// Package delegation keeps delegation tokens: passwords of limited life, with which a
// user's jobs log in by SCRAM as that user. ZooKeeper has all of a token but its password,
// which each broker derives from the token's id and delegation.token.secret.key.
package delegation

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Token is a delegation token with its secret.
type Token struct {
	zkmeta.Token
	HMAC []byte
}

// Manager has a copy of the tokens in ZooKeeper, and changes them there. It is safe for concurrent use.
type Manager struct {
	settings  config.DelegationTokens
	key       []byte
	zookeeper *zkmeta.Client
	log       *logrus.Entry

	reading sync.Mutex // held from a read until it is applied, so that an older read never overwrites a newer

	mu   sync.Mutex
	byID map[string]cached
	// ids is keyed by the HMAC's digest, so that the time of a look-up says nothing of any HMAC.
	ids map[[sha256.Size]byte]string
}

type cached struct {
	Token
	// credentials are by mechanism. Each takes milliseconds to derive, so that waits for the first login.
	credentials map[string]func() (scram.Credential, error)
}

// New returns nil if there is no secret key, and so no tokens.
func New(settings config.DelegationTokens, zookeeper *zkmeta.Client, log *logrus.Entry) *Manager {
	key := cmp.Or(settings.TokenSecretKey, settings.TokenMasterKey)
	if key == "" {
		return nil
	}
	return &Manager{settings: settings, key: []byte(key), zookeeper: zookeeper, log: log, byID: map[string]cached{}, ids: map[[sha256.Size]byte]string{}}
}

// Start reads every token. It then follows their changes, across sessions, until stop is called.
func (m *Manager) Start(ctx context.Context) (stop func(), err error) {
	return m.zookeeper.Follow(ctx, func(ctx context.Context, session *zkmeta.Session) error {
		if err := session.Tokens.EnsurePaths(ctx); err != nil {
			return err
		}
		return session.Tokens.Follow(ctx, zkmeta.ChangeHandler[string]{
			Reload:  func() error { return m.reload(ctx, session) },
			Changed: func(ids []string) error { return m.read(ctx, session, ids...) },
		})
	})
}

func (m *Manager) reload(ctx context.Context, session *zkmeta.Session) error {
	ids, err := session.Tokens.IDs(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	ids = slices.AppendSeq(ids, maps.Keys(m.byID)) // some may have gone
	m.mu.Unlock()
	slices.Sort(ids)
	return m.read(ctx, session, slices.Compact(ids)...)
}

// read brings the copies of some tokens up to date.
func (m *Manager) read(ctx context.Context, session *zkmeta.Session, ids ...string) error {
	m.reading.Lock()
	defer m.reading.Unlock()
	found, err := session.Tokens.GetAll(ctx, ids)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, stored := range found {
		present[stored.ID] = true
		m.put(stored)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range ids {
		if !present[id] {
			delete(m.ids, sha256.Sum256(m.byID[id].HMAC))
			delete(m.byID, id)
		}
	}
	return nil
}

func (m *Manager) put(stored zkmeta.Token) {
	token := m.withSecret(stored)
	m.mu.Lock()
	defer m.mu.Unlock()
	credentials := m.byID[token.ID].credentials
	if credentials == nil {
		credentials = map[string]func() (scram.Credential, error){}
		for _, mechanism := range []string{scram.SHA256, scram.SHA512} {
			credentials[mechanism] = sync.OnceValues(func() (scram.Credential, error) {
				return scram.NewCredential(mechanism, base64.StdEncoding.EncodeToString(token.HMAC), scram.MinIterations)
			})
		}
	}
	m.byID[token.ID], m.ids[sha256.Sum256(token.HMAC)] = cached{token, credentials}, token.ID
}

func (m *Manager) withSecret(stored zkmeta.Token) Token {
	mac := hmac.New(sha512.New, m.key)
	mac.Write([]byte(stored.ID))
	return Token{stored, mac.Sum(nil)}
}

// All lists the tokens, oldest first. Those that have expired are there until they are cleaned away.
func (m *Manager) All() []Token {
	m.mu.Lock()
	all := make([]Token, 0, len(m.byID))
	for _, c := range m.byID {
		all = append(all, c.Token)
	}
	m.mu.Unlock()
	slices.SortFunc(all, func(a, b Token) int { return cmp.Or(cmp.Compare(a.Issued, b.Issued), cmp.Compare(a.ID, b.ID)) })
	return all
}

func end(t zkmeta.Token) time.Time { return time.UnixMilli(min(t.Expires, t.Max)) }

// Login is what SCRAM needs of a token. Unlike Kafka, it refuses one that has expired but is still stored.
func (m *Manager) Login(id, mechanism string) (scram.Credential, *login.Identity, error) {
	m.mu.Lock()
	c, known := m.byID[id]
	m.mu.Unlock()
	expires := end(c.Token.Token)
	switch {
	case !known:
		return scram.Credential{}, nil, fmt.Errorf("there is no delegation token %.32q", id)
	case time.Now().After(expires):
		return scram.Credential{}, nil, fmt.Errorf("the delegation token %s of %.64q expired at %s", id, c.Owner, login.Time(expires))
	}
	_, owner, _ := strings.Cut(c.Owner, ":")
	credential, err := c.credentials[mechanism]()
	return credential, &login.Identity{Principal: login.User(owner), Expires: expires, ByToken: true}, err
}
