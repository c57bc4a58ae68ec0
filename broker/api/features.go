package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/net/wire"
)

// The kinds of update, from v1.
const (
	upgrade = iota + 1
	safeDowngrade
	unsafeDowngrade
)

// updateFeatures serves v0-1, on any broker. v1 adds the kind of update, and validation alone.
// As in Kafka 4, the updates succeed or fail together.
func (h *Handler) updateFeatures(c *call, req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	if !c.mayCluster() {
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return resp
	}
	updates, err := featureUpdates(req)
	if err == nil {
		ctx, cancel := c.within(max(req.TimeoutMillis, 1000))
		defer cancel()
		err = h.features.Update(ctx, updates, req.ValidateOnly)
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = wire.Code(err), wire.Message(err)
		return resp
	}
	for _, u := range updates {
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: string(u.Feature)})
	}
	return resp
}

func featureUpdates(req *kmsg.UpdateFeaturesRequest) (updates []feature.Update, err error) {
	seen := map[string]bool{}
	for _, u := range req.FeatureUpdates {
		if req.Version >= 1 && (u.UpgradeType < upgrade || u.UpgradeType > unsafeDowngrade) {
			return nil, wire.Errorf(kerr.InvalidUpdateVersion, "The upgrade type %d is unknown.", u.UpgradeType)
		}
		if seen[u.Feature] {
			return nil, wire.Errorf(kerr.InvalidRequest, "The feature %.100q is named twice.", u.Feature)
		}
		seen[u.Feature] = true
		downgrade := u.AllowDowngrade || req.Version >= 1 && u.UpgradeType >= safeDowngrade
		updates = append(updates, feature.Update{Feature: feature.Feature(u.Feature), Level: u.MaxVersionLevel, Downgrade: downgrade})
	}
	return updates, nil
}

// whileOn has a request advertised only while a feature is on. It is served at any time, so its
// handler must refuse what may not be done then.
func (r Route) whileOn(f feature.Feature) Route {
	r.advertised = func(offer *feature.Offer) int16 {
		if offer.On(f) {
			return r.maxVersion
		}
		return -1
	}
	return r
}

// sinceTransactions2 has a request's last version advertised once transaction.version has been at 2.
// Turning that off does not take the version away, since producers that are running still need it.
func (r Route) sinceTransactions2() Route {
	r.advertised = func(offer *feature.Offer) int16 {
		if offer.EverOn(feature.Transactions) {
			return r.maxVersion
		}
		return r.maxVersion - 1
	}
	return r
}

// hangUpIfMisinformed closes the connection of a transactional producer, and reports true, if
// transaction.version has gone on or off since it asked. Clients ask only when they connect. One
// that mixed old versions from this connection with the new level from another could not write.
func (c *call) hangUpIfMisinformed() bool {
	if c.told == nil || c.told.On(feature.Transactions) == c.handler.features.On(feature.Transactions) {
		return false
	}
	c.hangUp("transaction.version has changed")
	return true
}

// mayMeetOlderBrokers reports whether a producer that still uses the second version of transactions
// may have a coordinator or a leader that lacks it.
func (c *call) mayMeetOlderBrokers() bool { return !c.handler.features.On(feature.Transactions) }

// describeFeatures fills in what ApiVersions says of features from v3.
func (h *Handler) describeFeatures(version int16, offer *feature.Offer, resp *kmsg.ApiVersionsResponse) {
	resp.FinalizedFeaturesEpoch = offer.Epoch
	for _, f := range feature.All() {
		name := string(f)
		// Clients from before v4 fail on a range that starts at 0.
		if highest := h.features.Supported()[name]; highest > 0 && version >= 4 {
			resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: highest})
		}
		if level := offer.Levels[name]; level > 0 {
			resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
}
