// Package tokens is kafka-delegation-tokens.sh.
package tokens

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Command() command.Command {
	return command.Command{
		Name:    "delegation-tokens",
		Classic: "kafka-delegation-tokens.sh",
		Classes: []string{"org.apache.kafka.tools.DelegationTokenCommand", "kafka.admin.DelegationTokenCommand"},
		Summary: "Create, renew, expire or describe delegation tokens.",
		Examples: []string{
			"kafka-delegation-tokens.sh --bootstrap-server localhost:9092 --command-config alice.properties --create --max-life-time-period -1",
			"kafka-delegation-tokens.sh --bootstrap-server localhost:9092 --command-config alice.properties --describe",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(), connect.CommandConfigFlag(),
			command.Toggle("create", "create a token"), command.Toggle("renew", "let a token hold for longer"),
			command.Toggle("expire", "end a token"), command.Toggle("describe", "show tokens, with their secrets"),
			command.Texts("owner-principal", "create a token for `User:NAME`, or describe only those that this user owns or may renew"),
			command.Texts("renewer-principal", "let `User:NAME` renew and expire the new token"),
			command.BigNumber("max-life-time-period", "renewals can keep the new token for so many `MS`; -1 is the broker's limit"),
			command.BigNumber("renew-time-period", "the token holds for so many `MS` from now; -1 is the broker's default"),
			command.BigNumber("expiry-time-period", "the token ends so many `MS` from now; -1 deletes it at once"),
			command.Text("hmac", "the token's secret, in `BASE64`"),
			command.JSONFlag(),
		},
		Run: func(c *command.Call) error { return explain(run(c)) },
	}
}

func run(c *command.Call) error {
	name, err := c.OneOf("create", "renew", "expire", "describe")
	if err != nil {
		return err
	}
	if err := cmp.Or(
		c.OnlyWith("create", "renewer-principal", "max-life-time-period"), c.OnlyWith("renew", "renew-time-period"), c.OnlyWith("expire", "expiry-time-period"),
		c.Excludes("hmac", "create", "describe", "owner-principal", "json"),
	); err != nil {
		return err
	}
	switch name {
	case "create":
		return create(c)
	case "renew":
		return change(c, name, "renew-time-period")
	case "expire":
		return change(c, name, "expiry-time-period")
	}
	return describe(c)
}

func explain(err error) error {
	switch {
	case errors.Is(err, kerr.DelegationTokenRequestNotAllowed):
		return errors.New("Delegation token requests are not allowed on this connection. Log in by SASL or a client certificate, not with a token: see --command-config.")
	case errors.Is(err, kerr.DelegationTokenAuthDisabled):
		return errors.New("Delegation tokens are not enabled. Give every broker the same delegation.token.secret.key.")
	}
	return err
}

func create(c *command.Call) error {
	owners, ownerErr := readPrincipals(c, "owner-principal")
	renewers, renewerErr := readPrincipals(c, "renewer-principal")
	if err := cmp.Or(c.Require("max-life-time-period"), ownerErr, renewerErr); err != nil {
		return err
	}
	want := kadm.CreateDelegationToken{Renewers: renewers, MaxLifetime: period(c, "max-life-time-period")}
	if len(owners) > 1 {
		return command.Usagef("A token has one --owner-principal.")
	} else if len(owners) == 1 {
		want.Owner = &owners[0]
	}
	cluster, err := connect.Admin(c)
	if err != nil {
		return err
	}
	token, err := cluster.CreateDelegationToken(c.Ctx, want)
	if err != nil {
		return err
	}
	return printTokens(c, fmt.Sprintf("Calling create token operation with renewers :%s , max-life-time-period :%d\nCreated delegation token with tokenId : %s\n",
		list(names(renewers...)), c.Int64("max-life-time-period"), token.TokenID), token)
}

// change renews or expires a token. Unlike Kafka's tool, it does not repeat the secret.
func change(c *command.Call, action, periodFlag string) error {
	if err := c.Require("hmac", periodFlag); err != nil {
		return err
	}
	hmac, err := base64.StdEncoding.DecodeString(strings.TrimSpace(c.String("hmac")))
	if err != nil {
		return command.Usagef("--hmac takes the token's secret in base64, as --describe shows it.")
	}
	cluster, err := connect.Admin(c)
	if err != nil {
		return err
	}
	request := cluster.RenewDelegationToken
	if action == "expire" {
		request = cluster.ExpireDelegationToken
	}
	expires, err := request(c.Ctx, hmac, period(c, periodFlag))
	if err == nil {
		c.Printf("Completed %s operation. New expiry date : %s\n", action, date(expires))
	}
	return err
}

func describe(c *command.Call) error {
	owners, err := readPrincipals(c, "owner-principal")
	if err != nil {
		return err
	}
	cluster, err := connect.Admin(c)
	if err != nil {
		return err
	}
	tokens, err := cluster.DescribeDelegationTokens(c.Ctx, owners...)
	if err != nil {
		return err
	}
	whose := "current user."
	if owners != nil {
		whose = "owners: " + list(names(owners...))
	}
	return printTokens(c, fmt.Sprintf("Calling describe token operation for %s\nTotal number of tokens : %d", whose, len(tokens)), tokens...)
}

func period(c *command.Call, flag string) time.Duration {
	return time.Duration(min(max(c.Int64(flag), -1), config.Forever.Milliseconds())) * time.Millisecond
}

func readPrincipals(c *command.Call, flag string) (principals []kadm.Principal, err error) {
	for _, text := range c.StringSlice(flag) {
		kind, name, _ := strings.Cut(strings.TrimSpace(text), ":")
		if kind == "" || name == "" {
			return nil, command.Usagef("--%s takes TYPE:NAME, such as User:alice, not %q.", flag, text)
		}
		principals = append(principals, kadm.Principal{Type: kind, Name: name})
	}
	return principals, nil
}

func names(principals ...kadm.Principal) []string {
	all := make([]string, len(principals))
	for i, p := range principals {
		all[i] = p.Type + ":" + p.Name
	}
	return all
}

func list(names []string) string { return "[" + command.Printable(strings.Join(names, ", ")) + "]" }

func date(t time.Time) string { return t.Local().Format("2006-01-02T15:04") }

type tokenJSON struct {
	ID        string    `json:"tokenId"`
	HMAC      string    `json:"hmac"`
	Owner     string    `json:"owner"`
	Requester string    `json:"requester"`
	Renewers  []string  `json:"renewers"`
	Issued    time.Time `json:"issued"`
	Expires   time.Time `json:"expires"`
	Max       time.Time `json:"max"`
}

func printTokens(c *command.Call, heading string, tokens ...kadm.DelegationToken) error {
	var items []tokenJSON
	for _, t := range tokens {
		parties := names(t.Owner, t.TokenRequesterPrincipal)
		items = append(items, tokenJSON{
			t.TokenID, base64.StdEncoding.EncodeToString(t.HMAC), parties[0], parties[1], names(t.Renewers...), t.IssueTimestamp, t.ExpiryTimestamp, t.MaxTimestamp,
		})
	}
	return command.PrintList(c, items, func() {
		const row = "\n%-15s %-30s %-15s %-15s %-25s %-15s %-15s %-15s\n"
		c.Printf("%s"+row, heading, "TOKENID", "HMAC", "OWNER", "REQUESTER", "RENEWERS", "ISSUEDATE", "EXPIRYDATE", "MAXDATE")
		for _, t := range items {
			c.Printf(row, t.ID, t.HMAC, command.Printable(t.Owner), command.Printable(t.Requester), list(t.Renewers), date(t.Issued), date(t.Expires), date(t.Max))
		}
	})
}
