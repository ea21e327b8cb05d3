//go:build scenario

package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

const hookJob = `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "post-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: {{ .Values.image }}, args: [resolve, kubernetes.default]}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: password, annotations: {helm.sh/hook: pre-install}}, stringData: {text: {{ randAlpha 20 | quote }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: test-only, annotations: {helm.sh/hook: test}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data: {dns: {{ (lookup "v1" "Service" "kube-system" "kube-dns").spec.clusterIP }}, kubernetes: {{ .Capabilities.KubeVersion.Major | quote }}}
`

func TestLongDoorKeepsAChart(t *testing.T) {
	c := door(t)
	c.serveHello()
	certificate := c.helloCertificate()
	inHello := func(args ...string) (string, error) {
		return c.tryKubectl(append([]string{"--namespace=hello"}, args...)...)
	}
	waitReady := func(replicas string) {
		c.eventually(replicas+" pods", unhurried, func() error {
			ready, err := inHello("get", "deployment/hello", "--output=jsonpath=[{.status.readyReplicas}]")
			return contains(ready, err, "["+replicas+"]")
		})
	}
	waitReady("2")

	// What the chart made up is the same after a repair.
	c.kubectl("--namespace=hello", "delete", "secret/hello", "deployment/hello")
	waitReady("2")
	if !bytes.Equal(c.helloCertificate(), certificate) {
		t.Error("the repair has made another certificate")
	}

	for _, bad := range []struct {
		file
		says string
	}{
		{file{"hello.values.yaml", "host: hello.test\r\nreplicas: many\r\n"}, "hello.values.yaml, line 2: replicas: got string, want integer"},
		{file{"values.yaml", "host: a\n\treplicas: 1\n"}, "values.yaml, line 2: indent with spaces"},
		{file{"hello-values.yaml", "image: ''"}, "hello/templates/server.yaml, line 22: image is needed"},
		{file{"hello/templates/more.yaml", "\n\na: {{ .Values.no.such }}"}, "hello/templates/more.yaml, line 3: nil pointer"},
		{file{"hello/templates/more.yaml", "\n{{ if }}"}, "hello/templates/more.yaml, line 2: missing value for if"},
		{file{"hello/templates/more.yaml", "kind: Pod"}, "hello/templates/more.yaml as rendered, document 1, line 1: no apiVersion"},
	} {
		c.attachChart(bad.file)
		c.waitStatus(master, model.Blocked, unhurried, bad.says)
	}
	waitReady("2")

	c.attachChart(file{"hello.values.yaml", "\ufeffreplicas: 1\r\n"}, file{"hello/templates/hooks.yaml", hookJob}, file{"plain.yaml", configMapManifest("beside")})
	waitReady("1")
	c.kubectl("--namespace=hello", "wait", "--for=create", "job/migrate-2")
	c.kubectl("--namespace=hello", "wait", "--for=condition=Complete", "--timeout=1m", "job/migrate-2")
	c.wantIn(c.kubectl("--namespace=hello", "get", "configmap/seen", "--output=jsonpath={.data}"), `"dns":"10.96.0.10"`, `"kubernetes":"1"`)
	c.waitGone("--namespace=hello", "configmap/test-only")
	c.kubectl("get", "configmap/beside")

	password := func() string {
		return c.kubectl("--namespace=hello", "get", "secret/password", "--output=jsonpath={.data.text}")
	}
	first := password()
	c.attachChart(file{"hello.values.yaml", "image: registry.test/absent:1"}, file{"hello/templates/hooks.yaml", hookJob})
	c.waitStatus(master, model.Active, unhurried, "add-on ", "cannot pull image registry.test/absent:1")
	if password() != first {
		t.Error("an upgrade has changed the password that an install hook made")
	}

	c.attachAddons("")
	c.waitGone("namespace/hello", "configmap/beside")
	c.waitGone("--namespace=kube-system", "secret/leadline-chart-hello.hello")
	c.waitCalm("add-on")
}

func TestLongDoorKeepsImages(t *testing.T) {
	c := door(t)
	const image = "example.test/hello:1"
	attach := func(path string) { c.juju("attach-resource", "kubernetes-worker", "images="+path) }
	waitLabels := func(what string, check func(labels string) error) {
		c.eventually(what, unhurried, func() error {
			first, firstErr := c.tryOn(1, "ctr images list name=="+image)
			second, secondErr := c.tryOn(2, "ctr images list name=="+image)
			return errors.Join(firstErr, secondErr, check(first), check(second))
		})
	}
	pinned := func(labels string) error { return contains(labels, nil, image, "pinned=pinned") }

	attach(c.tempFile("images.tar", "<html>Not Found</html>"))
	c.waitStatus(worker0, model.Blocked, unhurried, "cannot import the resource images", "attach what docker save writes")

	compressed := c.tempFile("images.tar", "")
	c.exec("sh", "-c", `gzip --fast <build/examples/images.tar >"$0"`, compressed)
	attach(compressed)
	waitLabels("the image on both workers", pinned)
	c.waitActive()
	c.on(1, "crictl rmi "+image)
	waitLabels("the image's return", pinned)

	attach(c.tempFile("images.tar", ""))
	waitLabels("the image left to kubelet", func(labels string) error {
		if strings.Contains(labels, "pinned=pinned") {
			return fmt.Errorf("it is pinned: %s", labels)
		}
		return contains(labels, nil, image)
	})
	c.waitActive()
}
