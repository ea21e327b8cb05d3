package controlplane

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
	"leadline/lib/kube/confine"
)

// ServeWebhooks answers this master's API server until ctx ends. It uses that server's
// certificate, so that no other program that gets hold of the port can say yes.
func ServeWebhooks(ctx context.Context, paths layout.Paths) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", access.Refuse)
	mux.Handle(confine.SessionsPath, confine.Doorkeeper{Pod: func(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
		client, err := kube.Admin(paths, nil)
		if err != nil {
			return nil, err
		}
		return client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	}})
	server := &http.Server{
		Addr: kube.WebhookAddress, Handler: mux, ReadHeaderTimeout: 5 * time.Second,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(paths.Cert(APIServer), paths.Key(APIServer))
			return &pair, err
		}},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	loop.Repeat(ctx, func() time.Duration {
		if err := server.ListenAndServeTLS("", ""); ctx.Err() == nil {
			slog.Warn("cannot serve the API server's webhooks", "error", err)
		}
		return loop.Calm
	})
}
