package wiring

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// proxyMetrics is where kube-proxy serves them, unless the operator has moved that.
const proxyMetrics = "http://127.0.0.1:10249/metrics"

// ProxyBehind reports whether kube-proxy has heard of a change that it has not put in the kernel. What cannot be read is no.
func ProxyBehind(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, proxyMetrics, nil)
	if err != nil {
		return false
	}
	reply, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return behind(bufio.NewScanner(reply.Body))
}

func behind(metrics *bufio.Scanner) bool {
	var queued, written float64
	for metrics.Scan() {
		name, value, _ := strings.Cut(metrics.Text(), `{ip_family="IPv4"} `)
		switch name {
		case "kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds":
			queued, _ = strconv.ParseFloat(value, 64)
		case "kubeproxy_sync_proxy_rules_last_timestamp_seconds":
			written, _ = strconv.ParseFloat(value, 64)
		}
	}
	// In a busy cluster there is always a change on its way, but then a write is never long ago.
	return queued > written && time.Since(time.Unix(int64(written), 0)) > 5*time.Second
}
