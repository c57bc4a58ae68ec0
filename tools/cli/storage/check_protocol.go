package storage

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
)

// checkProtocol asks the running brokers which requests they know. Without inter.broker.protocol.version,
// Kafka speaks its own release's, and Zurau those of 3.9.
func (k *brokerCheck) checkProtocol(session *zkmeta.Session, settings *config.Broker) error {
	const key = "inter.broker.protocol.version"
	brokers, err := session.Brokers.All(k.Ctx)
	if err != nil {
		return err
	}
	dialer := client.Dialer{ClientID: "zurau-check"}
	if l := settings.InterBrokerListener; l.TLS() {
		keys, err := certs.ClientKeys(settings.ListenerSecurity(l.Name), nil)
		if err != nil {
			return nil //nolint:nilerr // The check of the keys reports it.
		}
		dialer.TLS = func(host string) *tls.Config { return keys.Client(host) }
	}
	newest, failures := make([]config.Protocol, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { newest[i], failures[i] = askProtocol(k.Ctx, dialer, b, settings.InterBrokerListenerName) })
	}
	asking.Wait()
	var own config.Protocol
	if i := slices.IndexFunc(brokers, func(b zkmeta.Broker) bool { return b.ID == settings.BrokerID }); i >= 0 {
		own = newest[i]
	}
	for _, f := range settings.ReviewKafka2Keys(own) {
		if !slices.ContainsFunc(k.findings, func(other config.Finding) bool { return other.Key == f.Key && other.Class.FailsCheck() }) {
			k.findings = append(k.findings, f)
		}
	}
	spoken, oldest := settings.Protocol, int32(-1)
	for i, b := range brokers {
		if failures[i] != nil && !settings.IsSet(key) {
			k.add(config.Advice, key, fmt.Sprintf("Broker %d could not be asked for its release: %v", b.ID, failures[i]), "If that is older than 3.9, set this to it.")
		} else if failures[i] == nil && !newest[i].AtLeast(spoken.Major, spoken.Minor) {
			spoken, oldest = newest[i], b.ID
		}
	}
	if reason := fmt.Sprintf("Broker %d does not know the requests of %s, which Zurau would send", oldest, settings.InterBrokerProtocolVersion); !spoken.AtLeast(2, 8) {
		k.add(config.Blocking, key, reason, "Upgrade it to Kafka 2.8 or later first.")
	} else if oldest >= 0 {
		k.add(config.Blocking, key, reason, fmt.Sprintf("Set this to that broker's release, which is %d.%d at most.", spoken.Major, spoken.Minor))
	}
	return nil
}

// askProtocol gives the newest protocol whose requests the broker knows. It needs no login.
func askProtocol(ctx context.Context, dialer client.Dialer, b zkmeta.Broker, listener string) (config.Protocol, error) {
	endpoint, ok := zkmeta.Member{Broker: b}.Endpoint(listener)
	if !ok {
		return config.Protocol{}, fmt.Errorf("it has no listener %s", listener)
	}
	ctx, cancel := context.WithTimeout(ctx, connect.ContactTimeout)
	defer cancel()
	conn, err := dialer.Dial(ctx, endpoint.Addr())
	if err != nil {
		return config.Protocol{}, err
	}
	defer conn.Close()
	resp, err := conn.Do(ctx, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return config.Protocol{}, err
	}
	highest := map[kmsg.Key]int16{}
	for _, known := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		highest[kmsg.Key(known.ApiKey)] = known.MaxVersion
	}
	return config.NewestProtocol(highest), nil
}
