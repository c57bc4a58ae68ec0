// Package image is the entry point of the container image. It gives the variables and volumes of
// Confluent's and Bitnami's images their meaning, as variables that any broker reads.
package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Entry takes the list of zurau's commands, which come before programs of the same name.
func Entry(commands func() []command.Command) command.Command {
	return command.Command{
		Name:     "entrypoint",
		Summary:  "Prepare a container, and run one of zurau's commands or another program in it.",
		Operands: "[COMMAND [arguments]]",
		Examples: []string{"zurau entrypoint broker"},
		Hidden:   true,
		RawArgs:  true,
		Run:      func(c *command.Call) error { return enter(c, commands()) },
	}
}

func enter(c *command.Call, commands []command.Command) error {
	box, err := newContainer("/", os.Environ(), c.Operands)
	if err != nil {
		return err
	}
	if err := becomeOwnerOf(box.dataDirs); err != nil {
		return err
	}
	if box.args[0] == "broker" && len(box.scramUsers) > 0 {
		if err := box.storeSCRAMUsers(c.Ctx); err != nil {
			return fmt.Errorf("making the SCRAM users: %w", err)
		}
	}
	program, err := exec.LookPath(box.args[0])
	if err != nil || slices.ContainsFunc(commands, func(cmd command.Command) bool { return cmd.Name == box.args[0] }) {
		box.args = slices.Insert(box.args, 0, "zurau")
		if program, err = os.Executable(); err != nil {
			return err
		}
	}
	return syscall.Exec(program, box.args, box.environ())
}

// storeSCRAMUsers waits for ZooKeeper, as the broker would.
func (b *container) storeSCRAMUsers(ctx context.Context) error {
	settings, err := config.Load(config.Sources{File: b.settingsPath, Environ: b.environ(), Overrides: b.overrides})
	if err != nil {
		return err
	}
	log := logrus.NewEntry(logrus.New())
	security, err := auth.LoadZooKeeper(settings, log)
	if err != nil {
		return err
	}
	session, err := zkmeta.Connect(ctx, security.Secure(zkclient.Options{
		Connect: settings.ZookeeperConnect, ConnectTimeout: settings.ZookeeperConnectionTimeout, Log: log,
	}))
	if err != nil {
		return err
	}
	defer session.Close()
	for _, u := range b.scramUsers {
		credentials := map[string]string{}
		for _, mechanism := range []string{scram.SHA256, scram.SHA512} {
			credential, err := scram.NewCredential(mechanism, u.password, scram.MinIterations)
			if err != nil {
				return err
			}
			credentials[mechanism] = credential.Stored()
		}
		if err := (admin.Configs{Session: session}).AlterCredentials(ctx, u.name, credentials); err != nil {
			return err
		}
	}
	return nil
}
