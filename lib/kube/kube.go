// Package kube connects to the Kubernetes API, and holds the names by which
// Leadline marks things there.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
)

// Timeout bounds each request of a Client.
const Timeout = 5 * time.Second

// AdmissionTimeout outlasts a webhook's default, so that the error which names the webhook arrives.
const AdmissionTimeout = 12 * time.Second

// Recent is a ResourceVersion that lists from the API server's cache as it is.
// Any other list waits until that cache has caught up with etcd.
const Recent = "0"

// Client is a clientset with the configuration behind it.
type Client struct {
	kubernetes.Interface
	Config *rest.Config
}

// Transport returns what carries the requests of a client with these TLS settings. Nil is the network.
type Transport = func(*tls.Config) http.RoundTripper

// New returns a client that never goes through a proxy.
func New(config *rest.Config) (*Client, error) {
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS, config.Burst = 200, 400
	config.WarningHandler = rest.NoWarnings{}
	clientset, err := kubernetes.NewForConfig(config)
	return &Client{Interface: clientset, Config: config}, err
}

// Connect is New over a transport.
func Connect(config *rest.Config, transport Transport) (*Client, error) {
	if transport != nil {
		settings, err := rest.TLSConfigFor(config)
		if err != nil {
			return nil, err
		}
		config.Transport, config.TLSClientConfig = transport(settings), rest.TLSClientConfig{}
	}
	return New(config)
}

// Ready returns nil if the API server can do its work, and else the first of its own checks that fails.
func (c *Client) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	report, err := c.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		return nil
	}
	if _, failed, found := strings.Cut(string(report), "[-]"); found {
		name, _, _ := strings.Cut(failed, " ")
		return fmt.Errorf("its check %s fails", name)
	}
	return errors.New("it does not answer")
}

// Open returns a client for a kubeconfig file. With a time-out of 0 it can watch.
func Open(kubeconfig string, timeout time.Duration, transport Transport) (*Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use the Kubernetes API yet: %w", err)
	}
	config.Timeout = timeout
	return Connect(config, transport)
}

// KubeconfigFile returns where a unit keeps the kubeconfig of one of its identities.
func KubeconfigFile(paths layout.Paths, identity string) string {
	return paths.Config(identity + ".kubeconfig")
}

// Admin returns a master's client, which may do anything.
func Admin(paths layout.Paths, transport Transport) (*Client, error) {
	return Open(KubeconfigFile(paths, "admin"), Timeout, transport)
}

// Kubeconfig returns a kubeconfig whose cluster, user and context all have one name. The namespace may be empty.
func Kubeconfig(name, namespace string, cluster api.Cluster, user api.AuthInfo) ([]byte, error) {
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: &cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: &user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
}

// LocalKubeconfig returns a kubeconfig that points at files, so that a renewed
// certificate needs no new one.
func LocalKubeconfig(hostPort string, files pki.Files) ([]byte, error) {
	return Kubeconfig("leadline", "",
		api.Cluster{Server: "https://" + hostPort, CertificateAuthority: files.CA},
		api.AuthInfo{ClientCertificate: files.Cert, ClientKey: files.Key})
}
