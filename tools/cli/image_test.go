package cli

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
)

// Containers may share a network, and the images that this one replaces open no HTTP port.
func TestBrokerStartsWithoutTheImagesHTTPPort(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	address := fmt.Sprint("127.0.0.1:", freePorts(t, 1))
	broker := exec.Command(os.Args[0], "broker")
	broker.Env = []string{
		asProgram + "=1", "HOME=" + t.TempDir(), "ZURAU_BROKER_ID=7", "ZURAU_LOG_DIRS=" + t.TempDir(), "ZURAU_ZOOKEEPER_CONNECT=" + c.ZooKeeperAddr(),
		"ZURAU_LISTENERS=PLAINTEXT://" + address, "ZURAU_HTTP_LISTENER=" + taken.Addr().String(), config.ImageHTTPVariable + "=true",
	}
	check(t, broker.Start())
	defer func() { _, _ = broker.Process.Kill(), broker.Wait() }()
	c.await("broker-api-versions --bootstrap-server "+address, "(id: 7 ")
}
