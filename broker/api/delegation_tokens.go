package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/delegation"
	"github.com/zurau-mq/zurau/net/wire"
)

// DelegationTokens serves the requests that create, renew, expire and show delegation tokens.
type DelegationTokens struct {
	// Manager is nil without a secret key.
	Manager *delegation.Manager
}

// Routes lists the requests that it serves.
func (d DelegationTokens) Routes() []Route {
	return []Route{
		serve(kmsg.CreateDelegationToken, 3, d.create), serve(kmsg.RenewDelegationToken, 2, d.renew),
		serve(kmsg.ExpireDelegationToken, 2, d.expire), serve(kmsg.DescribeDelegationToken, 3, d.describe),
	}
}

// admit refuses a client that has not proved who it is. One that has only
// a token is refused too, or it could outlive that token with a new one.
func (d DelegationTokens) admit(c *call) error {
	switch {
	case c.login == nil && c.principal == auth.Anonymous, c.login != nil && c.login.who.ByToken:
		return kerr.DelegationTokenRequestNotAllowed
	case d.Manager == nil:
		return kerr.DelegationTokenAuthDisabled
	}
	return nil
}

func splitPrincipal(principal string) (kind, name string) {
	kind, name, _ = strings.Cut(principal, ":")
	return kind, name
}

func (d DelegationTokens) create(c *call, req *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	resp := &kmsg.CreateDelegationTokenResponse{IssueTimestamp: -1, ExpiryTimestamp: -1, MaxTimestamp: -1, HMAC: []byte{}}
	resp.TokenRequesterPrincipalType, resp.TokenRequesterPrincipalName = splitPrincipal(c.principal)
	resp.PrincipalType, resp.PrincipalName = splitPrincipal(c.principal)
	if req.OwnerPrincipalName != nil && *req.OwnerPrincipalName != "" {
		resp.PrincipalType, resp.PrincipalName = *cmp.Or(req.OwnerPrincipalType, new("")), *req.OwnerPrincipalName
	}
	// Kafka lets the owner be of any type, and then logs the token in as the user of that name.
	owner, allUsers := resp.PrincipalType+":"+resp.PrincipalName, resp.PrincipalType == "User"
	var renewers []string
	for _, r := range req.Renewers {
		renewers, allUsers = append(renewers, r.PrincipalType+":"+r.PrincipalName), allUsers && r.PrincipalType == "User"
	}
	err := d.admit(c)
	switch {
	case err != nil:
	case owner != c.principal && !c.authorize(kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, owner, false):
		err = kerr.DelegationTokenAuthorizationFailed
	case !allUsers:
		err = kerr.InvalidPrincipalType
	default:
		ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
		defer cancel()
		var t delegation.Token
		if t, err = d.Manager.Create(ctx, owner, c.principal, renewers, req.MaxLifetimeMillis); err == nil {
			resp.TokenID, resp.HMAC, resp.IssueTimestamp, resp.ExpiryTimestamp, resp.MaxTimestamp = t.ID, t.HMAC, t.Issued, t.Expires, t.Max
		}
	}
	resp.ErrorCode = wire.Code(err)
	return resp
}

func (d DelegationTokens) renew(c *call, req *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	expires, err := d.change(c, d.Manager.Renew, req.HMAC, req.RenewTimeMillis)
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: wire.Code(err), ExpiryTimestamp: expires}
}

func (d DelegationTokens) expire(c *call, req *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	expires, err := d.change(c, d.Manager.Expire, req.HMAC, req.ExpiryPeriodMillis)
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: wire.Code(err), ExpiryTimestamp: expires}
}

func (d DelegationTokens) change(c *call, how func(context.Context, string, []byte, int64) (int64, error), hmac []byte, period int64) (expires int64, err error) {
	if err := d.admit(c); err != nil {
		return -1, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
	defer cancel()
	return how(ctx, c.principal, hmac, period)
}

// describe shows tokens with their secrets. No list of owners means all that the client may see.
func (d DelegationTokens) describe(c *call, req *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	resp := &kmsg.DescribeDelegationTokenResponse{ErrorCode: wire.Code(d.admit(c))}
	if resp.ErrorCode != 0 {
		return resp
	}
	asked := map[string]bool{}
	for _, o := range req.Owners {
		asked[o.PrincipalType+":"+o.PrincipalName] = true
	}
	for _, t := range d.Manager.All() {
		parties := append([]string{t.Owner, t.Requester}, t.Renewers...)
		if req.Owners != nil && !slices.ContainsFunc(parties, func(p string) bool { return asked[p] }) {
			continue
		}
		if slices.Contains(parties, c.principal) || c.can(opDescribe, kmsg.ACLResourceTypeDelegationToken, t.ID) ||
			c.can(kmsg.ACLOperationDescribeTokens, kmsg.ACLResourceTypeUser, t.Owner) {
			resp.TokenDetails = append(resp.TokenDetails, describeToken(t))
		}
	}
	return resp
}

func describeToken(t delegation.Token) kmsg.DescribeDelegationTokenResponseTokenDetail {
	detail := kmsg.DescribeDelegationTokenResponseTokenDetail{TokenID: t.ID, HMAC: t.HMAC, IssueTimestamp: t.Issued, ExpiryTimestamp: t.Expires, MaxTimestamp: t.Max}
	detail.PrincipalType, detail.PrincipalName = splitPrincipal(t.Owner)
	detail.TokenRequesterPrincipalType, detail.TokenRequesterPrincipalName = splitPrincipal(t.Requester)
	for _, renewer := range t.Renewers {
		kind, name := splitPrincipal(renewer)
		detail.Renewers = append(detail.Renewers, kmsg.DescribeDelegationTokenResponseTokenDetailRenewer{PrincipalType: kind, PrincipalName: name})
	}
	return detail
}
