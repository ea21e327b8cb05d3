// Command render-chart renders a packaged chart with Helm's own library, and installs nothing.
// Unlike `helm template` it both lets templates look into the cluster and takes kinds that the cluster lacks as yet.
//
// It reads the values from its input, and prints a JSON object of each rendered file's name and text.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	var release common.ReleaseOptions
	kubeconfig := flag.String("kubeconfig", "", "the cluster that templates see")
	flag.StringVar(&release.Name, "name", "", "the release's name")
	flag.StringVar(&release.Namespace, "namespace", "", "the release's namespace")
	flag.IntVar(&release.Revision, "revision", 1, "1 for an installation, and more for an upgrade")
	flag.Parse()
	release.IsInstall, release.IsUpgrade = release.Revision == 1, release.Revision > 1
	log.SetOutput(io.Discard) // Helm's warnings would mix with the error.

	files, err := render(flag.Arg(0), release, *kubeconfig)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(files)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func render(file string, release common.ReleaseOptions, kubeconfig string) (map[string]string, error) {
	chart, err := loader.LoadFile(file)
	if err != nil {
		return nil, err
	}
	given, err := loader.LoadValues(os.Stdin)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	capabilities, err := capabilitiesOf(config)
	if err != nil {
		return nil, err
	}
	if want, have := chart.Metadata.KubeVersion, capabilities.KubeVersion.String(); want != "" && !chartutil.IsCompatibleRange(want, have) {
		return nil, fmt.Errorf("it is for Kubernetes %s, and this is %s", want, have)
	}
	packed := map[string]bool{}
	for _, dependency := range chart.Dependencies() {
		packed[dependency.Name()] = true
	}
	for _, dependency := range chart.Metadata.Dependencies {
		if !packed[dependency.Name] {
			return nil, fmt.Errorf("it lacks its dependency %s: run helm package --dependency-update", dependency.Name)
		}
	}
	if err := chartutil.ProcessDependencies(chart, given); err != nil {
		return nil, err
	}
	values, err := util.ToRenderValues(chart, given, release, capabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.New(config).RenderWithContext(context.Background(), chart, values)
	if err != nil {
		return nil, err
	}
	for _, crd := range chart.CRDObjects() {
		files[crd.Filename] = string(crd.File.Data)
	}
	return files, nil
}

func capabilitiesOf(config *rest.Config) (*common.Capabilities, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	server, err := client.ServerVersion()
	if err != nil {
		return nil, err
	}
	version, err := common.ParseKubeVersion(server.GitVersion)
	if err != nil {
		return nil, err
	}
	// An aggregated API that is down hides only its own kinds.
	_, lists, err := client.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	capabilities := &common.Capabilities{KubeVersion: *version, HelmVersion: common.DefaultCapabilities.HelmVersion}
	for _, list := range lists {
		capabilities.APIVersions = append(capabilities.APIVersions, list.GroupVersion)
		for _, resource := range list.APIResources {
			capabilities.APIVersions = append(capabilities.APIVersions, list.GroupVersion+"/"+resource.Kind)
		}
	}
	return capabilities, nil
}
