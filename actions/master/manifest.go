package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"leadline/lib/addons"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

// manifestTimeout is just under the minute for which `juju run` waits by default.
const manifestTimeout = 50 * time.Second

type manifestParams struct {
	// JSON is text, or an object: `juju run` reads a value as YAML unless told not to.
	JSON json.RawMessage `json:"json"`
}

func (p manifestParams) objects() ([]addons.Object, error) {
	var text string
	if json.Unmarshal(p.JSON, &text) != nil {
		text = string(p.JSON)
	}
	objects, err := addons.Parse("json", []byte(text))
	if err == nil && len(objects) == 0 {
		return nil, errors.New("json holds no object")
	}
	return objects, err
}

func applyManifest(ctx context.Context, _ *unit.Unit, client *kube.Client, params manifestParams) (juju.Results, error) {
	objects, err := params.objects()
	if err != nil {
		return nil, err
	}
	if cause := reason.Of(addons.ApplyOnce(ctx, client, loop.NewBudget(manifestTimeout), objects)); cause != nil {
		if cause.Level == reason.LevelWaiting {
			cause = cause.WithFix("still so after %s; run the action again", manifestTimeout)
		}
		return juju.Results{"not-applied": cause.Detail}, cause
	}
	var applied strings.Builder
	for _, object := range objects {
		fmt.Fprintln(&applied, object)
	}
	return juju.Results{"applied": applied.String()}, nil
}
