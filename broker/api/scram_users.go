package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// scramMechanisms has their names by their numbers on the wire.
var scramMechanisms = map[int8]string{1: scram.SHA256, 2: scram.SHA512}

// SCRAMUsers serves the requests that show and change SCRAM credentials. Only
// the controller changes them, as in Kafka.
type SCRAMUsers struct {
	ZooKeeper    *zkmeta.Client
	IsController func() bool
}

// Routes lists the requests that it serves.
func (u SCRAMUsers) Routes() []Route {
	return []Route{serve(kmsg.DescribeUserSCRAMCredentials, 0, u.describe), serve(kmsg.AlterUserSCRAMCredentials, 0, u.alter)}
}

func (u SCRAMUsers) describe(c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	var err error = kerr.ClusterAuthorizationFailed
	if c.mayCluster() {
		ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
		defer cancel()
		resp.Results, err = u.find(ctx, req.Users)
	}
	resp.ErrorCode, resp.ErrorMessage = wire.Code(err), wire.Message(err)
	if err != nil {
		for _, user := range req.Users {
			resp.Results = append(resp.Results, scramResult{User: user.Name, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage})
		}
	}
	return resp
}

type scramResult = kmsg.DescribeUserSCRAMCredentialsResponseResult

// find describes the users that are asked for, or else all who have a credential.
func (u SCRAMUsers) find(ctx context.Context, asked []kmsg.DescribeUserSCRAMCredentialsRequestUser) ([]scramResult, error) {
	session, err := u.ZooKeeper.Session(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	times := map[string]int{}
	for _, user := range asked {
		times[user.Name]++
		if times[user.Name] == 1 {
			names = append(names, user.Name)
		}
	}
	if len(asked) == 0 {
		entities, err := session.Configs.Entities(ctx, zkmeta.UserConfigs)
		if err != nil {
			return nil, err
		}
		for _, entity := range entities {
			_, name := entity.Split()
			names = append(names, zkmeta.Desanitize(name))
		}
	}
	found, err := zkclient.ReadEach(ctx, names, func(ctx context.Context, name string) (map[string]string, error) {
		if entity, err := admin.UserEntity(name); err == nil {
			return session.Configs.Get(ctx, entity)
		}
		return nil, nil
	})
	var results []scramResult
	for i, stored := range found {
		if result := describeSCRAMUser(names[i], stored, times[names[i]]); len(asked) > 0 || result.ErrorCode != kerr.ResourceNotFound.Code {
			results = append(results, result)
		}
	}
	return results, err
}

func describeSCRAMUser(name string, stored zkclient.Found[map[string]string], timesAsked int) scramResult {
	result, err := scramResult{User: name}, stored.Err
	for _, number := range slices.Sorted(maps.Keys(scramMechanisms)) {
		if text, ok := stored.Value[scramMechanisms[number]]; ok {
			credential, fault := scram.ParseCredential(text)
			err = cmp.Or(err, fault)
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: number, Iterations: int32(credential.Iterations)})
		}
	}
	switch {
	case timesAsked > 1 && name != "":
		err = wire.Errorf(kerr.DuplicateResource, "Cannot describe SCRAM credentials for the same user twice in a single request: %s", name)
	case err == nil && result.CredentialInfos == nil:
		err = wire.Errorf(kerr.ResourceNotFound, "Attempt to describe a user credential that does not exist: %s", name)
	}
	if err != nil {
		return scramResult{User: name, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
	}
	return result
}

// scramChange is all that a request does to one user, which succeeds or fails whole.
type scramChange struct {
	stored map[string]string // by mechanism; empty to delete
	err    error
}

func scramChanges(req *kmsg.AlterUserSCRAMCredentialsRequest) map[string]*scramChange {
	changes := map[string]*scramChange{}
	add := func(user string, number int8, stored string, err error) {
		if changes[user] == nil {
			changes[user] = &scramChange{stored: map[string]string{}}
		}
		change, mechanism := changes[user], scramMechanisms[number]
		switch _, twice := change.stored[mechanism]; {
		case user == "":
			err = wire.Errorf(kerr.UnacceptableCredential, "Username must not be empty")
		case mechanism == "":
			err = wire.Errorf(kerr.UnsupportedSaslMechanism, "Unknown SCRAM mechanism")
		case twice && err == nil:
			err = wire.Errorf(kerr.DuplicateResource, "A user credential cannot be altered twice in the same request")
		}
		change.stored[mechanism], change.err = stored, cmp.Or(change.err, err)
	}
	for _, d := range req.Deletions {
		add(d.Name, d.Mechanism, "", nil)
	}
	for _, up := range req.Upsertions {
		credential, err := scram.SaltedCredential(scramMechanisms[up.Mechanism], up.Salt, up.SaltedPassword, int(up.Iterations))
		add(up.Name, up.Mechanism, credential.Stored(), err)
	}
	return changes
}

func (u SCRAMUsers) alter(c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
	defer cancel()
	var refused error
	if !u.IsController() {
		refused = kerr.NotController
	} else if !c.mayCluster() {
		refused = kerr.ClusterAuthorizationFailed
	}
	resp, changes := kmsg.NewPtrAlterUserSCRAMCredentialsResponse(), scramChanges(req)
	for _, user := range slices.Sorted(maps.Keys(changes)) {
		err := cmp.Or(refused, changes[user].err)
		if err == nil {
			err = u.write(ctx, user, changes[user].stored)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)})
	}
	return resp
}

func (u SCRAMUsers) write(ctx context.Context, user string, changes map[string]string) error {
	session, err := u.ZooKeeper.Session(ctx)
	if err != nil {
		return err
	}
	return admin.Configs{Session: session}.AlterCredentials(ctx, user, changes)
}
