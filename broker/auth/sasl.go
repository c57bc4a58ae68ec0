package auth

import (
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
)

// SASL is the logins that one listener offers.
type SASL struct {
	names  []string
	offers map[string]*Offer
}

// Offer is one of a listener's mechanisms.
type Offer struct {
	login.Server
	Mechanism string
	maxReauth time.Duration
}

// NewSASL reads a listener's settings. log may be nil.
func NewSASL(b *config.Broker, listener string, shared *Shared, log *logrus.Entry) (*SASL, error) {
	settings := b.ListenerSecurity(listener)
	s := &SASL{names: settings.SASLEnabledMechanisms, offers: map[string]*Offer{}}
	if len(s.names) == 0 {
		return nil, fmt.Errorf("listener %s has no sasl.enabled.mechanisms", listener)
	}
	for _, name := range s.names {
		m, err := findMechanism(name, shared)
		if err != nil {
			return nil, err
		}
		setup, err := listenerSetup(b, listener, name, log)
		if err != nil {
			return nil, err
		}
		server, err := m.server(setup)
		if err != nil {
			return nil, fmt.Errorf("listener %s offers %s, but %w", listener, name, err)
		}
		s.offers[name] = &Offer{server, name, setup.Settings.ConnectionsMaxReauth}
	}
	return s, nil
}

func listenerSetup(b *config.Broker, listener, mechanism string, log *logrus.Entry) (login.Setup, error) {
	settings := b.ListenerSecurity(listener).Mechanisms[mechanism]
	if settings == nil {
		return login.Setup{}, fmt.Errorf("%s is not among the sasl.enabled.mechanisms of listener %s", mechanism, listener)
	}
	entries, err := jaas.ForListener(b, listener, mechanism)
	if err != nil {
		return login.Setup{}, fmt.Errorf("listener %s: %w", listener, err)
	}
	return login.Setup{Settings: settings, JAAS: entries, Log: orSilent(log).WithField("listener", listener)}, nil
}

func orSilent(log *logrus.Entry) *logrus.Entry {
	if log != nil {
		return log
	}
	silent := logrus.New()
	silent.Out = io.Discard
	return logrus.NewEntry(silent)
}

// Runners lists the mechanisms that have work to do in the background.
func (s *SASL) Runners() (runners []login.Runner) {
	for _, offer := range s.offers {
		if runner, ok := offer.Server.(login.Runner); ok {
			runners = append(runners, runner)
		}
	}
	return runners
}

// Mechanisms lists those that are offered.
func (s *SASL) Mechanisms() []string { return s.names }

// Offer returns nil if the mechanism is not offered.
func (s *SASL) Offer(mechanism string) *Offer { return s.offers[mechanism] }

// Until is when a login that succeeds now must be renewed, or zero for never.
func (o *Offer) Until(who *login.Identity, now time.Time) time.Time {
	if limit := now.Add(o.maxReauth); o.maxReauth > 0 && (who.Expires.IsZero() || limit.Before(who.Expires)) {
		return limit
	}
	return who.Expires
}
