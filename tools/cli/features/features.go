// Package features is kafka-features.sh, which shows and sets the levels of Kafka 4's features.
package features

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Command() command.Command {
	return command.Command{
		Name:     "features",
		Classic:  "kafka-features.sh",
		Classes:  []string{"kafka.admin.FeatureCommand", "org.apache.kafka.tools.FeatureCommand"},
		Summary:  "Show Kafka 4's group protocol and transactions, or turn them on or off.",
		Operands: "describe|upgrade|downgrade|disable",
		Examples: []string{
			"kafka-features.sh --bootstrap-server localhost:9092 describe",
			"kafka-features.sh --bootstrap-server localhost:9092 upgrade --feature transaction.version=2 --dry-run",
			"kafka-features.sh --bootstrap-server localhost:9092 disable --feature transaction.version --dry-run",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(),
			connect.CommandConfigFlag(),
			command.Texts("feature", "upgrade, downgrade: `NAME=LEVEL`; disable: NAME"),
			command.Toggle("dry-run", "only check the change"),
			command.Toggle("unsafe", "downgrade, disable: changes nothing, since no downgrade loses metadata"),
			command.JSONFlag(),
		},
		Run: run,
	}
}

func run(c *command.Call) error {
	actions := []string{"describe", "upgrade", "downgrade", "disable"}
	action := strings.Join(c.Operands, " ")
	if !slices.Contains(actions, action) {
		return command.Usagef("Name one action: %s.%s", strings.Join(actions, ", "), command.Suggest(action, actions))
	}
	foreign := c.Given("json")
	if action == "describe" {
		foreign = c.Given("feature", "dry-run", "unsafe")
	}
	if len(foreign) > 0 {
		return command.Usagef("Option --%s cannot be used with %s.", foreign[0], action)
	}
	if action == "describe" {
		return describe(c)
	}
	return update(c, action)
}

type featureInfo struct {
	Name  string `json:"feature"`
	Min   int16  `json:"supportedMinVersion"`
	Max   int16  `json:"supportedMaxVersion"`
	Level int16  `json:"finalizedVersionLevel"`
	Epoch int64  `json:"epoch"`
}

func describe(c *command.Call) error {
	client, err := connect.Admin(c)
	if err != nil {
		return err
	}
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(c.Ctx, client.Kgo)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	var all []featureInfo
	for _, f := range resp.SupportedFeatures {
		info := featureInfo{Name: f.Name, Min: f.MinVersion, Max: f.MaxVersion, Epoch: resp.FinalizedFeaturesEpoch}
		for _, finalized := range resp.FinalizedFeatures {
			if finalized.Name == f.Name {
				info.Level = finalized.MaxVersionLevel
			}
		}
		all = append(all, info)
	}
	if len(all) == 0 {
		c.Notef("The broker that answered has no features. It is not a Zurau from 0.2.0 on, or its inter.broker.protocol.version is below 3.6.")
	}
	slices.SortFunc(all, func(a, b featureInfo) int { return cmp.Compare(a.Name, b.Name) })
	return command.PrintList(c, all, func() {
		for _, f := range all {
			c.Printf("Feature: %s\tSupportedMinVersion: %d\tSupportedMaxVersion: %d\tFinalizedVersionLevel: %d\tEpoch: %d\n",
				command.Printable(f.Name), f.Min, f.Max, f.Level, f.Epoch)
		}
	})
}

// levels reads the values of --feature.
func levels(c *command.Call, action string) (map[string]int16, error) {
	all := map[string]int16{}
	for _, text := range c.StringSlice("feature") {
		name, number, paired := strings.Cut(text, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		level, err := strconv.ParseInt(strings.TrimSpace(number), 10, 16)
		_, repeated := all[name]
		switch {
		case repeated:
			return nil, command.Usagef("Feature %s was specified more than once.", command.Printable(name))
		case action == "disable" && paired:
			return nil, command.Usagef("With disable, --feature takes a name without a level, not '%s'.", command.Printable(text))
		case action != "disable" && err != nil:
			return nil, command.Usagef("With %s, --feature takes NAME=LEVEL, not '%s'.", action, command.Printable(text))
		}
		all[name] = int16(level)
	}
	return all, c.Require("feature")
}

func update(c *command.Call, action string) error {
	const upgradeType, downgradeType = 1, 2
	wanted, err := levels(c, action)
	if err != nil {
		return err
	}
	client, err := connect.Admin(c)
	if err != nil {
		return err
	}
	req := kmsg.NewPtrUpdateFeaturesRequest()
	req.ValidateOnly = c.Bool("dry-run")
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		u := kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: name, MaxVersionLevel: wanted[name], UpgradeType: upgradeType}
		if action != "upgrade" {
			u.UpgradeType, u.AllowDowngrade = downgradeType, true
		}
		req.FeatureUpdates = append(req.FeatureUpdates, u)
	}
	resp, err := req.RequestWith(c.Ctx, client.Kgo)
	if err == nil {
		err = refusal(resp.ErrorCode, resp.ErrorMessage)
		for _, result := range resp.Results {
			err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
		}
	}
	if err != nil {
		return fmt.Errorf("Could not %s: %w", action, err)
	}
	for _, u := range req.FeatureUpdates {
		report(c, action, feature.Feature(u.Feature), u.MaxVersionLevel)
	}
	return nil
}

func refusal(code int16, message *string) error {
	if code != 0 && message != nil {
		return errors.New(command.Printable(*message))
	}
	return kerr.ErrorForCode(code)
}

func report(c *command.Call, action string, f feature.Feature, level int16) {
	verb, to := "was", fmt.Sprint(" to ", level)
	if c.Bool("dry-run") {
		verb = "can be"
	}
	if action == "disable" {
		to = ""
	}
	c.Printf("%s %s %sd%s.\n", f, verb, action, to)
	if f.Known() && level == f.Level() {
		c.Notef("%s", f.GivesUp())
	}
}
