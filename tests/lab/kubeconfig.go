package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
	"leadline/lib/base/handover"
)

// Kubeconfig returns the path of the file that Command names in KUBECONFIG,
// after fetching it from the current model's leading master if the one at hand
// does not work. If no better one can be had, the one at hand stays: the
// cluster may be down on purpose.
func (l *Lab) Kubeconfig(ctx context.Context) (string, error) {
	if err := l.CheckUp(); err != nil {
		return "", err
	}
	current, err := model.Find(ctx, l.modelOptions(""))
	if err != nil {
		return "", err
	}
	file := l.path("home", ".kube", current.UUID)
	if l.tryKubeconfig(ctx, file) != nil {
		limit := commandLimit
		if disk.Exists(file) {
			limit = 10 * time.Second
		}
		if err := l.fetchKubeconfig(ctx, file, limit); err != nil && !disk.Exists(file) {
			return "", fmt.Errorf("cannot fetch the cluster's kubeconfig: %w", err)
		}
	}
	return l.kubeconfigPath(), disk.Link(l.kubeconfigPath(), file)
}

// OfferKubeconfig is Kubeconfig for a program that may not want one: it does nothing unless a master is active.
func (l *Lab) OfferKubeconfig(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if disk.Exists(l.kubeconfigPath()) {
		return nil
	}
	status, err := l.status(ctx)
	if err != nil {
		return err
	}
	if master, ok := leadingMaster(status); !ok || master.State != model.Active {
		return nil
	}
	_, err = l.Kubeconfig(ctx)
	return err
}

// RESTConfig returns the administrator's access to the cluster, dialling from the switch.
func (l *Lab) RESTConfig(ctx context.Context) (*rest.Config, error) {
	file, err := l.Kubeconfig(ctx)
	if err != nil {
		return nil, err
	}
	return l.restConfig(file)
}

func (l *Lab) restConfig(file string) (*rest.Config, error) {
	kubeconfig, err := clientcmd.LoadFromFile(file)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Dial = l.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config, nil
}

func (l *Lab) tryKubeconfig(ctx context.Context, file string) error {
	config, err := l.restConfig(file)
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+"/api", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return errors.New(response.Status)
	}
	return nil
}

func (l *Lab) fetchKubeconfig(ctx context.Context, file string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	client, err := l.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	master, ok := leadingMaster(status)
	if !ok {
		return fmt.Errorf("model %s has no leading unit of leadline-master: deploy a bundle first", client.Model().Name)
	}
	kubeconfig, err := handover.Receive(func(recipient handover.Recipient) (string, error) {
		result, err := client.RunAction(ctx, master.Name, "get-kubeconfig", model.Params{"name": "lab", handover.Param: string(recipient)})
		return result.Values[handover.Result], err
	})
	// The scenarios also deploy the first release, whose action takes no parameters.
	if err != nil && strings.Contains(err.Error(), "additional property") {
		var result model.Result
		result, err = client.RunAction(ctx, master.Name, "get-kubeconfig", nil)
		kubeconfig = []byte(result.Values["kubeconfig"])
	}
	if err != nil {
		return err
	}
	return disk.Write(file, kubeconfig, disk.Private)
}

func leadingMaster(status model.Status) (model.Unit, bool) {
	for _, app := range status.Running("leadline-master") {
		if unit, ok := status.Unit(app.Name + "/leader"); ok {
			return unit, true
		}
	}
	return model.Unit{}, false
}
