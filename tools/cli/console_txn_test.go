package cli

import "testing"

func TestInputIsOneTransaction(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	const flags = "--topic t --property parse.key=true --producer-property transactional.id=x"
	c.produce("k\taborted\nbad\n", flags).exits(1, "not committed")
	c.produce("k\tcommitted\n", flags).exits(0)
	c.run("console-consumer $B --topic t --from-beginning --max-messages 2").prints("aborted\ncommitted\n")
	c.run("console-consumer $B --topic t --from-beginning --max-messages 1 --isolation-level read_committed").prints("committed\n")
}
