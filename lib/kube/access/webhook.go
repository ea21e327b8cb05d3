package access

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
)

// WebhookAddress is where a master's agent serves the webhook to which the API server
// sends the requests that an access rule has matched. It says no to all. Were it down they
// would still be refused, but with an internal error in place of a reason.
const WebhookAddress = "127.0.0.1:6445"

// ServeWebhook answers until ctx ends. It uses the API server's certificate, so that no
// other program that gets hold of the port can say yes.
func ServeWebhook(ctx context.Context, paths layout.Paths) {
	const certificate = "kube-apiserver"
	server := &http.Server{
		Addr: WebhookAddress, Handler: http.HandlerFunc(refuse), ReadHeaderTimeout: 5 * time.Second,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(paths.Cert(certificate), paths.Key(certificate))
			return &pair, err
		}},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	loop.Repeat(ctx, func() time.Duration {
		if err := server.ListenAndServeTLS("", ""); ctx.Err() == nil {
			slog.Warn("cannot tell revoked credentials why they are refused", "error", err)
		}
		return loop.Calm
	})
}

func refuse(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// The API server refuses the request too if no answer reaches it.
	_ = json.NewEncoder(w).Encode(authorizationv1.SubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SubjectAccessReview"},
		Status:   authorizationv1.SubjectAccessReviewStatus{Denied: true, Reason: "this credential is revoked or suspended"},
	})
}
