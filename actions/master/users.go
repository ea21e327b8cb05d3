package master

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/unit"
	"leadline/lib/users"
)

type userParams struct {
	Name      string `json:"name"`
	Role      string `json:"role"`
	Namespace string `json:"namespace"`
	Days      int    `json:"days"`
}

func userCreate(ctx context.Context, u *unit.Unit, client *kube.Client, params userParams) (juju.Results, error) {
	user, err := users.Named(params.Name)
	if err != nil {
		return nil, err
	}
	token, err := user.Create(ctx, client, users.Access{
		Role: strings.TrimSpace(params.Role), Namespace: tidy(params.Namespace), For: time.Duration(params.Days) * 24 * time.Hour,
	})
	if err != nil {
		return nil, err
	}
	kubeconfig, err := userKubeconfig(ctx, u, user.Name, api.AuthInfo{Token: token.Token})
	if err != nil {
		// Nobody has the token, and the name should be free for another try.
		return nil, errors.Join(err, user.Delete(ctx, client))
	}
	return juju.Results{
		"kubeconfig": kubeconfig,
		"username":   user.Subject(),
		"expires":    token.ExpirationTimestamp.UTC().Format(time.RFC3339),
	}, nil
}

func userList(ctx context.Context, _ *unit.Unit, client *kube.Client, _ noParams) (juju.Results, error) {
	names, err := users.List(ctx, client)
	if err != nil {
		return nil, err
	}
	return juju.Results{"users": strings.Join(names, ", ")}, nil
}

func userDelete(ctx context.Context, _ *unit.Unit, client *kube.Client, params nameParam) (juju.Results, error) {
	user, err := users.Named(params.Name)
	if err != nil {
		return nil, err
	}
	if err := user.Delete(ctx, client); err != nil {
		return nil, err
	}
	return juju.Results{"msg": "user " + user.Name + " is deleted; its token stops working within 10 seconds"}, nil
}
