package cli

// commands lists every command, in the order of the help.
func commands() []command {
	return withZooKeeperSecurity([]command{
		devCommand(),
		clusterCommand(),
		brokerCommand(),
		brokerStopCommand(),
		zookeeperCommand(),
		zookeeperStopCommand(),

		topicsCommand(),
		consoleProducerCommand(),
		consoleConsumerCommand(),
		consumerGroupsCommand(),
		offsetCheckerCommand(),
		getOffsetsCommand(),
		exportOffsetsCommand(),
		importOffsetsCommand(),
		transactionsCommand(),
		logDirsCommand(),
		deleteRecordsCommand(),
		apiVersionsCommand(),
		configsCommand(),
		reassignCommand(),
		rebalanceCommand(),
		leaderElectionCommand(),
		preferredElectionCommand(),
		aclsCommand(),
		zookeeperShellCommand(),
		securityMigrationCommand(),
		producerPerfCommand(),
		consumerPerfCommand(),
		dumpLogCommand(),
		verifyCommand(),
		recoverCommand(),
		checkCommand(),
		runClassCommand(),

		completionCommand(),
		versionCommand(),
		linksCommand(),
	})
}

func linksCommand() command {
	return command{
		name:     "links",
		summary:  "Print the classic names that should link to this program.",
		examples: []string{`for name in $(zurau links); do ln -s zurau "$name"; done`},
		hidden:   true,
		run: func(c *call) error {
			for _, cmd := range commands() {
				if cmd.classic != "" {
					c.printf("%s\n", cmd.classic)
				}
			}
			return nil
		},
	}
}
