package agentapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"leadline/lib/base/layout"
)

// The agent's routes. Each first takes up the plan on disk.
const (
	ReportRoute   = "/report"
	SurveyRoute   = "/survey"
	OpeningsRoute = "/openings"
)

// PlanFile returns where a unit's Plan is kept.
func PlanFile(paths layout.Paths) string { return paths.State("plan.json") }

// Client talks to a unit's agent.
type Client struct{ Socket string }

// Report has the agent take up the plan, and returns what it has found so far.
func (c Client) Report(ctx context.Context) (Report, error) {
	return get[Report](ctx, c, ReportRoute)
}

// Survey has the agent probe everything now.
func (c Client) Survey(ctx context.Context) ([]Probe, error) {
	return get[[]Probe](ctx, c, SurveyRoute)
}

// Openings describes the rules that Host.OpenFirewall stands for.
func (c Client) Openings(ctx context.Context) ([]string, error) {
	return get[[]string](ctx, c, OpeningsRoute)
}

func get[T any](ctx context.Context, c Client, route string) (T, error) {
	var value T
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", c.Socket)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+route, nil)
	if err != nil {
		return value, err
	}
	reply, err := client.Do(request)
	if err != nil {
		return value, fmt.Errorf("cannot reach the agent: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(reply.Body)
		return value, fmt.Errorf("the agent failed: %s", strings.TrimSpace(string(message)))
	}
	return value, json.NewDecoder(reply.Body).Decode(&value)
}
