package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/zurau-mq/zurau/broker/auth/login"
)

const (
	// maxMessage holds Active Directory's largest ticket, of 64 KiB, with room to spare.
	maxMessage = 128 << 10
	// An authenticator's checksum has the client's wishes at this offset (RFC 4121, section 4.1.1).
	wishesOffset, checksumSize = 20, 24
)

// server accepts the tickets for one principal.
type server struct {
	who     principal
	keytab  followedKeytab
	rules   nameRules
	replays *Replays
	// skew is how far clocks may differ, and so how long a ticket is accepted past its end.
	skew     time.Duration
	enctypes []int32
	// expires is set where logins must be renewed. Elsewhere a connection outlasts its ticket, as in Kafka.
	expires bool
}

// NewServer returns a listener's side of the mechanism.
func NewServer(setup login.Setup, replays *Replays) (login.Server, error) {
	a, err := readAccount(setup)
	if err != nil {
		return nil, err
	}
	if a.keytab == "" {
		return nil, errors.New("a broker's Krb5LoginModule entry needs useKeyTab=true")
	}
	defaults := a.conf.LibDefaults
	s := &server{
		who: a.who, keytab: followedKeytab{account: a, log: setup.Log}, replays: replays,
		skew: defaults.Clockskew, enctypes: defaults.PermittedEnctypeIDs, expires: setup.Settings.ConnectionsMaxReauth > 0,
	}
	if s.rules, err = parseRules(setup.Settings.SASLKerberosRules, defaults.DefaultRealm); err != nil {
		return nil, err
	}
	return s, s.keytab.read()
}

func (s *server) MaxMessage() int { return maxMessage }

func (s *server) Start() login.Exchange { return &acceptance{server: s} }

// acceptance is one login. The client sends its ticket, and gets the broker's own proof if it asked for
// one, which it answers with nothing. Then the broker offers noLayer, and the client accepts.
type acceptance struct {
	server  *server
	wrapper wrapper
	who     *login.Identity // set once the ticket is accepted
	offered bool
}

func (a *acceptance) Step(_ context.Context, message []byte) (reply []byte, who *login.Identity, err error) {
	defer survive(&err)
	if a.offered {
		if err := a.wrapper.checkNoLayer(message); err != nil {
			return nil, nil, fmt.Errorf("as %s: %w", a.who.Principal, err)
		}
		return nil, a.who, nil
	}
	if a.who == nil {
		if reply, err = a.accept(message); reply != nil || err != nil {
			return reply, nil, err
		}
	}
	a.offered = true
	reply, err = a.wrapper.wrap(noLayer)
	return reply, nil, err
}

// accept checks the client's first message, and returns the broker's proof if that is wanted.
func (a *acceptance) accept(token []byte) (proof []byte, err error) {
	s := a.server
	var request messages.APReq
	if body, err := unframe(apRequest, token); err != nil || request.Unmarshal(body) != nil {
		return nil, errMalformed
	}
	if err := s.decrypt(&request.Ticket); err != nil {
		return nil, err
	}
	ticket, authenticator := &request.Ticket.DecryptedEncPart, &request.Authenticator
	client := principal{ticket.CName, ticket.CRealm}
	if err := s.verify(&request, client); err != nil {
		return nil, fmt.Errorf("as %q: %w", client, err)
	}
	user, err := s.rules.user(client.name.NameString, client.realm)
	if err != nil {
		return nil, err
	}
	a.who = &login.Identity{Principal: login.User(user)}
	if s.expires {
		a.who.Expires = ticket.EndTime.Add(s.skew)
	}
	a.wrapper = wrapper{key: messageKey(&request), sequence: uint32(authenticator.SeqNumber), acceptor: true}
	if binary.LittleEndian.Uint32(authenticator.Cksum.Checksum[wishesOffset:])&gssapi.ContextFlagMutual == 0 {
		return nil, nil
	}
	return prove(ticket.Key, authenticator)
}

// messageKey is the key that the client proposes, or else the ticket's.
func messageKey(request *messages.APReq) types.EncryptionKey {
	if key := request.Authenticator.SubKey; len(key.KeyValue) > 0 {
		return key
	}
	return request.Ticket.DecryptedEncPart.Key
}

// decrypt opens a ticket. Like Java, it tries keys of other versions too: keytabs for Active Directory often have a wrong one.
func (s *server) decrypt(ticket *messages.Ticket) error {
	if service := (principal{ticket.SName, ticket.Realm}); !strings.EqualFold(service.String(), s.who.String()) {
		return fmt.Errorf("the ticket is for %.200q, and this listener is %s", service, s.who)
	}
	version, enctype := ticket.EncPart.KVNO, ticket.EncPart.EType
	keys, known := s.keytab.current(version), false
	for _, e := range keys.Entries {
		if e.Key.KeyType != enctype {
			continue
		}
		if ticket.Decrypt(e.Key) == nil {
			return nil
		}
		known = known || int(e.KVNO) == version
	}
	switch {
	case known:
		return fmt.Errorf("the ticket was altered, or the keytab's key of version %d is not the KDC's", version)
	case slices.Contains(versions(keys), version):
		return fmt.Errorf("the ticket has encryption type %d, which the keytab lacks or krb5.conf does not permit", enctype)
	}
	return fmt.Errorf("the ticket needs key version %d, and the keytab has %v", version, versions(keys))
}

// verify checks that a decrypted ticket holds now, and that whoever sent it has its key.
func (s *server) verify(request *messages.APReq, client principal) error {
	now, ticket, authenticator := time.Now(), &request.Ticket.DecryptedEncPart, &request.Authenticator
	if request.DecryptAuthenticator(ticket.Key) != nil {
		return errForged
	}
	switch claimed := (principal{authenticator.CName, authenticator.CRealm}); {
	case !claimed.equal(client):
		return fmt.Errorf("the client claims to be %.200q", claimed)
	case now.Sub(authenticator.CTime).Abs() > s.skew:
		return fmt.Errorf("clock skew: the client's time is %s, more than %s from the broker's", login.Time(authenticator.CTime), s.skew)
	case now.Sub(ticket.EndTime) > s.skew:
		return fmt.Errorf("the ticket expired at %s", login.Time(ticket.EndTime))
	case later(ticket.AuthTime, ticket.StartTime).Sub(now) > s.skew || types.IsFlagSet(&ticket.Flags, flags.Invalid):
		return retriable(errors.New("the ticket is not valid yet: look for clock skew between the KDC and the broker"))
	case authenticator.Cksum.CksumType != chksumtype.GSSAPI || len(authenticator.Cksum.Checksum) < checksumSize:
		return errMalformed
	case !slices.Contains(s.enctypes, messageKey(request).KeyType):
		return fmt.Errorf("the session key has encryption type %d, which is neither AES nor RC4, or not permitted by krb5.conf", messageKey(request).KeyType)
	}
	if err := s.replays.admit(client.String(), request.EncryptedAuthenticator.Cipher, authenticator.CTime.Add(s.skew), now); err != nil {
		return retriable(err)
	}
	return nil
}

// retriable is a refusal that a later login may escape. As in Kafka it has no reply, which a Java client would take for final.
func retriable(cause error) error { return &login.Refusal{Cause: cause, HangUp: true} }

// prove makes the AP-REP that shows the client that the broker could read its ticket. gokrb5 has none.
func prove(key types.EncryptionKey, client *types.Authenticator) ([]byte, error) {
	part, err := asn1.Marshal(messages.EncAPRepPart{CTime: client.CTime, Cusec: client.Cusec, SequenceNumber: client.SeqNumber})
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(asn1tools.AddASNAppTag(part, asnAppTag.EncAPRepPart), key, keyusage.AP_REP_ENCPART, 0)
	if err != nil {
		return nil, err
	}
	reply, err := asn1.Marshal(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: encrypted})
	return frame(apReply, asn1tools.AddASNAppTag(reply, asnAppTag.APREP)), err
}
