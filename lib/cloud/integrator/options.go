package integrator

import (
	"context"
	"errors"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/juju"
)

// ControllerOptions are the options about the cloud controller manager.
type ControllerOptions struct {
	Wanted          bool   `json:"controller-manager"`
	Image           string `json:"controller-image"`
	BalancerNetwork string `json:"load-balancer-network"`
	RouterTemplate  string `json:"router-template"`
}

// ControllerOptions reads them.
func (i Integrator) ControllerOptions(ctx context.Context) (ControllerOptions, error) {
	o, err := juju.Config[ControllerOptions](ctx, i.Hook)
	for _, text := range []*string{&o.Image, &o.BalancerNetwork, &o.RouterTemplate} {
		*text = strings.TrimSpace(*text)
	}
	if strings.ContainsAny(o.Image, " \t\r\n,\"'") || strings.Contains(o.Image, "://") {
		return o, options.Invalid("controller-image", errors.New("it is no image of the form HOST/NAME:TAG"))
	}
	return o, err
}
