package delegation

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Create makes a token. A lifetime, in milliseconds, that is not positive is the longest allowed.
func (m *Manager) Create(ctx context.Context, owner, requester string, renewers []string, lifetime int64) (Token, error) {
	if longest := m.settings.TokenMaxLifetime.Milliseconds(); lifetime <= 0 || lifetime > longest {
		lifetime = longest
	}
	id, now := make([]byte, 16), time.Now().UnixMilli()
	rand.Read(id)
	id[0] &= 0x7f // so that it does not begin with a hyphen, and pass for an option
	t := zkmeta.Token{
		ID: base64.RawURLEncoding.EncodeToString(id), Owner: owner, Requester: requester, Renewers: renewers,
		Issued: now, Max: now + lifetime, Expires: now + min(lifetime, m.settings.TokenExpiryTime.Milliseconds()),
	}
	err := m.write(ctx, t.ID, func(tokens zkmeta.Tokens) error { return tokens.Create(ctx, t) })
	if err != nil {
		return Token{}, err
	}
	m.log.WithFields(logrus.Fields{"token": t.ID, "owner": owner, "requester": requester}).Info("created a delegation token")
	return m.withSecret(t), nil
}

// Renew has a token expire period milliseconds from now, or after delegation.token.expiry.time.ms
// if that is negative. It returns that time, which is no later than the token's Max.
func (m *Manager) Renew(ctx context.Context, principal string, hmac []byte, period int64) (expires int64, err error) {
	if period < 0 {
		period = m.settings.TokenExpiryTime.Milliseconds()
	}
	return m.Expire(ctx, principal, hmac, period)
}

// Expire is Renew, but a negative period deletes the token.
func (m *Manager) Expire(ctx context.Context, principal string, hmac []byte, period int64) (expires int64, err error) {
	m.mu.Lock()
	id, known := m.ids[sha256.Sum256(hmac)]
	m.mu.Unlock()
	if !known {
		return -1, kerr.DelegationTokenNotFound
	}
	err = m.update(ctx, id, func(t *zkmeta.Token) (keep bool, _ error) {
		now := time.Now()
		expires = now.UnixMilli()
		switch {
		case principal != t.Owner && !slices.Contains(t.Renewers, principal):
			return false, kerr.DelegationTokenOwnerMismatch
		case period < 0:
			return false, nil
		case now.After(end(*t)):
			return false, kerr.DelegationTokenExpired
		}
		expires += min(period, t.Max-expires)
		t.Expires = expires
		return true, nil
	})
	if err != nil {
		return -1, err
	}
	m.log.WithFields(logrus.Fields{"token": id, "by": principal, "expires": time.UnixMilli(expires)}).Info("changed when a delegation token expires")
	return expires, nil
}

func (m *Manager) update(ctx context.Context, id string, edit func(*zkmeta.Token) (keep bool, err error)) error {
	err := m.write(ctx, id, func(tokens zkmeta.Tokens) error { return tokens.Update(ctx, id, edit) })
	if errors.Is(err, zkclient.ErrNoNode) {
		return kerr.DelegationTokenNotFound
	}
	return err
}

// write changes a token, and reads it back so that this broker acts on the change at once.
func (m *Manager) write(ctx context.Context, id string, change func(zkmeta.Tokens) error) error {
	session, err := m.zookeeper.Session(ctx)
	if err != nil {
		return err
	}
	err = change(session.Tokens)
	_ = m.read(ctx, session, id) // if this fails, the notification brings the change
	return err
}

// Clean deletes expired tokens at intervals, while this broker is the controller, until ctx ends.
func (m *Manager) Clean(ctx context.Context, isController func() bool) {
	for wait.Sleep(ctx, m.settings.TokenCleanInterval) == nil {
		if !isController() {
			continue
		}
		if err := m.deleteExpired(ctx); err != nil && ctx.Err() == nil {
			m.log.WithError(err).Warn("cannot delete expired delegation tokens")
		}
	}
}

func (m *Manager) deleteExpired(ctx context.Context) error {
	now := time.Now()
	for _, t := range m.All() {
		if !now.After(end(t.Token)) {
			continue
		}
		// Another broker may have just renewed it.
		err := m.update(ctx, t.ID, func(t *zkmeta.Token) (keep bool, _ error) { return !now.After(end(*t)), nil })
		if err != nil && !errors.Is(err, kerr.DelegationTokenNotFound) {
			return err
		}
	}
	return nil
}
