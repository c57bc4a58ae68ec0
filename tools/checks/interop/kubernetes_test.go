//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const manifest = shipped + "container/kubernetes.yaml"

func TestManifestFitsKubernetesSchema(t *testing.T) {
	r := newRig(t, harness.Options{})
	misspelt := r.writeFile("misspelt.yaml", strings.Replace(string(must(os.ReadFile(manifest))(r)), "readinessProbe", "readynessProbe", 1))
	for file, valid := range map[string]bool{manifest: true, misspelt: false} {
		cmd := must(harness.PythonWith(r.ctx, "kubernetes-validate==1.37.0", "-m", "kubernetes_validate", "--strict", file))(r)
		result := must(cmd.Run(r.ctx))(r)
		if output := result.Stdout + result.Stderr; (result.Status == 0) != valid || strings.Contains(output, "WARN") || !valid && !strings.Contains(output, "readynessProbe") {
			t.Errorf("%s: status %d\n%s", file, result.Status, output)
		}
	}
}

type podProbe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	Exec    struct{ Command []string }
}

type podContainer struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		From        struct {
			Ref struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Liveness  podProbe `yaml:"livenessProbe"`
	Readiness podProbe `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type podSpec struct {
	Security struct {
		User  int `yaml:"runAsUser"`
		Group int `yaml:"runAsGroup"`
	} `yaml:"securityContext"`
	Containers []podContainer
}

// podSpecs has the pod of each StatefulSet in the manifest, by the set's name.
func (r *rig) podSpecs() map[string]podSpec {
	specs := map[string]podSpec{}
	for decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile(manifest))(r))); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     struct{ Template struct{ Spec podSpec } }
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return specs
		}
		if r.ok(err); object.Kind == "StatefulSet" {
			specs[object.Metadata.Name] = object.Spec.Template.Spec
		}
	}
}

// environ is what the kubelet gives a pod of the namespace "default".
func (p podContainer) environ(set string, ordinal int) (environ []string) {
	fields := map[string]string{
		"metadata.name": fmt.Sprint(set, "-", ordinal), "metadata.namespace": "default",
		"metadata.labels['apps.kubernetes.io/pod-index']": fmt.Sprint(ordinal),
	}
	var earlier []string
	for _, v := range p.Env {
		text := fields[v.From.Ref.Path] + strings.NewReplacer(earlier...).Replace(v.Value)
		environ, earlier = append(environ, v.Name+"="+text), append(earlier, "$("+v.Name+")", text)
	}
	return environ
}

func (p podContainer) probe(c *container, probe podProbe) error {
	for _, port := range p.Ports {
		if port.Name == probe.HTTPGet.Port {
			_, err := c.get("", probe.HTTPGet.Path, port.Number)
			return err
		}
	}
	return harness.Fatal(errors.New("the probe names no port"))
}

// startZooKeeperPod runs the pod's script with a folder for /data, and for zkServer.sh the class that it runs.
func (r *rig) startZooKeeperPod(p podContainer, host *harness.Host, ordinal int) {
	dir := r.path(host.Name)
	r.ok(os.Mkdir(dir, 0o755))
	java := must(harness.JVM{}.Command(r.ctx, "org.apache.zookeeper.server.quorum.QuorumPeerMain"))(r)
	local := strings.NewReplacer("/data", dir, "zkServer.sh start-foreground", "'"+strings.Join(java.Args, "' '")+"'")
	args := slices.Clone(p.Command)
	args[len(args)-1] = local.Replace(args[len(args)-1])
	r.spawn(host.Name, harness.Command{Args: args, Env: p.environ("zookeeper", ordinal), Host: host})
}

func TestManifestsPodsSurviveARollingUpdate(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts an ensemble")
	}
	r := newRig(t, harness.Options{})
	im, specs := r.buildImage(), r.podSpecs()
	broker, zooKeeper := specs["zurau"].Containers[0], specs["zookeeper"].Containers[0]
	network := must(harness.NewNetwork(r.ctx, "zurau-0.zurau.default.svc", "zurau-1.zurau.default.svc", "zurau-2.zurau.default.svc",
		"zookeeper-0.zookeeper", "zookeeper-1.zookeeper", "zookeeper-2.zookeeper"))(r)
	t.Cleanup(network.Close)
	r.ok(os.WriteFile(im.volume("secrets", "/secrets")+"/http-password", []byte("sesame"), 0o644))

	var pods []*container
	for i, host := range network.Hosts[:3] {
		security := specs["zurau"].Security
		c := &container{image: im, host: host, env: broker.environ("zurau", i), user: fmt.Sprint(security.User, ":", security.Group), mounts: map[string]string{}}
		for _, m := range broker.Mounts {
			c.mounts[m.Path] = map[string]string{"data": host.Name, "secrets": "secrets"}[m.Name]
		}
		c.start(broker.Args)
		r.wait("the pod to be live", func() error { return broker.probe(c, broker.Liveness) })
		if broker.probe(c, broker.Readiness) == nil {
			t.Fatal("a pod is ready without ZooKeeper")
		}
		pods = append(pods, c)
	}
	for i, host := range network.Hosts[3:] {
		r.startZooKeeperPod(zooKeeper, host, i)
	}
	for _, host := range network.Hosts[3:] {
		r.wait(host.Name+" to be ready", func() error {
			_, err := harness.Command{Args: zooKeeper.Readiness.Exec.Command, Host: host}.Output(r.ctx)
			return err
		})
	}
	awaitReady := func(c *container) {
		r.wait(c.host.Name+" to be ready", func() error { return broker.probe(c, broker.Readiness) })
	}
	for _, c := range pods {
		awaitReady(c)
	}

	pods[0].produce("localhost:9092", "start")
	written := []string{"start"}
	for i, c := range slices.Backward(pods) {
		c.stop()
		other := pods[(i+1)%len(pods)]
		other.produce("localhost:9092", c.host.Name)
		written = append(written, c.host.Name)
		c.start(broker.Args)
		awaitReady(c)
		topic := must(c.command("kafka-topics", "--bootstrap-server", "localhost:9092", "--describe", "--topic", "kept").Output(r.ctx))(r)
		if _, isr, _ := strings.Cut(topic, "Isr: "); !slices.Contains(strings.Split(strings.Fields(isr)[0], ","), fmt.Sprint(i)) {
			t.Errorf("pod %d is ready, but not in the ISR:\n%s", i, topic)
		}
	}
	pods[0].wantKept("localhost:9092", written...)
	if metrics := must(pods[0].get("ops:sesame@", "/metrics", 8080))(r); !bytes.Contains(metrics, []byte(`"kept"`)) {
		t.Error("with the login from the Secret, the metrics should name the topic")
	}
}
