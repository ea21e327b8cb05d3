package master

import (
	"cmp"
	"context"
	"time"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/outside"
	"leadline/lib/interfaces/tlscerts"
	"leadline/lib/juju"
)

// certifyOutside keeps the API's certificate from an organisation's CA, if it is to have one, and returns the
// API server's flags for that. Whatever goes wrong, the one in hand serves for as long as it is good.
func (m master) certifyOutside(ctx context.Context, c cluster) (options.Args, error) {
	secret := c.plane.Settings.APICA
	providers, err := m.Relations(ctx, tlscerts.Endpoint)
	if err != nil {
		return nil, err
	}
	if secret == "" && len(providers) == 0 {
		return nil, flags.Usable(outside.Forget(m.Paths, controlplane.APIServer))
	}
	public, err := controlplane.PublicHost(ctx, m.Unit)
	if err != nil {
		return nil, err
	}
	certificate := controlplane.OutsideCertificate(m.Unit, c.plane.Settings, c.Identity, public)
	switch {
	case secret != "" && len(providers) > 0:
		err = reason.Blocked(options.CodeInvalid, "both %s and the %s relation name a CA for the API", outside.Option, tlscerts.Endpoint).WithFix("remove one")
	case secret != "":
		err = m.signOutside(ctx, certificate, secret, c.Epoch)
	default:
		var renewAt time.Time
		if renewAt, err = certificate.Obtain(ctx, providers[0]); !renewAt.IsZero() {
			m.WakeAt(renewAt)
		}
	}
	return certificate.Args(), flags.Usable(cmp.Or(err, certificate.CheckExpiry()))
}

func (m master) signOutside(ctx context.Context, certificate outside.Certificate, secret juju.SecretID, epoch int) error {
	fields, err := m.grantedSecret(ctx, outside.Option, secret)
	if err != nil {
		return err
	}
	ca, err := outside.ParseIntermediate(fields)
	if err != nil {
		return options.Invalid(outside.Option, err)
	}
	return certificate.Sign(ca, epoch)
}
