//go:build kubernetes

package chart

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// A Cluster holds the objects and services that a pod depends on.
type Cluster struct {
	// Data holds the Secrets and ConfigMaps that the chart does not make, by name.
	Data map[string]map[string]string
	// Services maps a host:port in the cluster to one on loopback.
	Services map[string]string
	// Programs maps each name that the image adds to PATH to a local file.
	Programs map[string]string
}

// A Pod is the chart's pod, with each container run as a process. Its ports are on
// loopback and its volumes are folders. Under root, each container has its own user.
type Pod struct {
	Containers map[string]*testkit.Process
	// Ports holds the address of each named port, and Volumes the folder of each volume.
	Ports, Volumes map[string]string
	// Notary is the notary's pod, beside a gateway's that uses one.
	Notary *Pod

	cluster Cluster
	root    string
	group   uint32
	// running are the containers that keep running, in the order that they started.
	running []*testkit.Process
}

// Start runs the gateway's pod, and the notary's behind its Service.
func (c Cluster) Start(t testing.TB, objects Objects) *Pod {
	t.Helper()
	var notary *Pod
	services := map[string]string{}
	maps.Copy(services, c.Services)
	if workload := Deployment(t, objects, Notary); workload != nil {
		notary = c.start(t, objects, workload)
		services[Notary+":9003"] = notary.Ports["notary"]
	}
	c.Services = services
	p := c.start(t, objects, Deployment(t, objects, Release))
	p.Notary = notary
	return p
}

// start does as the kubelet would: it fills the volumes, starts the containers
// in order, and returns once every probe passes.
func (c Cluster) start(t testing.TB, objects Objects, workload *Workload) *Pod {
	t.Helper()
	spec := workload.Spec.Template.Spec
	p := &Pod{
		Containers: map[string]*testkit.Process{}, Ports: map[string]string{}, Volumes: map[string]string{},
		cluster: c, root: sharedFolder(t), group: spec.SecurityContext.RunAsGroup,
	}
	data := map[string]map[string]string{}
	maps.Copy(data, c.Data)
	for _, configMap := range All[struct {
		Metadata struct{ Name string }
		Data     map[string]string
	}](t, objects, "ConfigMap") {
		for file, text := range configMap.Data {
			configMap.Data[file] = strings.NewReplacer(c.servicePairs()...).Replace(text)
		}
		data[configMap.Metadata.Name] = configMap.Data
	}
	for name, program := range c.Programs {
		if err := os.Symlink(p.reachable(t, program), filepath.Join(p.root, name)); err != nil {
			t.Fatal(err)
		}
	}
	for _, volume := range spec.Volumes {
		p.fill(t, volume, data, spec.SecurityContext.FSGroup)
	}

	containers := slices.Concat(spec.InitContainers, spec.Containers)
	local := c.servicePairs() // and then each other address or path in the cluster, with its local replacement
	for _, container := range containers {
		for _, port := range container.Ports {
			p.Ports[port.Name] = testkit.FreeAddress()
			local = append(local, fmt.Sprint("=:", port.ContainerPort), "="+p.Ports[port.Name])
		}
		for _, mount := range container.VolumeMounts {
			if mount.MountPath != "/tmp" { // the host's own stands in, since the tests' files are there
				local = append(local, mount.MountPath, p.Volumes[mount.Name])
			}
		}
	}
	for i, container := range containers {
		process := testkit.Launch(t, p.command(t, container, strings.NewReplacer(local...)))
		p.Containers[container.Name] = process
		switch {
		case container.RestartPolicy == "Always" || i >= len(spec.InitContainers):
			p.running = append(p.running, process)
			p.await(t, container, container.StartupProbe)
		case process.Wait(t) != 0:
			t.Fatalf("the init container %s failed", container.Name)
		}
	}
	for _, container := range containers {
		p.await(t, container, container.ReadinessProbe)
		p.await(t, container, container.LivenessProbe)
	}
	return p
}

// servicePairs lists each Service, followed by its address on loopback.
func (c Cluster) servicePairs() (pairs []string) {
	for name, address := range c.Services {
		pairs = append(pairs, name, address)
	}
	return pairs
}

// Stop signals the main container and, once that has ended, the sidecars from last
// to first. It fails the test unless all exit with 0.
func (p *Pod) Stop(t testing.TB) {
	for _, process := range slices.Backward(p.running) {
		process.Signal(syscall.SIGTERM)
		if code := process.Wait(t); code != 0 {
			t.Errorf("a container ended with %d:\n%s", code, process.Log())
		}
	}
}

func (p *Pod) fill(t testing.TB, volume Volume, data map[string]map[string]string, group uint32) {
	dir := filepath.Join(p.root, volume.Name)
	p.Volumes[volume.Name] = dir
	err := os.Mkdir(dir, 0o755)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(dir, 0, int(group)))
	}
	if len(volume.sources()) == 0 {
		err = errors.Join(err, os.Chmod(dir, 0o777|os.ModeSetgid))
	}
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, source := range volume.sources() {
		if _, exists := data[source]; !exists {
			t.Fatalf("the volume %s needs %s, which does not exist", volume.Name, source)
		}
		maps.Copy(files, data[source])
		testkit.WriteVolume(t, dir, files)
	}
}

func (p *Pod) command(t testing.TB, c Container, local *strings.Replacer) *exec.Cmd {
	program := testkit.Binary(t)
	if slices.Equal(c.Command, []string{"/usr/local/bin/envoy"}) {
		program = rig.Envoy(t)
	}
	cmd := exec.Command(p.reachable(t, program))
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + p.root + ":" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	if slices.Contains(c.Args, "--in-process") { // The image has these two where mcpgate looks for them.
		cmd.Env = append(cmd.Env, "MCPGATE_ENVOY="+p.reachable(t, rig.Envoy(t)), "MCPGATE_MODULE="+p.reachable(t, testkit.Module(t)))
	}
	for _, arg := range c.Args {
		cmd.Args = append(cmd.Args, local.Replace(arg))
	}
	for _, variable := range c.Env {
		if from := variable.ValueFrom; from != nil {
			variable.Value = p.cluster.Data[from.SecretKeyRef.Name][from.SecretKeyRef.Key]
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+local.Replace(variable.Value))
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.SecurityContext.RunAsUser, Gid: p.group}}
	}
	p.checkMounts(t, c, cmd)
	return cmd
}

// checkMounts stands in for a mount namespace: whatever a container is told to open must be in its own volumes.
func (p *Pod) checkMounts(t testing.TB, c Container, cmd *exec.Cmd) {
	if c.Name == "envoy-config" {
		return // it passes paths on to Envoy
	}
	told := slices.Concat(cmd.Args, cmd.Env)
	if c.Name == "envoy" {
		files, _ := filepath.Glob(filepath.Join(p.Volumes["envoy"], "*.yaml"))
		for _, file := range files {
			text, _ := os.ReadFile(file) // Envoy will say if it cannot
			told = append(told, string(text))
		}
	}
	unmounted := maps.Clone(p.Volumes)
	for _, mount := range c.VolumeMounts {
		delete(unmounted, mount.Name)
	}
	for name, dir := range unmounted {
		if strings.Contains(strings.Join(told, " "), dir+"/") {
			t.Errorf("the container %s uses the volume %s, and does not mount it", c.Name, name)
		}
	}
}

// reachable puts a program where the containers' users can run it.
func (p *Pod) reachable(t testing.TB, program string) string {
	path := filepath.Join(p.root, "bin-"+filepath.Base(program))
	program, _ = filepath.EvalSymlinks(program) // a failure shows in the copy
	if err := os.Link(program, path); err != nil && !errors.Is(err, os.ErrExist) {
		Output(t, exec.Command("cp", "-n", program, path))
	}
	return path
}

func (p *Pod) await(t testing.TB, c Container, probe *Probe) {
	t.Helper()
	if probe == nil {
		return
	}
	p.Containers[c.Name].Await(t, "a probe of "+c.Name+" passes", func() bool {
		if get := probe.HTTPGet; get != nil {
			r, _ := rig.NewClient("http://"+p.Ports[get.Port]+get.Path).Try(t.Context(), http.MethodGet, nil)
			return r.Status == http.StatusOK
		}
		return testkit.Listening(p.Ports[probe.TCPSocket.Port])
	})
}
