package cli

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// freePorts returns the first of n ports, which no other test takes until this one ends.
func freePorts(t *testing.T, n int) int {
	t.Helper()
	var ports harness.Ports
	t.Cleanup(ports.Release)
	first, err := ports.Reserve(n)
	check(t, err)
	return first
}

// program returns a function that runs zurau as a process, with its home and working directory in dir.
func program(t *testing.T, dir string) func(line string) result {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return func(line string) result {
		t.Helper()
		var out, errOut strings.Builder
		process := &exec.Cmd{Path: self, Args: strings.Fields(line), Dir: dir, Stdout: &out, Stderr: &errOut,
			Env: []string{asProgram + "=1", "HOME=" + dir, "KAFKA_HEAP_OPTS=-Xmx1G"}}
		if err := process.Run(); process.ProcessState == nil {
			t.Fatal(err)
		}
		return result{t, line, process.ProcessState.ExitCode(), out.String(), errOut.String()}
	}
}

func TestClusterOfProcesses(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freePorts(t, 3)
	zurau := program(t, dir)
	status := func(texts ...string) {
		t.Helper()
		var last result
		eventually(t, func() bool {
			last = zurau("zurau cluster status")
			return strings.Contains(squeeze(last.out), texts[0]) && strings.Contains(squeeze(last.out), texts[len(texts)-1])
		}, func() string { return last.out + last.err })
	}
	t.Cleanup(func() { zurau("zurau cluster stop --kill") })
	zurau("zurau cluster status").exits(1, "No cluster has been started")
	zurau("zurau cluster start --override num.partitions=none").exits(1, "num.partitions")
	zurau(fmt.Sprintf("zurau cluster start --brokers 2 --zookeeper-port %d --base-port %d --override http.listener=", port, port+1)).
		exits(0, "Broker 1 started", "Broker 2 started")
	broker := fmt.Sprint(" --bootstrap-server 127.0.0.1:", port+1)
	status("controller "+version, "broker "+version)
	zurau(fmt.Sprintf("zurau topics --zookeeper 127.0.0.1:%d --create --topic t --replica-assignment 1:2", port)).exits(0)
	run(t, "a\nb\n", "zurau console-producer --topic t"+broker).exits(0)
	status("t 0 1 leader 2 2 1,2", "t 0 2 follower 2 2 1,2")

	zurau("zurau cluster start --base-port 1234").exits(1, "Stop it before")
	zurau("zurau cluster stop --broker 2 --pause").prints("Broker 2 paused\n")
	status("paused")
	zurau("zurau cluster start --broker 2").exits(0, "Broker 2 resumed")
	zurau("zurau cluster stop --broker 2 --kill").prints("Broker 2 killed\n")

	// The id of a live process in the dead broker's file must not get it signalled.
	if err := os.WriteFile(filepath.Join(dir, "data", "cluster", "broker-2.pid"), fmt.Appendln(nil, os.Getpid()), 0o600); err != nil {
		t.Fatal(err)
	}
	zurau("zurau cluster stop --broker 2 --kill").prints("Broker 2 is not running\n")
	zurau("kafka-server-stop.sh").exits(1, "No kafka server to stop")
	zurau("zurau cluster stop").prints("Broker 2 is not running\nBroker 1 stopped\nZooKeeper stopped\n")
}

func TestClassicLaunchers(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freePorts(t, 2)
	zurau := program(t, dir)
	t.Cleanup(func() {
		zurau("kafka-server-stop.sh")
		zurau("zookeeper-server-stop.sh")
	})
	zurau("zookeeper-server-start.sh -daemon "+writeFile(t, "server.1=127.0.0.1:2888:3888\nserver.2=127.0.0.1:2889:3889\n")).exits(1, "server.1", "never replicates")
	zookeeper := writeFile(t, fmt.Sprintf("dataDir=zk\r\nserver.1=localhost:2888:3888\r\nclientPort = %d \r\nmaxClientCnxns=0\r\n", port))
	zurau("zookeeper-server-start.sh -daemon " + zookeeper).prints("")
	start := "kafka-server-start.sh -daemon " + writeFile(t, fmt.Sprintf("broker.id=1\nzookeeper.connect=127.0.0.1:%d\nlisteners=PLAINTEXT://127.0.0.1:%d\nhttp.listener=\n", port, port+1))
	zurau(start + " --override broker.id=7").prints("")
	zurau(start+" --override log.dirs=other").exits(1, fmt.Sprint(port+1), "logs/kafkaServer.out")
	ids := fmt.Sprintf("zookeeper-shell.sh 127.0.0.1:%d ls /brokers/ids", port)
	zurau(ids).prints("[7]\n")
	zurau("kafka-server-stop.sh --node-id=1").exits(1, "No kafka server to stop")
	zurau("kafka-server-stop.sh").prints("")
	zurau(ids).prints("[]\n")
	zurau("zookeeper-server-stop.sh").prints("")
	zurau(ids).exits(1, "No ZooKeeper is listening")
}

func TestDevKeepsItsData(t *testing.T) {
	t.Parallel()
	// The status page's usual port is taken.
	var ports harness.Ports
	t.Cleanup(ports.Release)
	const toStatusPage = 1 - 9092 + 8080
	port, err := ports.ReserveAt(0, 1, toStatusPage)
	check(t, err)
	taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+toStatusPage))
	check(t, err)
	defer taken.Close()
	line := fmt.Sprintf("zurau dev --dir %s --brokers 1 --zookeeper-port %d --base-port %d", t.TempDir(), port, port+1)
	topic := fmt.Sprint(" --topic t --bootstrap-server 127.0.0.1:", port+1)
	dev := start(t, line)
	dev.await("Ctrl-C")
	run(t, "", line+" --zookeeper 127.0.0.1:1").exits(1, "cannot be used with")
	run(t, "kept\n", "zurau console-producer"+topic).exits(0)
	dev.interrupt().exits(0, "Status page http://127.0.0.1:", "--replication-factor 1 --topic first")
	start(t, line).await("Ctrl-C")
	run(t, "", "zurau console-consumer --from-beginning --max-messages 1"+topic).prints("kept\n")
}
