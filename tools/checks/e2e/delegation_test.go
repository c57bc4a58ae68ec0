package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	saslscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

type createdToken = kmsg.CreateDelegationTokenResponse

// as sends one request as a PLAIN user.
func as[R kmsg.Response](e *env, user string, req request[R]) R {
	e.Helper()
	return must(must(e.logIn("PLAIN", user, passwordOf(user)))(e).Do(e.ctx, req.(kmsg.Request)))(e).(R)
}

func (e *env) logInByToken(b *harness.Broker, id string, hmac []byte) (*client.Conn, error) {
	login := saslscram.Auth{User: id, Pass: base64.StdEncoding.EncodeToString(hmac), IsToken: true}
	conn, err := client.Dialer{SASL: login.AsSha256Mechanism()}.Dial(e.ctx, b.Addr)
	if err == nil {
		e.Cleanup(conn.Close)
	}
	return conn, err
}

func (e *env) awaitTokenLogin(b *harness.Broker, token *createdToken, want error) {
	e.Helper()
	e.wait("a login by token", func() error {
		if _, err := e.logInByToken(b, token.TokenID, token.HMAC); !errors.Is(err, want) {
			return fmt.Errorf("got %v, want %v", err, want)
		}
		return nil
	})
}

func TestDelegationTokens(t *testing.T) {
	e := secured(t, []string{"admin", "alice", "bob", "eve", "scheduler", "auditor"}, map[string]string{"delegation.token.secret.key": "key-hunter2"})
	b := e.Broker(1)
	const day, allowed = 86_400_000, "DELEGATION_TOKEN_REQUEST_NOT_ALLOWED"
	create := func(user string, req kmsg.CreateDelegationTokenRequest) *createdToken {
		req.Version = 3
		return as(e, user, &req)
	}
	renew := func(user string, hmac []byte, period int64) *kmsg.RenewDelegationTokenResponse {
		return as(e, user, &kmsg.RenewDelegationTokenRequest{Version: 2, HMAC: hmac, RenewTimeMillis: period})
	}
	expire := func(user string, hmac []byte, period int64) string {
		return outcome(as(e, user, &kmsg.ExpireDelegationTokenRequest{Version: 2, HMAC: hmac, ExpiryPeriodMillis: period}))
	}
	seenBy := func(user string, owners ...kmsg.DescribeDelegationTokenRequestOwner) int {
		return len(as(e, user, &kmsg.DescribeDelegationTokenRequest{Version: 3, Owners: owners}).TokenDetails)
	}
	grant := func(flags string) {
		e.output("", "kafka-acls.sh --bootstrap-server %s --command-config %s --add --allow-principal %s", b.Addr, e.plainProperties("admin"), flags)
	}

	token := create("alice", kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: math.MaxInt64, Renewers: []kmsg.CreateDelegationTokenRequestRenewer{
		{PrincipalType: "User", PrincipalName: "bob"}, {PrincipalType: "User", PrincipalName: "CN=a b,O=*"}}})
	equal(e, "the times", []int64{token.ExpiryTimestamp - token.IssueTimestamp, token.MaxTimestamp - token.IssueTimestamp}, []int64{day, 7 * day})
	var stored map[string]any
	e.ok(json.Unmarshal([]byte(e.znode("/delegation_token/tokens/"+token.TokenID)), &stored))
	equal(e, "the znode", stored, map[string]any{
		"version": 3.0, "tokenId": token.TokenID, "owner": "User%3Aalice", "tokenRequester": "User%3Aalice", "renewers": []any{"User%3Abob", "User%3ACN%3Da%20b%2CO%3D%2A"},
		"issueTimestamp": float64(token.IssueTimestamp), "expiryTimestamp": float64(token.ExpiryTimestamp), "maxTimestamp": float64(token.MaxTimestamp),
	})
	equal(e, "the notification", e.znode("/delegation_token/token_changes/token_change_0000000000"), token.TokenID)

	// A token has its owner's rights, but for those on tokens.
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t"}))(e)
	grant("User:alice --operation Describe --topic t")
	conn := must(e.logInByToken(b, token.TokenID, token.HMAC))(e)
	eventually(e, "the token's view", "", func() string {
		return outcome(must(conn.Do(e.ctx, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}))(e))
	})
	for _, req := range []kmsg.Request{
		&kmsg.CreateDelegationTokenRequest{}, &kmsg.DescribeDelegationTokenRequest{},
		&kmsg.RenewDelegationTokenRequest{HMAC: token.HMAC}, &kmsg.ExpireDelegationTokenRequest{HMAC: token.HMAC},
	} {
		equal(e, kmsg.NameForKey(req.Key()), outcome(must(conn.Do(e.ctx, req))(e)), allowed)
	}
	_, wrongSecret := e.logInByToken(b, token.TokenID, token.HMAC[1:])
	e.logs("its HMAC is wrong")
	_, asUser := e.logIn("SCRAM-SHA-256", token.TokenID, config.Secret(base64.StdEncoding.EncodeToString(token.HMAC)))
	e.assert(errors.Is(wrongSecret, kerr.SaslAuthenticationFailed) && errors.Is(asUser, kerr.SaslAuthenticationFailed), "%v, %v", wrongSecret, asUser)

	equal(e, "who sees it", []int{seenBy("alice"), seenBy("bob"), seenBy("admin"), seenBy("eve")}, []int{1, 1, 1, 0})
	named := func(name string) kmsg.DescribeDelegationTokenRequestOwner {
		return kmsg.DescribeDelegationTokenRequestOwner{PrincipalType: "User", PrincipalName: name}
	}
	nobody := []kmsg.DescribeDelegationTokenRequestOwner{}
	equal(e, "by owner", []int{seenBy("admin", named("bob")), seenBy("admin", named("eve")), seenBy("admin", nobody...), seenBy("eve", named("alice"))}, []int{1, 0, 0, 0})
	grant("User:eve --operation Describe --delegation-token=" + token.TokenID)
	grant("User:auditor --operation DescribeTokens --user-principal User:alice")
	eventually(e, "who else sees it", 2, func() int { return seenBy("eve") + seenBy("auditor") })

	forAlice := kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new("User"), OwnerPrincipalName: new("alice"), MaxLifetimeMillis: 1}
	equal(e, "one for another user", outcome(create("scheduler", forAlice)), "DELEGATION_TOKEN_AUTHORIZATION_FAILED")
	grant("User:scheduler --operation CreateTokens --user-principal User:alice")
	var brief *createdToken
	eventually(e, "the same with the right", "", func() string { brief = create("scheduler", forAlice); return outcome(brief) })
	equal(e, "its parties", brief.PrincipalName+" "+brief.TokenRequesterPrincipalName, "alice scheduler")
	equal(e, "a group as renewer", outcome(create("alice", kmsg.CreateDelegationTokenRequest{Renewers: []kmsg.CreateDelegationTokenRequestRenewer{
		{PrincipalType: "Group", PrincipalName: "g"}}})), "INVALID_PRINCIPAL_TYPE")
	e.wait("the brief token's end", func() error { return differ("expired", time.Now().UnixMilli() > brief.MaxTimestamp, true) })
	equal(e, "a late renewal", outcome(renew("alice", brief.HMAC, day)), "DELEGATION_TOKEN_EXPIRED")
	if b.Kind == harness.Zurau { // Kafka takes it until it is cleaned away
		_, err := e.logInByToken(b, brief.TokenID, brief.HMAC)
		e.assert(errors.Is(err, kerr.SaslAuthenticationFailed), "an expired token's login: %v", err)
		e.logs(`of \"User:alice\" expired at`)
		equal(e, "the longest renewal", renew("alice", token.HMAC, math.MaxInt64).ExpiryTimestamp, token.MaxTimestamp)
	}

	equal(e, "a renewal past the limit", renew("bob", token.HMAC, 30*day).ExpiryTimestamp, token.MaxTimestamp)
	equal(e, "a stranger's", []string{outcome(renew("eve", token.HMAC, -1)), expire("admin", token.HMAC, -1), expire("alice", []byte("x"), -1)},
		[]string{"DELEGATION_TOKEN_OWNER_MISMATCH", "DELEGATION_TOKEN_OWNER_MISMATCH", "DELEGATION_TOKEN_NOT_FOUND"})
	equal(e, "the deletion", expire("bob", token.HMAC, -1), "")
	e.awaitTokenLogin(b, token, kerr.SaslAuthenticationFailed)
	e.showsNoSecret(base64.StdEncoding.EncodeToString(token.HMAC))
}

func (e *env) plainProperties(user string) string {
	e.writeFile(user+".properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config="+plainEntry(user)+";")
	return e.Dir + "/" + user + ".properties"
}

func TestDelegationTokensReachEveryBrokerAndAreCleanedAway(t *testing.T) {
	e := unstartedSecured(t, 2, []string{"admin"}, map[string]string{"delegation.token.master.key": "key-hunter2", "delegation.token.expiry.check.interval.ms": "100"})
	for _, b := range e.Brokers {
		b.Kind = harness.Zurau
		maps.Copy(b.Settings, map[string]string{"zookeeper.set.acl": "true", "zookeeper.digest.username": "brokers", "zookeeper.digest.password": "hunter2"})
	}
	e.ok(e.Start(e.ctx))
	tool := fmt.Sprintf("kafka-delegation-tokens.sh --bootstrap-server %s --command-config %s", e.Broker(1).Addr, e.plainProperties("admin"))
	shown := strings.Split(strings.TrimSpace(e.output("", "%s --create --max-life-time-period -1 --renewer-principal User:bob", tool)), "\n")
	row := strings.Fields(shown[len(shown)-1])
	equal(e, "the parties", row[2:5], []string{"User:admin", "User:admin", "[User:bob]"})
	token := &createdToken{TokenID: row[0], HMAC: must(base64.StdEncoding.DecodeString(row[1]))(e)}
	e.awaitTokenLogin(e.Broker(2), token, nil)
	_, err := e.zk().Get(e.ctx, "/delegation_token/tokens/"+token.TokenID)
	e.assert(errors.Is(err, zkclient.ErrNoAuth), "a stranger's read of the znode: %v", err)
	e.ok(e.Broker(1).Stop(e.ctx))
	e.ok(e.Broker(1).Start(e.ctx))
	must(e.logInByToken(e.Broker(1), token.TokenID, token.HMAC))(e)

	e.writeFile("token.properties", fmt.Sprintf("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="%s" password="%s" tokenauth="true";`, row[0], row[1]))
	e.contains(e.shell("", "kafka-delegation-tokens.sh --bootstrap-server %s --command-config %s/token.properties --describe", e.Broker(1).Addr, e.Dir).Stderr, "not with a token")
	e.contains(e.output("", "%s --describe --owner-principal User:bob --json", tool), `"hmac": "`+row[1])
	e.contains(e.output("", "%s --renew --renew-time-period -1 --hmac %s", tool, row[1]), "Completed renew operation")
	e.contains(e.output("", "%s --expire --expiry-time-period 0 --hmac %s", tool, row[1]), "Completed expire operation")
	e.wait("the token's deletion", func() error {
		_, err := e.zk().Get(e.ctx, "/delegation_token/tokens/"+token.TokenID)
		return differ("gone", errors.Is(err, zkclient.ErrNoNode), true)
	})
	for _, b := range e.Brokers {
		e.awaitTokenLogin(b, token, kerr.SaslAuthenticationFailed)
	}
	eventually(e, "none listed", true, func() bool {
		return strings.Contains(e.output("", "%s --describe", tool), "Total number of tokens : 0")
	})
}

func TestDelegationTokensNeedALogin(t *testing.T) {
	e := shared(t)
	equal(e, "a stranger's request", outcome(ask(e, e.Broker(1), &kmsg.CreateDelegationTokenRequest{})), "DELEGATION_TOKEN_REQUEST_NOT_ALLOWED")
}
