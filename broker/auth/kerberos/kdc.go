package kerberos

import (
	"fmt"
	"slices"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"

	"github.com/zurau-mq/zurau/broker/config"
)

// source gets tickets from the ticket cache and the KDC. It reads its files anew each time, and so follows their changes.
type source struct {
	account  account
	settings config.Kerberos
	renewer  renewer
}

// fetch gets a ticket for a service. As in Java, the ticket cache comes before the keytab.
func (s *source) fetch(service Service, again bool) (t *ticket, err error) {
	defer survive(&err)
	a := s.account
	if a.conf, err = readConf(s.settings); err != nil {
		return nil, err
	}
	var granting *ticket
	if a.cache != "" {
		var cache ticketCache
		if cache, err = a.readCache(); err == nil {
			if t := cache.find(service.principal(a.conf, cache.owner.realm)); t != nil && !again {
				return t, nil
			}
			granting, err = s.renewer.granting(a, cache)
		}
	}
	if granting == nil && a.keytab != "" {
		granting, err = a.logIn()
	}
	if err != nil {
		return nil, err
	}
	server, home := service.principal(a.conf, granting.client.realm), granting.client.realm
	if server.realm != home {
		if granting, err = a.ask(granting, ticketGranter(server.realm, home), false); err != nil {
			return nil, err
		}
	}
	return a.ask(granting, server, false)
}

// newestKeys has the keys of the highest version.
func (a account) newestKeys() (*keytab.Keytab, error) {
	keys, err := readKeytab(a.keytab, a.who, a.conf.LibDefaults.DefaultTktEnctypeIDs)
	if err != nil {
		return nil, err
	}
	// gokrb5 wants the very version that the KDC names. Java does not, so keytabs that were
	// made by hand for Active Directory have any. The keys are therefore entered under each.
	const highestByHand = 255
	newest := keytab.New()
	for _, e := range keys.Entries {
		if e.KVNO == keys.Entries[0].KVNO {
			newest.Entries = append(newest.Entries, e)
			for e.KVNO = 1; e.KVNO <= highestByHand; e.KVNO++ {
				newest.Entries = append(newest.Entries, e)
			}
		}
	}
	return newest, nil
}

// logIn gets a ticket-granting ticket with the keytab.
func (a account) logIn() (*ticket, error) {
	keys, err := a.newestKeys()
	if err != nil {
		return nil, err
	}
	request, err := messages.NewASReqForTGT(a.who.realm, a.conf, a.who.name)
	if err != nil {
		return nil, err
	}
	request.ReqBody.EType = slices.DeleteFunc(slices.Clone(request.ReqBody.EType), func(enctype int32) bool {
		_, _, err := keys.GetEncryptionKey(a.who.name, a.who.realm, 0, enctype)
		return err != nil
	})
	// Active Directory does not answer gokrb5's question for FAST.
	kdc := client.NewWithKeytab(a.who.name.PrincipalNameString(), a.who.realm, keys, a.conf, client.DisablePAFXFAST(true))
	reply, err := kdc.ASExchange(a.who.realm, request, 0)
	if err != nil {
		return nil, fmt.Errorf("logging in at the KDC as %s, with key version %d of %s: %w", a.who, keys.Entries[0].KVNO, a.keytab, err)
	}
	return ticketIn(reply.KDCRepFields, a.who), nil
}

// ask gets a server's ticket with a ticket-granting one, or renews that itself.
func (a account) ask(granting *ticket, server principal, renewal bool) (_ *ticket, err error) {
	defer survive(&err)
	conf := *a.conf
	conf.LibDefaults.Canonicalize = !renewal // lets the KDC refer to another realm
	kdc := client.NewWithKeytab(granting.client.name.PrincipalNameString(), granting.client.realm, keytab.New(), &conf)
	defer kdc.Destroy() // a referral starts a goroutine
	_, reply, err := kdc.TGSREQGenerateAndExchange(server.name, server.realm, granting.sealed, granting.key, renewal)
	if err != nil {
		return nil, fmt.Errorf("asking the KDC for a ticket to %s: %w", server, err)
	}
	return ticketIn(reply.KDCRepFields, granting.client), nil
}

func ticketIn(reply messages.KDCRepFields, owner principal) *ticket {
	part := reply.DecryptedEncPart
	return &ticket{sealed: reply.Ticket, key: part.Key, client: owner, from: time.Now(), until: part.EndTime, renewable: part.RenewTill}
}
